"""Where the passes that save loads and stores fire, and where they must not."""

import math

import numpy as np
import pytest
from references import assert_derivatives
from rewriting import (
    assert_same_behaviour,
    changed_by,
    count,
    numbers,
    optimised,
    run_passes,
    runs_in_lanes,
)

from enzyme_numba import grad
from enzyme_numba.ir import ops
from enzyme_numba.ir.folding import arguments_of
from enzyme_numba.ir.parser import parse
from enzyme_numba.passes.merge_branches import merge_branches

both_ways = pytest.mark.parametrize("fires", [True, False])


@pytest.mark.parametrize(("shift", "fires"), [(0, True), (1, False)])
def test_loops_are_fused_unless_the_second_looks_ahead(shift, fires):
    def f(x):
        n, y, total = len(x) - 1, np.ones(len(x)), 0.0
        for i in range(n):
            y[i] = x[i] * x[i + 1]
        for i in range(n):
            total += y[i + shift] ** 2
        return total

    assert ("fuse_loops" in changed_by(f, numbers(21))) == fires


@both_ways
def test_rows_share_their_loads_unless_one_needs_the_row_before(fires):
    def f(a, b):
        out = np.ones((len(a) + 1, b.shape[1]))
        for i in range(len(a)):
            for j in range(b.shape[1]):
                total = 0.0 if fires else out[i, b.shape[1] - 1 - j]
                for k in range(len(b)):
                    total += a[i, k] * b[k, j]
                out[i + 1, j] = total
        return np.sum(out**2) if fires else out[-1, 0]

    assert ("jam_loops" in changed_by(f, numbers(7, 3), numbers(3, 19))) == fires


@pytest.mark.parametrize("upper", [True, False])
def test_two_rows_of_a_triangle_run_together(upper):
    f = upper_triangles if upper else lower_triangles
    assert "jam_loops" in changed_by(f, numbers(19, 4), numbers(16))
    for d in (1, 5):
        assert_derivatives(f, (numbers(19, d), numbers(d * d)), modes=["reverse"])


def upper_triangles(x, packed):
    total, d = 0.0, x.shape[1]
    for p in range(len(x)):
        y, at = np.zeros(d), 0
        for j in range(d):
            for r in range(j + 1, d):
                y[r] += packed[at] * x[p, j]
                at += 1
        for j in range(d):
            total += math.sin(y[j])
    return total


def lower_triangles(x, packed):
    total, d = 0.0, x.shape[1]
    for p in range(len(x)):
        y = np.zeros(d)
        for j in range(d):
            for r in range(j):
                y[r] += packed[j * d + r] * x[p, j]
        for j in range(d):
            total += math.sin(y[j])
    return total


@both_ways
def test_an_adjoint_is_skipped_with_the_only_branch_that_feeds_it(fires):
    def f(x):
        total = 0.0
        for i in range(len(x)):
            r = x[i, 0] * x[i, 0] + x[i, 1] * x[i, 1] + x[i, 2] * x[i, 2]
            if r < 0.7:
                total += math.exp(r)
            elif not fires:
                total += math.sin(r)
        return total

    assert ("skip_idle_adjoints" in changed_by(f, numbers(23, 3))) == fires


@both_ways
def test_a_gradient_is_not_zeroed_if_a_loop_sets_all_of_it(fires):
    def f(x):
        total = 0.0
        for i in range(x.shape[0]):
            for j in range(x.shape[1] - (not fires)):
                total += math.sin(x[i, j])
        return total

    allocations = optimised(f, numbers(3, 9)).body.find(ops.Alloc)
    assert any(op.zeroed for op in allocations) != fires


def test_scratch_that_a_loop_reads_before_it_fills_it_stays_one_array():
    def f(x):
        state, fresh = np.empty(len(x)), np.empty(len(x))
        for i in range(len(x)):
            state[i] = x[i]
        for _ in range(5):
            for i in range(len(x)):
                fresh[i] = math.sin(state[i] + state[i - 1])
            for i in range(len(x)):
                state[i] = fresh[i - 1]
        return fresh[0]

    assert count(optimised(f, numbers(7)), ops.CacheStore)


@both_ways
def test_one_copy_of_a_grid_is_taped_unless_it_changes_during_the_step(fires):
    def f(x, steps):
        now = x.copy()
        new = x.copy() if fires else now
        for _ in range(steps):
            for i in range(1, len(x) - 1):
                new[i] = now[i - 1] * now[i] * now[i + 1] + 0.5
            now, new = new, now
        return now.sum()

    tapes = optimised(f, numbers(21), 3).body.find(ops.CacheAlloc)
    assert (sum(len(op.shape) == 2 for op in tapes) == 1) == fires


@both_ways
def test_a_table_is_stored_by_diagonals_unless_another_nest_reads_its_rows(fires):
    def f(x, y):
        table = np.full((len(x) + 1, len(y) + 1), 0.5)
        for i in range(len(x)):
            for j in range(len(y)):
                near = table[i, j] * table[i, j + 1] - table[i + 1, j]
                table[i + 1, j + 1] = math.tanh(near + x[i] * y[j])
        total = table[-1, -1] + table[1, 2]
        for i in range(0 if fires else len(x)):
            for j in range(len(y)):
                total += table[i, j] ** 2
        return total

    for sizes in [(19, 5), (2, 23)]:
        loads = optimised(f, *map(numbers, sizes)).body.find(ops.Load)
        rows = [op.indices[0] for op in loads if type(op.array.owner) is ops.Alloc]
        assert any(arguments_of(row, "mod") for row in rows) == fires


@pytest.mark.parametrize("parents", [[0, 0, 1], [0, 3, 1]], ids=["own", "the iteration before's"])
def test_a_workspace_is_private_if_a_dry_run_finds_it_set_before_it_is_read(parents):
    def f(x, parents):
        work, total = np.zeros(len(parents) + 1), 0.0
        for i in range(len(x)):
            work[0] = x[i]
            for k in range(len(parents)):
                work[k + 1] = math.tanh(work[parents[k]] + work[k])
            total += work[-1] ** 2
        return total

    assert runs_in_lanes(optimised(f, numbers(11), np.array(parents)), "tanh")


def test_a_workspace_stays_shared_if_iterations_differ_in_what_they_set():
    def f(x):
        work, total = np.zeros(3), 0.0
        for i in range(len(x)):
            work[i % 3] = x[i]
            total += work[0] * work[1]
        return total

    assert "try_workspaces" not in changed_by(f, numbers(11))


@both_ways
def test_a_small_matrix_is_carried_as_numbers_unless_another_name_sees_it(fires):
    def f(angles):
        first = pose = np.eye(2)
        for angle in angles:
            turn = np.zeros((2, 2))
            turn[0, 0], turn[0, 1], turn[1, 0] = math.cos(angle), angle, math.sin(angle)
            pose[1, 1] += angle
            pose = pose * turn + pose
        return pose.sum() + (0.0 if fires else first[1, 1])

    assert ("carry_elements" in changed_by(f, numbers(5))) == fires


@pytest.mark.parametrize(("shift", "fires"), [(1, True), (-1, False)])
def test_a_loop_reads_from_a_copy_only_what_it_has_yet_to_write(shift, fires):
    def f(x):
        value = x.copy()
        for step in range(3):
            for j in range(1, len(x) - 1 - step):
                value[j] = math.sin(value[j] * value[j + shift])
        return value.sum()

    assert ("copy_old_values" in changed_by(f, numbers(21))) == fires


WEIGHTS, OFFSETS = np.array([0.5, -1.0, 2.0, 0.25, 3.0, 1.5]), np.array([0, 1, -1, 2, -2, 3])


def test_a_global_table_becomes_constants():
    def f(x):
        total = 0.0
        for i in range(2, len(x) - 3):
            for q in range(len(WEIGHTS)):
                total += WEIGHTS[q] * x[i + OFFSETS[q]] ** 2
        return total

    assert not count(optimised(f, numbers(23)), ops.Global)


def test_a_huge_result_is_streamed():
    x = numbers(7_000_003)
    np.testing.assert_array_equal(grad(lambda x: np.sum(x * x))(x), 2 * x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_products_of_all_sizes_around_a_tile(dtype):
    gradient = grad(lambda a, b, c: np.sum((a @ b) * c), (0, 1))
    for m, k, n in [(1, 1, 1), (3, 2, 5), (4, 7, 8), (9, 17, 35), (2, 50, 50), (70, 50, 40)]:
        a, b, c = (numbers(*shape).astype(dtype) for shape in [(m, k), (k, n), (m, n)])
        for found, wanted in zip(gradient(a, b, c), (c @ b.T, a.T @ c)):
            np.testing.assert_allclose(found, wanted, atol=100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("same", [True, False])
def test_two_branches_are_one_only_if_they_ask_the_same(same):
    before = parse(f"""
        func @twice(%x: f64[::1], %a: f64) {{
          %low = lt %a, 0.0
          %small = lt %a, 1.0
          %y = if %low {{
            %v = load %x, [0]
            yield %v
          }} {{
            yield %a
          }}
          if {"%low" if same else "%small"} {{
            store %x, [0], %a
          }} {{
            store %x, [1], %y
          }}
          return %y
        }}""")
    after = run_passes(before, merge_branches)
    assert count(after, ops.If) == 2 - same
    assert_same_behaviour(before, after, *[(numbers(2), a) for a in (-1.0, 0.5, 2.0)])


@both_ways
def test_an_array_serves_as_its_own_tape_unless_it_changes(fires):
    def f(w, x):
        hidden = np.tanh(x @ w)
        if not fires:
            hidden[0, 0] = 1.0
        return np.sum((hidden @ w) ** 2)

    taped = count(optimised(f, numbers(3, 3), numbers(4, 3)), ops.CacheStore)
    assert (taped == 0) == fires
