"""Where the passes that save loads and stores fire, and where they must not."""

import math

import numpy as np
import pytest
from references import assert_derivatives
from rewriting import changed_by, count, numbers, optimised

from enzyme_numba.ir import ops
from enzyme_numba.ir.folding import arguments_of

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

    assert ("jam_loops" in changed_by(f, numbers(5, 3), numbers(3, 19))) == fires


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
