import pytest

from enzyme_numba.ir.core import InvalidIR
from enzyme_numba.ir.parser import parse
from enzyme_numba.ir.verifier import verify

FAULTS = {
    "add mixes types": "%y = add %x, %n",
    "wrong arity": "%y = neg %x, %x",
    "sqrt does not take i64": "%y = sqrt %n",
    "cannot change the size": "%y = bitcast %x, i32",
    "needs a boolean condition": "%y = select %n, %x, %x",
    "needs arms of one type": "%y = select true, %x, %n",
    "needs one index per axis": "%y = load %a, [%n, %n]",
    "needs i64 indices": "%y = load %a, [%x]",
    "has wrong steps": "%y = load %a, [0], lanes=4",
    "needs a value of the element type": "store %a, [0], %n",
    "needs one row per axis of its base": "%v = view %a, [%n], (d0) -> (d0, d0)",
    "needs a contiguous array": "%v = reshape %a, [%n]",
    "needs contiguous matrices": "matmul %a, %a, %a",
    "needs a generic": "%y = element %a, (d0) -> (d0)",
    "needs its generic's rank": """generic [%n], ["parallel"] (%i: i64) {
        add_to %a, (d0, d1) -> (d0), %x
    }""",
    "unknown kind of iterator": 'generic [%n], ["window"] (%i: i64) {\n}',
    "has unequal arms": "%y = if true {\nyield %x\n} {\nyield %x, %x\n}",
    "yield different types": "%y = if true {\nyield %x\n} {\nyield %n\n}",
    "changes its type": "%y = for [%x], %n (%i: i64, %c: f64) {\nyield %i\n}",
    "is unbalanced": "for [%x], %n (%i: i64) {\n}",
    "needs an i64 count": "for [], %x (%i: i64) {\n}",
    "must end with one condition": "%trips = while [] (%i: i64) {\nyield %x\n}",
    "`apply` uses a value outside its scope": "for [], %n (%i: i64) {\n}\n%y = neg %i",
    "`yield` uses a value outside its scope": "if true {\n%y = neg %x\n} {\n}\nreturn %y",
}


@pytest.mark.parametrize("complaint", FAULTS)
def test_a_malformed_op_is_named_with_its_fault(complaint):
    with pytest.raises(InvalidIR, match=complaint):
        parse(f"func @f(%x: f64, %n: i64, %a: f64[:]) {{\n{FAULTS[complaint]}\n}}")


def test_a_use_before_the_definition_is_shown_with_the_function():
    function = parse("func @f(%x: f64) {\n%y = neg %x\n%z = exp %y\nreturn %z\n}")
    function.body.ops.reverse()
    with pytest.raises(InvalidIR, match=r"outside its scope\nfunc @f"):
        verify(function)
