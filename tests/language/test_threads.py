import math

import numba
import numpy as np
import pytest
from numba import njit, prange
from references import assert_derivatives

from enzyme_numba import grad
from enzyme_numba.ir import ops
from enzyme_numba.passes import pipeline

X, COUNT = np.linspace(0.3, 1.4, 4), 60_001


@njit(parallel=True)
def shared_reads(x, n):
    out = np.empty(n)
    for i in prange(n):
        out[i] = math.sin(x[i % 4] * x[0] + i)
    return np.sum(out * out) / n


@njit(parallel=True)
def every_reduction(x, n):
    total, product, highest, lowest = 0.0, 1.0, -1.0, 9.0
    for i in prange(n):
        value = math.sin(x[i % 4] + 1e-5 * i)
        total -= value / n
        product *= 1 + 1e-5 * value
        highest, lowest = max(highest, value * x[2]), min(value * x[1], lowest)
    return total + product + highest * lowest


@njit(parallel=True)
def array_reduction(x, n):
    total = np.zeros(4)
    for i in prange(n):
        total += np.sin(x * (i / n))
    return np.sum(total**2) / n**2


@njit(parallel=True)
def private_arrays(x, n):
    total = 0.0
    for i in prange(n):
        scratch = x[: 1 + i % 4].copy()
        for k in range(1, len(scratch)):
            scratch[k] *= math.cos(scratch[k - 1])
        total += scratch[-1]
    return total / n


def parallel_regions(derivative, *args):
    function, _ = derivative.staged([numba.typeof(arg) for arg in args])
    passes = pipeline.for_cpu(256, derivative.options["parallel"])
    return len(pipeline.run(passes, function).body.find(ops.Parallel))


@pytest.mark.parametrize("f", [shared_reads, every_reduction, array_reduction, private_arrays])
def test_prange_runs_on_threads_and_always_gives_the_same_bits(f):
    assert_derivatives(njit(f.py_func, parallel=True), (X, 2001))
    serial, threaded = grad(f, parallel=False), grad(f)
    assert parallel_regions(serial, X, COUNT) == 0 < parallel_regions(threaded, X, COUNT)
    runs = {threaded(X, COUNT).tobytes() for _ in range(20)}
    assert len(runs) == 1
    assert np.allclose(np.frombuffer(runs.pop()), serial(X, COUNT), rtol=1e-10)


def test_plain_loops_use_threads_only_if_they_are_independent():
    def independent(x):
        total = 0.0
        for i in range(len(x)):
            total += math.sin(x[i])
        return total

    def recurrence(x):
        state = 0.0
        for i in range(len(x)):
            state = math.sin(state + x[i])
        return state

    assert parallel_regions(grad(independent, parallel=True), X) > 0
    assert parallel_regions(grad(recurrence, parallel=True), X) == 0


def test_a_periodic_stencil_loses_no_update():
    def f(x):
        total = 0.0
        for i in range(len(x)):
            total += x[i - 2] * x[(i + 1) % len(x)]
        return total

    x, threaded = np.arange(float(COUNT)), grad(f, parallel=True)
    for _ in range(20):
        assert np.array_equal(threaded(x), np.roll(x, 3) + np.roll(x, -3))


def test_a_prange_inside_another_runs_in_order():
    def f(x):
        grid = np.outer(x, x)
        for i in prange(len(x)):
            row = grid[i]
            row[0] += np.random.random()  # This keeps the outer loop off the threads.
            for j in prange(1, len(x)):
                row[j] = math.sin(row[j - 1])
        return grid[1, -1]

    function, _ = grad(f, parallel=True).staged([numba.typeof(X)])
    assert not any(op.parallel and op.parent.owner for op in function.body.find(ops.For))


def test_recursion_inside_prange():
    @njit
    def nested(x):
        return x[0] if len(x) == 1 else math.sin(nested(x[1:])) * x[0]

    def f(x):
        total = 0.0
        for i in prange(len(x)):
            total += nested(x[i:])
        return total

    assert_derivatives(njit(f, parallel=True), (X,), modes=["forward"])


def test_an_error_in_a_thread_reaches_the_caller():
    with pytest.raises(IndexError):
        grad(shared_reads)(X[:3].copy(), COUNT)
