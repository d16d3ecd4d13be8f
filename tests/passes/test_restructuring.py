"""Where the passes that reshape derivatives for speed fire, and where they must not."""

import math

import numba
import numpy as np
import pytest
from references import assert_derivatives
from rewriting import count, depth, numbers, optimised, runs_in_lanes

from enzyme_numba import grad, jvp
from enzyme_numba.ir import ops
from enzyme_numba.passes import pipeline


@pytest.mark.parametrize("feeds_back", [False, True])
def test_costly_work_beside_a_recurrence_runs_in_lanes(feeds_back):
    def f(params, shocks):
        level, total = 1.0, 0.0
        for shock in shocks:
            term = math.log(level)
            total += term * term
            level = (
                0.5 + params[0] ** 2 * shock**2 + 0.5 * (math.cos(term) if feeds_back else level)
            )
        return total

    assert runs_in_lanes(optimised(f, numbers(1), numbers(300)), "log") != feeds_back


@pytest.mark.parametrize(("offset", "skewed"), [(0, True), (2, False)], ids=["left", "right"])
def test_a_table_is_filled_along_diagonals_unless_it_looks_to_the_right(offset, skewed):
    def f(x, y):
        table = np.ones((len(x) + 1, len(y) + 2))
        for i in range(len(x)):
            for j in range(len(y)):
                near = math.exp(-table[i, j + offset]) + math.exp(-table[i + 1, j])
                table[i + 1, j + 1] = math.tanh(near + x[i] * y[j])
        return table.sum()

    assert runs_in_lanes(optimised(f, numbers(19), numbers(23)), "tanh") == skewed


@pytest.mark.parametrize("rewrites_weights", [False, True])
def test_rank_one_updates_become_a_product_if_nothing_reads_them(rewrites_weights):
    def f(weights, steps):
        weights, n = weights.copy(), len(weights)
        state, new = np.ones(n), np.empty(n)
        for _ in range(steps):
            for r in range(n):
                total = 0.0
                for c in range(n):
                    total += weights[r, c] * state[c]
                new[r] = math.tanh(total + 0.5)
            state[:] = new
            if rewrites_weights:
                weights[0, 0] = 0.1
        return state.sum()

    assert count(optimised(f, 0.3 * numbers(5, 5), 70), ops.MatMul) == (not rewrites_weights)


def test_a_stencil_adds_to_each_element_once_and_needs_no_zeros_first():
    def f(x):
        total = 0.0
        for i in range(1, len(x) - 1):
            total += x[i - 1] * math.sin(x[i]) * x[i + 1]
        return total

    function = optimised(f, numbers(45))
    assert count(function, ops.Permute) > 0
    assert not any(op.zeroed for op in function.body.find(ops.Alloc))


def test_the_columns_that_a_pair_loop_goes_over_again_are_made_adjacent():
    def f(points):
        total = 0.0
        for i in range(len(points)):
            for j in range(i + 1, len(points)):
                total += math.sin(points[i, 0] * points[j, 1] - points[j, 0])
        return total

    wide = [op for op in optimised(f, numbers(27, 2)).body.find(ops.Access) if op.lanes > 1]
    inner = [op for op in wide if depth(op) == 2 and isinstance(op.array.owner, ops.CacheAlloc)]
    assert inner
    assert all(op.steps[-1].number == 1 for op in inner if op.steps[0].number == 0)


def test_one_test_for_nan_gives_what_guards_on_every_product_give():
    def f(x, scale):
        total = 0.0
        for i in range(len(x)):
            root = math.sqrt(x[i])
            total += root * root * root * math.exp(-scale[i])
        return total

    x, scale = np.abs(numbers(40)), numbers(40)
    x[[3, 20]], scale[[7, 20]] = 0.0, np.inf
    function, _ = grad(f).staged([numba.typeof(x)] * 2)
    assert any(op.rare for op in pipeline.run(pipeline.for_cpu(256), function).body.find(ops.If))
    expected = 1.5 * np.sqrt(x) * np.exp(-scale)
    assert np.allclose(grad(f)(x, scale), expected)
    assert jvp(f, (x, scale), (np.ones(40), None))[1] == pytest.approx(expected.sum())
    x[11] = np.nan
    assert list(np.flatnonzero(np.isnan(grad(f)(x, scale)))) == [11]


@pytest.mark.parametrize(("reads_output", "axes"), [(False, 1), (True, 2)])
def test_independent_iterations_are_replayed_and_tape_only_themselves(reads_output, axes):
    def f(x, steps):
        out = np.zeros(len(x))
        for i in range(len(x)):
            state = x[i] + (out[len(x) - 1 - i] if reads_output else 0.0)
            for _ in range(steps):
                state = math.sin(state) * x[i]
            out[i] = state
        return math.sqrt(1 + np.sum(out * out))

    assert_derivatives(f, (numbers(21), 5), modes=["reverse"])
    function, _ = grad(f).staged([numba.float64[::1], numba.int64])
    assert max(len(op.shape) for op in function.body.find(ops.CacheAlloc)) == axes


@pytest.mark.parametrize(("ahead", "taped"), [(1, False), (0, True)], ids=["history", "in place"])
def test_a_read_that_later_writes_miss_is_not_taped(ahead, taped):
    def f(start, steps):
        u = np.empty((steps + 1, len(start)))
        u[:] = start
        for t in range(steps):
            for i in range(len(start)):
                u[t + ahead, i] = u[t, i] * u[t, 0] + 0.3
        return u.sum()

    assert bool(count(optimised(f, numbers(6), 4), ops.CacheAlloc)) == taped


@pytest.mark.parametrize("same_length", [True, False])
def test_swapped_buffers_have_a_known_length_if_they_share_it(same_length):
    def f(x, steps):
        old, new = x.copy(), np.ones(len(x) if same_length else len(x) + 1)
        for _ in range(steps):
            for i in range(len(old) - 1):
                new[i] = old[i] * old[i + 1]
            old, new = new, old
        return old.sum()

    caches = optimised(f, numbers(7), 3).body.find(ops.CacheAlloc)
    assert any(len(op.shape) == 2 for op in caches) == same_length


@pytest.mark.parametrize("rows", [7, 1], ids=["whole", "broadcast"])
def test_an_elementwise_nest_is_one_loop_unless_something_is_broadcast(rows):
    function = optimised(lambda x, y: np.sum(np.sin(x * y)), numbers(7, 3), numbers(rows, 3))
    assert {depth(op) for op in function.body.find(ops.Apply) if op.name == "cos"} == {1, 2}
