"""Atomics other than plain sums: those that have derivatives, and those that cannot."""

import math

import numpy as np
import pytest
from launches import check, integers, numbers
from numba import config, cuda, float64
from numpy.testing import assert_allclose

from enzyme_numba import Duplicated, Reverse, UnsupportedError, autodiff
from enzyme_numba.gpu.devices import simulator


def test_extremes_across_blocks():
    @cuda.jit
    def bounds(x, labels, box, tops):
        i = cuda.grid(1)
        cuda.atomic.min(box, 0, x[i] ** 3)
        cuda.atomic.max(box, 1, x[i] ** 2)
        cuda.atomic.max(tops, labels[i], x[i])

    box, tops = np.array([5.0, -5.0]), np.array([-5.0, 5.0, -5.0])
    check(bounds, (3, 8), numbers(24), integers(3, 24), box, tops)


def test_an_extreme_that_its_block_goes_on_to_use():
    @cuda.jit
    def shift(x):
        top, row, t = cuda.shared.array(1, float64), x[cuda.blockIdx.x], cuda.threadIdx.x
        if t == 0:
            top[0] = -math.inf
        cuda.syncthreads()
        for k in range(t, row.size, cuda.blockDim.x):
            cuda.atomic.max(top, 0, row[k])
        cuda.syncthreads()
        row[t] = math.exp(row[t] - top[0])

    check(shift, (2, 4), numbers(2, 7))


def test_tickets_may_choose_where_results_go():
    @cuda.jit
    def compact(x, count, out):
        i = cuda.grid(1)
        if x[i] > 0:
            out[cuda.atomic.add(count, 0, 1)] = x[i] ** 2

    x, dx, count = numbers(40), np.zeros(40), np.zeros(1, np.int32)
    out = Duplicated(np.zeros(40), np.ones(40))
    autodiff(Reverse, compact)[5, 8](Duplicated(x, dx), count, out)
    assert count == (x > 0).sum()
    assert_allclose(dx, 2 * x.clip(0))


def test_a_complex_sum():
    @cuda.jit
    def total(z, out):
        cuda.atomic.add(out, 0, z[cuda.grid(1)] ** 2)

    check(total, (2, 4), numbers(8, dtype=complex), numbers(1, dtype=complex), modes=[Reverse])


@pytest.mark.skipif(not config.ENABLE_CUDASIM, reason="needs to choose the order of threads")
def test_a_tape_that_outgrows_its_trial_run_is_reported(monkeypatch):
    @cuda.jit
    def iterate(x, count):
        i = cuda.grid(1)
        value = x[i]
        for _ in range(cuda.atomic.add(count, 0, 1) * (1 - i) + 1):
            value = math.sin(value)
        x[i] = value

    orders, points = iter([1, -1]), simulator._points
    monkeypatch.setattr(simulator, "_points", lambda x: points(x)[:: x[0] == 1 or next(orders)])
    x = Duplicated(numbers(2), numbers(2))
    with pytest.raises(MemoryError, match="than in its trial run"):
        autodiff(Reverse, iterate)[2, 1](x, np.zeros(1, np.int32))


def running_total(x, flags, out):
    x[cuda.grid(1)] = cuda.atomic.add(out, 0, x[cuda.grid(1)])


def under_a_lock(x, flags, out):
    while cuda.atomic.cas(flags, 0, 0, 1):
        pass
    out[0] = out[0] * x[cuda.grid(1)]
    cuda.atomic.exch(flags, 0, 0)


def maximum_that_is_read(x, flags, out):
    cuda.atomic.max(out, 0, x[cuda.grid(1)])
    x[cuda.grid(1)] = out[0]


def maximum_of_atomic_sums(x, flags, out):
    cuda.atomic.add(x, cuda.blockIdx.x, 1.0)
    cuda.syncthreads()
    cuda.atomic.max(out, 0, x[cuda.blockIdx.x])


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (running_total, "depends on the order"),
        (under_a_lock, "may read what another has written"),
        (maximum_that_is_read, "uses its element for something else"),
        (maximum_of_atomic_sums, "round differently"),
    ],
)
def test_what_depends_on_the_order_of_threads_is_refused(function, reason):
    x, out = (Duplicated(numbers(8), numbers(8)) for _ in range(2))
    with pytest.raises(UnsupportedError, match=rf"test_atomics.py:\d+: .*{reason}"):
        autodiff(Reverse, cuda.jit(function))[2, 4](x, np.zeros(1, np.int32), out)
