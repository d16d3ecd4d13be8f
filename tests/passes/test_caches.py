"""What the reverse sweep stores, and the ops that it goes through, for programs in Python."""

import math

import numba
import numpy as np
from references import assert_derivatives
from rewriting import count, depth, numbers

from enzyme_numba import grad
from enzyme_numba.ir import ops
from enzyme_numba.passes.dead_code import remove_dead_code


def staged(f, *args, argnums=0):
    """The gradient's IR, once the gradient is known to be right."""
    assert_derivatives(f, args, (argnums,), modes=["reverse"])
    function, _ = grad(f, argnums).staged([numba.typeof(arg) for arg in args])
    return remove_dead_code(function)


def cache_ranks(function):
    return [len(op.shape) for op in function.body.find(ops.CacheAlloc)]


def test_a_recurrence_stores_its_state_and_reloads_what_is_not_overwritten():
    def f(x):
        state = 1.0
        for i in range(x.size):
            state = state * (2.0 * x[i] + 1.0) * x[i]
        return state

    assert cache_ranks(staged(f, numbers(5))) == [1]


def test_a_costly_value_is_stored_and_not_computed_again():
    def f(x):
        state = 1.0
        for i in range(x.size):
            state = state * math.exp(x[i])
        return state

    assert count(staged(f, numbers(5)), "exp") == 1


def test_an_overwritten_element_is_stored():
    def f(x):
        for i in range(1, x.size):
            x[i] = x[i] * x[i] + x[i - 1]
        return x[-1]

    assert cache_ranks(staged(f, numbers(5))) == [1]


def test_a_cache_has_one_axis_for_each_loop():
    def f(a):
        state = 1.0
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                state = state * a[i, j] + 1.0
        return state

    assert cache_ranks(staged(f, numbers(3, 4))) == [2]


def test_a_band_takes_room_for_its_width_and_not_for_the_whole_square():
    def f(x, width):
        state = 0.5
        for i in range(x.size):
            for j in range(i, min(x.size, i + width)):
                state = math.sin(state * x[j] + 1.0)
        return state

    assert set(cache_ranks(staged(f, numbers(6), 3))) == {2}
    assert np.isfinite(grad(f)(numbers(500_000), 3)).all()
    np.testing.assert_array_equal(grad(f)(numbers(6), 1 << 40), grad(f)(numbers(6), 6))


def test_a_generous_cap_on_a_length_takes_no_room():
    def f(x, counts, cap):
        state = 0.5
        for i in range(x.size):
            for j in range(min(counts[i], cap)):
                state = math.sin(state * x[j] + 1.0)
        return state

    assert_derivatives(f, (numbers(4), np.array([3, 0, 4, 1]), 1 << 62), modes=["reverse"])


def test_a_cache_that_would_repeat_itself_is_hoisted():
    def f(a, weights):
        out = np.zeros(a.shape[0])
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                out[i] += a[i, j] * weights[j]
        weights[:] = 0.0
        return np.sum(out * out)

    function = staged(f, numbers(3, 4), numbers(4))
    assert cache_ranks(function) == [1]
    assert [depth(op) for op in function.body.find(ops.CacheStore)] == [1]


def test_a_loop_of_unknown_length_grows_its_cache_outside_the_inner_loop():
    def f(x):
        state = x
        while state < 50.0:
            state = state + 0.01 * state * x
        return state

    chunks, steps = staged(f, 0.7).body.find(ops.While)
    assert [len(loop.body.find(ops.Alloc)) for loop in (chunks, steps)] == [1, 0]
    assert len(steps.body.find(ops.CacheStore)) == 1


def test_a_loop_that_only_sums_is_reversed_as_it_runs_and_leaves_no_tape():
    def f(x):
        total = 0.0
        for i in range(x.size):
            total += math.exp(math.tanh(x[i]) * x[i])
        return 3.0 * total

    function = staged(f, numbers(5))
    assert (cache_ranks(function), count(function, ops.For)) == ([], 1)


def test_the_tape_of_a_fused_loop_is_one_iteration_long():
    def f(a):
        total = 0.0
        for i in range(a.shape[0]):
            state = 1.0
            for j in range(a.shape[1]):
                state = state * a[i, j] + 1.0
            total += state
        return total

    assert cache_ranks(staged(f, numbers(3, 4))) == [1]


def test_array_code_is_reversed_as_generics_that_add_to_shadows():
    def f(a, v):
        hidden = np.tanh(a @ v)
        return math.log(np.sum(hidden * hidden) + np.sum(a * v) ** 2)

    function = staged(f, numbers(3, 4), numbers(4), argnums=1)
    assert count(function, ops.Loop) == count(function, ops.Accumulate) == 0
    assert count(function, ops.Generic) > count(function, ops.GenericAdjoint) > 0
    assert {type(op.nest) for op in function.body.find(ops.AddTo)} == {
        ops.Generic,
        ops.GenericAdjoint,
    }
