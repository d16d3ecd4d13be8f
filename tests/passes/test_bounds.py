import pytest
from rewriting import assert_same_behaviour, count, numbers, run_passes

from enzyme_numba.ir import ops
from enzyme_numba.ir.parser import parse
from enzyme_numba.passes.bounds import apply_bounds

READ = "%checked = check_index %j, %n\n%at = wrap %checked, %n\n%v = load %x, [%at]"


@pytest.mark.parametrize(
    ("trips", "index", "checks", "wraps"),
    [
        ("%n", "%j = add %i, 0", 0, 0),
        ("%n", "%j = add %i, 1", 1, 0),
        ("%fewer", "%j = add %i, 1", 0, 0),
        ("%n", "%j = sub %i, 1", 0, 1),
        ("%n", "%j = sub %i, 2", 1, 1),
        ("%n", "%j = sub %fewer, %i", 0, 0),
        ("%n", "%j = sub -1, %i", 0, 0),
        ("%n", "%far = add %i, %k\n%j = mod %far, %n", 0, 0),
        ("%n", "%j = floordiv %i, 2", 0, 0),
        ("%n", "%j = min %k, %fewer", 1, 1),
        ("%n", "%low = max %k, 0\n%j = min %low, %fewer", 0, 0),
        ("%k", "%j = add %i, 0", 1, 0),
    ],
)
def test_checks_and_wraps_remain_only_where_they_can_act(trips, index, checks, wraps):
    before = parse(f"""
        func @f(%x: f64[::1], %k: i64) {{
          %n = dim %x, 0
          %fewer = sub %n, 1
          %sum = for [], {trips} (%i: i64) {{
            {index}
            {READ}
            yield %v
          }}
          return %sum
        }}""")
    after = run_passes(before, apply_bounds)
    assert (count(after, ops.CheckIndex), count(after, "wrap")) == (checks, wraps)
    assert_same_behaviour(before, after, *((numbers(n), k) for n in (0, 1, 4) for k in (-6, 0, 5)))


def test_a_condition_is_known_only_in_its_own_arm():
    before = parse(f"""
        func @f(%x: f64[::1], %j: i64) {{
          %n = dim %x, 0
          %above = le 0, %j
          %below = lt %j, %n
          %inside = and %above, %below
          %r = if %inside {{
            {READ}
            yield %v
          }} {{
            {READ}
            yield %v
          }}
          return %r
        }}""")
    after = run_passes(before, apply_bounds)
    (branch,) = after.body.find(ops.If)
    assert [len(arm.find(ops.CheckIndex)) for arm in branch.regions] == [0, 1]
    assert_same_behaviour(before, after, *((numbers(3), j) for j in range(-5, 5)))
