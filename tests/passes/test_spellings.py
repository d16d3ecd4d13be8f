"""Other ways to write a loop end up in the same shape as the plain one, where that is right."""

import math

import numba
import numpy as np
import pytest
from references import assert_derivatives
from rewriting import count, depth, numbers, optimised, runs_in_lanes

from enzyme_numba import grad, value_and_grad
from enzyme_numba.ir import ops


def test_a_counted_while_loop_is_a_sum_in_lanes_with_no_guard():
    def f(x, start):
        total, i = 1.0, start
        while i < len(x) - 1:
            i += 1
            total += math.sin(x[i])
        return total * i

    function = optimised(f, numbers(21), 2)
    assert runs_in_lanes(function, "cos") and count(function, ops.CacheStore) == 0
    for start in (19, 20, 30):
        assert_derivatives(f, (numbers(21), start), modes=["reverse"])


def test_a_search_that_skips_the_losers_has_no_tape_and_lets_nan_win():
    def f(x):
        best = 9.0
        for item in x:
            if item * item >= best:
                continue
            best = item * item
        return best

    assert count(optimised(f, numbers(7)), ops.CacheStore) == 0
    value, gradient = value_and_grad(f)(np.array([1.0, np.nan, 3.0, -2.0, 2.0]))
    assert (value, *gradient) == (4.0, 0, 0, 0, -4.0, 0)


@pytest.mark.parametrize("anywhere", [False, True])
def test_a_recurrence_through_an_array_stays_in_registers_unless_data_picks_a_place(anywhere):
    def f(x, places):
        y = np.empty(len(x))
        y[:2] = 1.0
        for t in range(2, len(x)):
            drive = 0.5 * y[t - 1] - 0.3 * y[places[t] if anywhere else t - 2]
            if x[t] < 0:
                y[t] = drive + x[t]
            else:
                y[t] = drive * x[t]
        return np.sum(y * y)

    function = optimised(f, numbers(21), np.arange(21) // 2)
    assert any(len(op.carried) == 2 for op in function.body.find(ops.For)) != anywhere
    for n in (2, 3):
        assert_derivatives(f, (numbers(n), np.zeros(n, int)), modes=["reverse"])


def test_the_parts_of_a_split_recurrence_cover_every_length():
    def f(x):
        level, total = 1.0, 0.0
        for t in range(len(x)):
            total += math.log(level) * x[t]
            level = math.exp(x[t]) + 0.5 * level
        return total + level

    assert runs_in_lanes(optimised(f, numbers(45)), "log")
    for n in (0, 1, 7, 8, 9, 16, 24, 33):
        assert_derivatives(f, (numbers(n),), modes=["reverse"])


def test_nested_sums_leave_their_lanes_once():
    def f(a):
        total = 0.0
        for i in range(len(a)):
            for j in range(i, a.shape[1]):
                if a[i, j] < 0.3:
                    total += math.exp(a[i, j] * a[0, j])
        return total**2

    function = optimised(f, numbers(3, 23))
    totals = [op for op in function.body.find(ops.Reduce) if op.combine == "add"]
    assert totals and not any(map(depth, totals))


def test_rows_of_array_expressions_broadcast_inside_lanes():
    def f(x, y):
        total = 0.0
        for i in range(len(x)):
            for j in range(len(y)):
                total += math.exp(-np.sum((x[i] - y[j]) ** 2))
        return total

    assert runs_in_lanes(optimised(f, numbers(3, 2), numbers(19, 2)), "exp")
    for widths in ((1, 3), (3, 1), (0, 1)):
        assert_derivatives(f, (numbers(3, widths[0]), numbers(19, widths[1])), modes=["reverse"])


def test_rows_of_three_have_a_version_in_lanes_and_others_still_work():
    def f(points, pairs):
        total = 0.0
        for i, j in pairs:
            gap = points[i] - points[j]
            total += math.exp(-np.dot(gap, gap)) * ((1, i) < (1, j, 0))
        return total

    pairs = np.random.default_rng(0).integers(0, 6, (13, 2))
    special, general = optimised(f, numbers(6, 3), pairs).body.find(ops.If)[0].regions
    assert not any(depth(op) > 1 for op in special.walk() if isinstance(op, ops.Apply))
    assert any(depth(op) > 1 for op in general.walk() if isinstance(op, ops.Apply))
    for width in (0, 2, 3, 4):
        assert_derivatives(f, (numbers(6, width), pairs))


def test_additions_in_both_arms_stay_free_to_run_in_lanes():
    def f(x, y):
        out = np.zeros(len(y))
        for i in range(len(x)):
            for j in range(len(y)):
                if x[i] > y[j]:
                    out[j] += x[i] * y[j]
                else:
                    out[j] += x[i] * x[i]
        return np.sum(out * out)

    function, _ = grad(f).staged([numba.float64[::1]] * 2)
    assert not [op for op in function.body.find(ops.Store) if depth(op) == 2]
