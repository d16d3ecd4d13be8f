import pytest
from rewriting import assert_same_behaviour, count, numbers, run_passes

from enzyme_numba.ir import ops
from enzyme_numba.ir.parser import parse
from enzyme_numba.passes.borders import peel_borders

SHIFTS = [(n, k) for n in (0, 1, 2, 9) for k in (-12, -9, -2, -1, 0, 1, 2, 9, 12)]


def program(index, options=""):
    """It notes each index, and makes the order of the iterations matter."""
    return parse(f"""
        func @f(%x: f64[::1], %n: i64, %k: i64) {{
          %sum = for [], %n{options} (%i: i64) {{
            %moved = add %i, %k
            {index}
            %v = cast %j, f64
            store %x, [%i], %v
            store %x, [9], %v
            yield %v
          }}
          return %sum
        }}""")


@pytest.mark.parametrize("options", ["", ", descending=true"], ids=["ascending", "descending"])
@pytest.mark.parametrize(
    "index",
    ["%j = wrap %moved, %n", "%j = mod %moved, %n", "%low = max 0, %moved\n%j = min %low, %n"],
    ids=["negative", "periodic", "clamped"],
)
def test_the_interior_has_a_linear_index(index, options):
    before = program(index, options)
    after = run_passes(before, peel_borders)
    loops = after.body.find(ops.For)
    assert any({op.name for op in loop.body.find(ops.Apply)} == {"add"} for loop in loops)
    assert_same_behaviour(before, after, *((numbers(10), n, k) for n, k in SHIFTS))


@pytest.mark.parametrize(
    "index",
    ["%twice = mul %moved, 2\n%j = mod %twice, %n", "%j = mod %moved, %i"],
    ids=["steps of two", "moving bound"],
)
def test_a_loop_without_such_an_interior_stays_whole(index):
    assert count(run_passes(program(index), peel_borders), ops.For) == 1
