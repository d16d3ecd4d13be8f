import pytest
from rewriting import assert_same_behaviour, count, numbers, run_passes

from enzyme_numba.ir import ops
from enzyme_numba.ir.parser import parse
from enzyme_numba.passes.dead_code import remove_dead_code
from enzyme_numba.passes.fuse_generics import fuse_generics

NEST = 'generic [%n, %n], ["sequential", "sequential"] (%i: i64, %j: i64)'
TRANSPOSED = "%v = element %t, (i, j) -> (j, i)"
CASES = {
    "read once": ({}, True),
    "unrelated write between": ({"between": "store %y, [0, 1], 5.0"}, True),
    "input written between": ({"between": "store %x, [0, 1], 5.0"}, False),
    "temporary written between": ({"between": "store %t, [0, 1], 5.0"}, False),
    "consumer writes the input": ({"target": "%x"}, False),
    "temporary returned": ({"ending": "return %t"}, False),
    "costly and broadcast": ({"read": "%v = element %t, (i, j) -> (0, j)"}, False),
}


def program(between="", read=TRANSPOSED, target="%y", ending=""):
    return parse(f"""
        func @f(%x: f64[:, ::1], %y: f64[:, ::1], %n: i64) {{
          %t = alloc f64, [%n, %n]
          generic [%n, %n], ["parallel", "parallel"] (%i: i64, %j: i64) {{
            %v = element %x, (i, j) -> (i, j)
            %row = cast %i, f64
            %sum = add %v, %row
            %e = sin %sum
            assign %t, (i, j) -> (i, j), %e
          }}
          {between}
          {NEST} {{
            {read}
            assign {target}, (i, j) -> (i, j), %v
          }}
          {ending}
        }}""")


@pytest.mark.parametrize("name", CASES)
def test_a_temporary_disappears_only_if_its_elements_can_be_computed_later(name):
    parts, fuses = CASES[name]
    before = program(**parts)
    after = run_passes(before, fuse_generics, remove_dead_code)
    assert (count(after, ops.Generic), count(after, ops.Alloc)) == ((1, 0) if fuses else (2, 1))
    assert_same_behaviour(before, after, (numbers(3, 3), numbers(3, 3, seed=1), 3))


@pytest.mark.parametrize(("written", "generics"), [("%y", 1), ("%x", 2)])
def test_a_chain_fuses_up_to_a_write_to_its_first_input(written, generics):
    before = parse(f"""
        func @f(%x: f64[::1], %y: f64[::1], %n: i64) {{
          %first = alloc f64, [%n]
          generic [%n], ["parallel"] (%i: i64) {{
            %v = element %x, (i) -> (i)
            %e = exp %v
            assign %first, (i) -> (i), %e
          }}
          %second = alloc f64, [2]
          generic [2], ["parallel"] (%i: i64) {{
            %v = element %first, (i) -> (2 * i + 1)
            assign %second, (i) -> (i), %v
          }}
          store {written}, [1], 5.0
          %sum = generic [2], ["reduction"] (%i: i64) {{
            %v = element %second, (i) -> (i)
            yield %v
          }}
          return %sum
        }}""")
    after = run_passes(before, fuse_generics, remove_dead_code)
    assert count(after, ops.Generic) == generics
    assert_same_behaviour(before, after, (numbers(5), numbers(5), 5))
