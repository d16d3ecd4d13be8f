"""Refusals, bad input, and exceptions in the middle of a sweep."""

import ctypes
import math
import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError
from numpy.lib.stride_tricks import as_strided

from enzyme_numba import UnsupportedError, grad, jvp, stop_gradient

c_square = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(lambda x: x * x)


@numba.njit
def calls_c(r):
    return 2.0 * c_square(r)


def test_a_refusal_quotes_the_users_line_and_gives_a_way_out():
    with pytest.raises(UnsupportedError) as refusal:
        grad(lambda x: calls_c(x + 1.0))(1.0)
    where, quote, way_out = str(refusal.value).splitlines()
    assert where.startswith(f"{__file__}:{calls_c.py_func.__code__.co_firstlineno + 2}: ")
    assert "C function" in where
    assert quote.strip() == "return 2.0 * c_square(r)"
    assert "stop_gradient" in way_out


def test_a_refusal_reaches_the_caller_of_an_njit_function():
    with pytest.raises(UnsupportedError, match="C function"):
        numba.njit(lambda x: grad(calls_c)(x))(1.0)


def test_what_needs_no_derivative_is_not_refused():
    assert grad(lambda x, y: x * calls_c(y) + calls_c(stop_gradient(x)))(1.0, 3.0) == 18.0


def test_floats_changed_through_their_bits_are_refused():
    def f(x):
        a = x * x
        a.view(np.uint64)[0] ^= np.uint64(1) << np.uint64(63)
        return np.sum(a)

    with pytest.raises(UnsupportedError, match="view"):
        grad(f)(np.ones(2))


def test_a_written_argument_that_overlaps_another_is_refused():
    def f(x, out):
        out[:] = x * x
        return np.sum(out * x)

    a = np.ones(6)
    with pytest.raises(UnsupportedError, match="`x` and `out` share memory"):
        grad(f)(a[:3], a[2:5])
    assert grad(f)(a[:3], a[3:]).tolist() == [3.0] * 3


def test_a_written_argument_that_overlaps_itself_is_refused():
    def f(x, out):
        out[:, :] = x * x
        return np.sum(out)

    x, room = np.ones((3, 3)), np.zeros((5, 5))
    for strides in [(0, 8), (8, 8), (16, 8)]:
        with pytest.raises(UnsupportedError, match="elements of `out` share memory"):
            grad(f)(x, as_strided(room, (3, 3), strides))
    for out in [room[::2, ::2], room[::-2, 1:4].T]:
        assert np.array_equal(grad(f)(x, out), 2 * x)


def test_a_write_to_overlapping_windows_that_are_chosen_at_run_time_is_refused():
    def f(x, pitch):
        y, z = x.copy(), 2 * x
        shape, strides = (3, 2), (pitch, 8)
        rows = as_strided(y, shape, strides) if x[0] > 0 else as_strided(z, shape, strides)
        for i in range(3):
            rows[i, 1] = 3 * rows[i, 0]
        return np.sum(y)

    with pytest.raises(UnsupportedError, match="elements of this view share memory"):
        grad(f)(np.ones(6), 8)
    assert grad(f)(np.ones(6), 16).tolist() == [4.0, 0.0] * 3


def square(x):
    return x * x


BAD_CALLS = {
    "Pass a float": lambda: grad(square)(3),
    "array of floats": lambda: grad(square)(np.arange(3)),
    "one real floating-point result": lambda: grad(square)(np.ones(3)),
    "argnums is 1": lambda: grad(square, 1)(1.0),
    "cannot be interpreted as an integer": lambda: grad(square, "x"),
    "must return a pair": lambda: grad(square, has_aux=True)(1.0),
    "unknown option 'fast'": lambda: grad(square, fast=True),
    "Pass a Python function": lambda: grad(3.0),
    "too many arguments": lambda: grad(square)(1.0, 2.0),
    "a tuple of arguments": lambda: jvp(square, 1.0, 1.0),
    "1 arguments but 2 tangents": lambda: jvp(square, (1.0,), (1.0, 1.0)),
    "the tangent of `x`": lambda: jvp(square, (np.ones(2),), (1.0,)),
}


@pytest.mark.parametrize("complaint", BAD_CALLS)
def test_a_bad_call_says_what_is_wrong(complaint):
    with pytest.raises(TypeError, match=complaint):
        BAD_CALLS[complaint]()


def test_a_function_that_numba_rejects_gets_numbas_error():
    with pytest.raises(TypingError, match="no_such_field"):
        grad(lambda x: x.no_such_field)(1.0)


def test_mismatched_shapes_raise():
    with pytest.raises(ValueError, match="broadcast"):
        grad(lambda x, y: np.sum(x * y))(np.ones(3), np.ones(4))
    with pytest.raises(ValueError, match="has the wrong shape"):
        jvp(square, (np.ones(2),), (np.ones(3),))


@pytest.mark.parametrize("index", [40, -41, 1 << 62, -(1 << 63), (1 << 63) - 1])
def test_an_index_out_of_range_raises(index):
    where = np.arange(40)
    where[21] = index
    with pytest.raises(IndexError):
        gathered(np.ones(40), where)


@grad
def gathered(x, where):
    total = 0.0
    for i in range(where.size):
        total += math.exp(x[where[i]])
    return total


def test_the_users_exception_keeps_its_type_and_arguments():
    def f(x):
        if x < 0.0:
            raise ArithmeticError("negative", x)
        return x * x

    with pytest.raises(ArithmeticError) as raised:
        grad(f)(-2.0)
    assert raised.value.args == ("negative", -2.0)
    assert grad(f)(2.0) == 4.0


COUNT_LEAKS = """
import numpy as np
from numba.core.runtime import rtsys
from enzyme_numba import grad, jvp

def f(x, where):
    u = x.copy()
    for k in where:
        v = np.sin(u[: x.size - k % 2]) * u[k]
        while v[0] < 1.0:
            v = v * v + 0.6
        if k == 2:
            raise ValueError("two")
        u = np.cos(x) * v[0] + np.argsort(u)[0]
    return np.sum(u)

x, raised = np.linspace(0.1, 0.9, 5), 0
for last in (1, 2, 9):
    for derivative in (grad(f), lambda *args: jvp(f, args, (x, None))):
        try:
            derivative(x, np.array([0, 1, 3, last]))
        except (ValueError, IndexError):
            raised += 1
stats = rtsys.get_allocation_stats()
print(raised, stats.alloc > 0, stats.alloc - stats.free, stats.mi_alloc - stats.mi_free)
"""


def test_neither_a_return_nor_an_exception_leaks():
    environment = os.environ | {"NUMBA_NRT_STATS": "1"}
    printed = subprocess.check_output([sys.executable, "-c", COUNT_LEAKS], env=environment)
    assert printed.split() == [b"4", b"True", b"0", b"0"]
