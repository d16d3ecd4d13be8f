from functools import partial

import numba
import numpy as np
import pytest
from native import native
from rewriting import assert_same_behaviour, count, numbers, run_passes

from enzyme_numba.analysis.aliasing import Aliases
from enzyme_numba.analysis.ranges import Ranges
from enzyme_numba.analysis.reach import reach_in
from enzyme_numba.ir import ops
from enzyme_numba.ir.parser import parse
from enzyme_numba.passes import threads

automatic = partial(threads.use_threads, automatic=True)


@pytest.fixture(autouse=True)
def small_loops_get_threads(monkeypatch):
    monkeypatch.setattr(threads, "LEAST_WORK", 8)
    monkeypatch.setattr(threads, "_WORK_PER_PRIVATE_ELEMENT", 0)


def scatter(other):
    return parse(f"""
        func @scatter(%x: f64[::1], %out: f64[::1], %m: i64) {{
          %n = dim %x, 0
          %total = for [], %n (%i: i64) {{
            %v = load %x, [%i]
            %next = add %i, 1
            %back = add %i, -2
            %j = {other}
            accumulate %out, [%i], %v
            accumulate %out, [%j], %v
            yield %v
          }}
          return %total
        }}""")


@pytest.mark.parametrize(
    ("other", "distance"),
    [
        ("add %i, 3", 3),
        ("mod %next, %n", 1),
        ("wrap %back, %n", 2),
        ("mod %next, %m", None),
        ("sub %n, %next", None),
    ],
    ids=["ahead", "periodic", "negative", "table", "mirrored"],
)
def test_only_neighbours_share_an_array_without_copies(other, distance):
    before = scatter(other)
    (loop,), out = before.body.find(ops.For), before.body.args[1]
    reach = reach_in(loop, out, Aliases(before), Ranges())
    assert (reach and reach.distance) == distance
    after = run_passes(before, automatic)
    copies = [op for op in after.body.find(ops.Alloc) if len(op.shape) == 2]
    assert count(after, ops.Parallel) == 1 and len(copies) == (distance is None)
    assert_same_behaviour(before, after, *[(numbers(n), numbers(n + 3), 3) for n in (0, 5, 12, 41)])


@pytest.mark.parametrize("test", ["lt %v, %best", "lt %best, %v"])
def test_a_search_finds_the_first_of_equal_winners(test):
    before = parse(f"""
        func @search(%x: f64[::1], %start: f64) {{
          %n = dim %x, 0
          %place, %winner, %total = for [-1, %start], %n (%i: i64, %at: i64, %best: f64) {{
            %v = load %x, [%i]
            %wins = {test}
            %new_at = select %wins, %i, %at
            %new_best = select %wins, %v, %best
            yield %new_at, %new_best, %i
          }}
          return %place, %winner, %total
        }}""")
    after, x = run_passes(before, automatic), numbers(9)
    assert count(after, ops.Parallel) == 1
    tied, late = np.tile(x, 2), np.r_[np.full(9, np.nan), x]
    cases = [(tied, 0.0), (late, 0.0), (x, np.nan), (x, 2.0), (x[:0], 0.0)]
    assert_same_behaviour(before, after, *cases)


@pytest.mark.parametrize(("inner", "is_folded"), [("%i", True), ("%n", False)])
def test_a_triangle_is_shared_from_both_ends(inner, is_folded):
    before = parse(f"""
        func @pairs(%n: i64) {{
          %total = for [], %n (%i: i64) {{
            %row = for [], {inner} (%j: i64) {{
              %term = mul %i, %j
              yield %term
            }}
            yield %row
          }}
          return %total
        }}""")
    after = run_passes(before, automatic)
    assert count(after, ops.While) == is_folded
    assert_same_behaviour(before, after, (0,), (2,), (3,), (37,))


def steps(inner):
    return parse(f"""
        func @steps(%x: f64[::1], %starts: i64[::1]) {{
          %n = dim %x, 0
          for [], 3 (%t: i64) {{
            %u = add %t, 1
            %from = load %starts, [%t]
            %to = load %starts, [%u]
            %length = sub %to, %from
            for [], {inner} (%i: i64) {{
              %v = load %x, [%i]
              %w = mul %v, %v
              store %x, [%i], %w
            }}
          }}
          return
        }}""")


def test_steps_keep_a_version_without_threads():
    before = steps("%n")
    after = run_passes(before, automatic)
    (choice,) = (op for op in after.body.ops if isinstance(op, ops.If))
    assert [len(arm.find(ops.Parallel)) for arm in choice.regions] == [1, 0]
    assert_same_behaviour(before, after, *[(numbers(n), np.arange(4)) for n in (1, 20)])


@pytest.mark.parametrize("inner", ["2", "%length"], ids=["constant", "sparse row"])
def test_a_short_loop_inside_steps_gets_no_threads(inner):
    assert count(run_passes(steps(inner), automatic), ops.Parallel) == 0


def test_threads_clear_an_array_that_one_pass_fills():
    before = parse("""
        func @fill(%x: f64[::1]) {
          %n = dim %x, 0
          %out = alloc f64, [%n], zeroed=true
          for [], %n (%i: i64) {
            %v = load %x, [%i]
            accumulate %out, [%i], %v
          }
          return %out
        }""")
    after = run_passes(before, automatic)
    assert count(after, ops.Parallel) == 2
    assert_same_behaviour(before, after, *[(numbers(n),) for n in (0, 1, 21)])


@pytest.mark.parametrize("multiplies", [False, True])
def test_modest_loops_leave_the_cores_to_blas(multiplies):
    before = parse(f"""
        func @layer(%x: f64[::1], %a: f64[:, ::1], %out: f64[:, ::1]) {{
          {"matmul %out, %a, %a" * multiplies}
          %n = dim %x, 0
          %total = for [], %n (%i: i64) {{
            %v = load %x, [%i]
            yield %v
          }}
          return %total
        }}""")
    after = run_passes(before, automatic)
    (shared,) = after.body.find(ops.Parallel)
    after.body.yields = (shared.chunks,)
    (chunks,) = native(after)(numbers(100), numbers(2, 2), numbers(2, 2))
    assert chunks == (1 if multiplies else numba.get_num_threads())
