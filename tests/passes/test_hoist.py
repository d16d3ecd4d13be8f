import numpy as np
import pytest
from native import native
from rewriting import assert_same_behaviour, depth, numbers, run_passes

from enzyme_numba.ir import ops
from enzyme_numba.ir.parser import parse
from enzyme_numba.passes.hoist import hoist_invariants


def before_and_after(body):
    before = parse(f"""
        func @f(%x: f64[::1], %y: f64[::1], %n: i64, %k: i64) {{
          %length = dim %x, 0
          %sum = for [], %n (%i: i64) {{
            {body}
            yield %v
          }}
          return %sum
        }}""")
    return before, run_passes(before, hoist_invariants)


def depths(function, kind):
    return {depth(op) for op in function.body.find(kind)}


def test_each_pure_op_goes_as_far_out_as_its_operands_allow():
    before, after = before_and_after("""
        %v = for [], %n (%j: i64) {
          %fixed = cast %k, f64
          %row = cast %i, f64
          %column = cast %j, f64
          %partial = mul %fixed, %row
          %term = add %partial, %column
          yield %term
        }""")
    assert [depth(op) for op in after.body.find(ops.Cast)] == [0, 1, 2]
    assert_same_behaviour(before, after, (numbers(4), numbers(4), 4, 2))


@pytest.mark.parametrize(("written", "load_depth"), [("%y", 0), ("%x", 1)])
def test_a_load_leaves_only_a_loop_that_does_not_write_its_array(written, load_depth):
    before, after = before_and_after(f"%v = load %x, [%k]\n%w = neg %v\nstore {written}, [%i], %w")
    assert depths(after, ops.Load) == {load_depth}
    assert_same_behaviour(before, after, (numbers(4), numbers(4), 4, 1))


def test_what_leaves_a_loop_that_does_not_run_neither_raises_nor_reads():
    _, after = before_and_after("%j = check_index %k, %length\n%v = load %x, [%j]")
    assert depths(after, ops.CheckIndex) == depths(after, ops.Load) == {0}
    run = native(after)
    assert run(numbers(4), numbers(4), 0, 1 << 40) == (0.0,)
    with pytest.raises(IndexError):
        run(numbers(4), numbers(4), 1, 1 << 40)


@pytest.mark.parametrize(
    ("index", "check_depth"),
    [("add %i, %k", 0), ("sub %k, %i", 0), ("mul %i, %k", 0), ("mul %i, %i", 1)],
)
def test_only_a_linear_index_is_checked_at_its_ends(index, check_depth):
    before, after = before_and_after(f"""
        %raw = {index}
        %checked = check_index %raw, %length
        %j = wrap %checked, %length
        %v = load %x, [%j]""")
    assert depths(after, ops.CheckIndex) == {check_depth}
    cases = ((np.arange(5.0), numbers(5), n, k) for n in range(8) for k in range(-7, 7))
    assert_same_behaviour(before, after, *cases)


def test_a_check_under_a_condition_stays_there():
    before, after = before_and_after("""
        %inside = lt %i, %length
        %v = if %inside {
          %j = check_index %i, %length
          %w = load %x, [%j]
          yield %w
        } {
          yield 0.0
        }""")
    assert depths(after, ops.CheckIndex) == {1}
    assert_same_behaviour(before, after, (numbers(4), numbers(4), 9, 0))


def test_a_check_does_not_overtake_the_users_own_exception():
    _, after = before_and_after("""
        %stop = eq %i, %k
        raise %stop, ValueError
        %j = check_index %i, %length
        %v = load %x, [%j]""")
    with pytest.raises(ValueError):
        native(after)(numbers(4), numbers(4), 9, 2)
