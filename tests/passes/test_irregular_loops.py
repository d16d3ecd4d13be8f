"""Lanes across loops that gather, scatter, or differ in length."""

import math

import numpy as np
import pytest
from rewriting import count, numbers, optimised, runs_in_lanes

from enzyme_numba.ir import ops


def indices(below, *shape):
    return np.random.default_rng(0).integers(-below, below, shape)


def test_neighbouring_gathers_move_in_pairs_also_across_the_end():
    def f(table, at):
        total = 0.0
        for k in at:
            total += math.exp(table[k] * table[k + 1])
        return total

    function = optimised(f, numbers(6), indices(5, 37))
    assert any(op.lanes == 2 for op in function.body.find(ops.Load))


@pytest.mark.parametrize("points", [5, 500])
def test_lanes_keep_their_own_sums_for_a_small_array(points):
    def f(weights, x):
        total = 0.0
        for p in range(x.shape[1]):
            z = 0.0
            for k in range(len(weights)):
                z += weights[k] * x[k, p]
            total += math.tanh(z)
        return total

    allocations = optimised(f, numbers(3), numbers(3, points)).body.find(ops.Alloc)
    assert any(op.zeroed and len(op.shape) == 2 for op in allocations)


def test_lanes_take_turns_at_a_loop_along_a_row_that_each_has_chosen():
    def f(rows, x):
        total = 0.0
        for p in range(len(x)):
            best = np.inf
            for r in range(len(rows)):
                distance = 0.0
                for k in range(x.shape[1]):
                    distance += (x[p, k] - rows[r, k]) ** 2
                best = min(best, distance)
            total += best
        return total

    function = optimised(f, numbers(5, 6), numbers(23, 6))
    assert any(op.shape[0].number == 16 for op in function.body.find(ops.Alloc) if is_fixed(op))


def is_fixed(allocation):
    return hasattr(allocation.shape[0], "number")


def test_iterations_until_convergence_share_lanes_and_a_tape():
    def f(x):
        total = 0.0
        for target in x:
            root, step = 0.0, 1.0
            while abs(step) > 1e-13:
                step = (root - 0.4 * math.sin(root) - target) / (1.0 - 0.4 * math.cos(root))
                root -= step
            total += root * root
        return total

    function = optimised(f, 3 * numbers(19))
    assert any(op.lanes > 1 for op in function.body.find(ops.CacheStore))


@pytest.mark.parametrize("n", [0, 1, 5, 11])
def test_the_last_iterations_of_a_costly_loop_share_a_register(n):
    def f(x):
        total = 0.0
        for i in range(len(x)):
            total += math.log(2.0 + math.exp(math.sin(x[i]) / x[i]))
        return total

    function = optimised(f, numbers(n))
    assert count(function, "exp") == sum(
        op.name == "exp" and op.result.lanes > 1 for op in function.body.find(ops.Apply)
    )


def test_a_recurrence_through_memory_runs_apart_from_the_costly_work():
    def f(x):
        y = np.zeros(len(x) + 1)
        for t in range(len(x)):
            y[t + 1] = 0.5 * y[t] + math.exp(x[t])
        return np.sum(y * y)

    assert runs_in_lanes(optimised(f, numbers(150)), "exp")


@pytest.mark.parametrize("includes_itself", [False, True])
def test_an_element_is_summed_in_lanes_if_the_loop_reads_only_others(includes_itself):
    def f(a):
        y = np.ones(len(a))
        for i in range(len(a)):
            for k in range(i + includes_itself):
                y[i] -= 0.1 * math.tanh(a[i, k] * y[k])
        return y.sum()

    assert runs_in_lanes(optimised(f, numbers(11, 11)), "tanh") != includes_itself
