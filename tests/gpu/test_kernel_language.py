"""The rest of what `numba.cuda` accepts, and the refusals. PYTEST_DONT_REWRITE, for `assert`."""

import ctypes
import enum
import math
from math import floor

import numpy as np
import pytest
from launches import check, integers, numbers, positive
from numba import cuda, float64, int64, njit
from numba.cuda import libdevice
from numba.extending import register_jitable
from numpy.testing import assert_allclose

from enzyme_numba import Duplicated, Reverse, UnsupportedError, autodiff, stop_gradient

X = positive(4)
OFFSETS = (0, 1), (1, 0), (-1, 0)


class Material(enum.IntEnum):
    SOFT = 0
    HARD = 1


def gradient(function, shared_bytes=0):
    x, out = Duplicated(X.copy(), np.zeros(4)), Duplicated(np.zeros(4), np.ones(4))
    autodiff(Reverse, cuda.jit(function))[1, 4, 0, shared_bytes](x, out)
    return x.shadow


def test_tuples_and_enumerations():
    @cuda.jit
    def mix(x, materials, out):
        i, j = point = cuda.grid(2)
        for di, dj in OFFSETS:
            out[point] += x[(i + di) % 4, (j + dj) % 3] ** 2
        for step in (1, 2):
            if materials[point] == Material.HARD or i in (0, 3) or point == (1, 1):
                out[point] *= x[i - step, j]

    check(mix, (1, (4, 3)), numbers(4, 3), integers(2, 4, 3), numbers(4, 3), modes=[Reverse])


def test_helpers_of_every_kind():
    @njit
    def twice(function, x):
        return function(function(x))

    @cuda.jit(device=True)
    def square(x):
        return x * x

    @register_jitable
    def own(x):
        return x[cuda.grid(1)]

    def kernel(x, out):
        thread = cuda.threadIdx
        vector = cuda.float64x2(twice(square, own(x)), floor(x[thread.x] + 3))
        out[thread.x] = vector.x * vector.y + stop_gradient(own(x))

    assert_allclose(gradient(kernel), 12 * X**3)


def test_a_zero_cotangent_beats_an_infinite_slope():
    def kernel(x, out):
        i = cuda.grid(1)
        root = math.sqrt(x[i] - x[0])
        out[i] = root if x[i] > x[0] else 0.0

    assert np.isfinite(gradient(kernel)).all()


def test_print_runs_once_and_a_failed_assertion_is_raised(capfd):
    def kernel(x, out):
        i = cuda.grid(1)
        if i == 0:
            print("thread", i)
        assert i < 3, "too far"
        out[i] = x[i]

    with pytest.raises(AssertionError, match="too far"):
        gradient(kernel)
    cuda.synchronize()
    ctypes.CDLL(None).fflush(None)  # A GPU prints through C.
    assert capfd.readouterr().out.count("thread") == 1


def grid_barrier(x, out):
    cuda.cg.this_grid().sync()


def fence(x, out):
    cuda.threadfence()


def half_precision(x, out):
    out[0] = np.float16(x[0])


def bits_of_a_float(x, out):
    out[0] = libdevice.longlong_as_double(libdevice.double_as_longlong(x[0]))


def bessel_of_any_order(x, out):
    out[0] = libdevice.jn(2, x[0])


def host_random_numbers(x, out):
    out[0] = np.random.random()


def array_of_any_size(x, out):
    out[0] = cuda.local.array(x.size, float64)[0]


def memory_under_two_types(x, out):
    floats, bits = cuda.shared.array(0, float64), cuda.shared.array(0, int64)
    floats[0] = x[0]
    out[0] = bits[0]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (grid_barrier, "two launches"),
        (fence, "two launches"),
        (half_precision, "Compute in float32"),
        (bits_of_a_float, "cannot differentiate `libdevice.double_as_longlong`"),
        (bessel_of_any_order, "cannot differentiate `libdevice.jn`"),
        (host_random_numbers, "cannot run .* on the GPU"),
        (array_of_any_size, "has to be a constant"),
        (memory_under_two_types, "written as one type and read as another"),
    ],
)
def test_a_refusal_gives_the_line_and_a_way_out(function, message):
    with pytest.raises(UnsupportedError, match=message) as caught:
        gradient(function, shared_bytes=8)
    assert f"{__file__}:{function.__code__.co_firstlineno + 1}:" in str(caught.value)


def test_a_kernel_that_numba_cannot_type():
    def kernel(x, out):
        out[0] = x.length

    with pytest.raises(UnsupportedError, match="Unknown attribute 'length'"):
        gradient(kernel)
