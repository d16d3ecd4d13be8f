"""Rules for functions behind a pointer. A `cfunc` stands in for each C library."""

import ctypes

import cffi
import numpy as np
import pytest
from numba import cfunc, njit, types
from numpy.testing import assert_allclose

from enzyme_numba import UnsupportedError, custom_jvp, custom_vjp, grad, jacfwd, jvp

X = np.array([0.3, -1.2, 2.0])
POINTER = types.CPointer(types.float64)


def by_ctypes(compiled):
    return ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(compiled.address)


def by_cffi(compiled):
    return cffi.FFI().cast("double(*)(double)", compiled.address)


@pytest.mark.parametrize("bind", [by_ctypes, by_cffi, lambda compiled: compiled])
def test_a_rule_reaches_code_that_calls_the_c_function_itself(bind):
    compiled = cfunc("float64(float64)")(lambda x: np.floor(x))
    pointer, other_binding = bind(compiled), by_ctypes(compiled)
    helper = njit(lambda x: pointer(x) + 10 * other_binding(x))
    with pytest.raises(UnsupportedError, match=r"(?s)C function.*custom_jvp"):
        grad(helper)(1.5)
    f = custom_jvp(pointer)
    f.defjvps(lambda dx, y, x: x * dx)
    assert (f(1.5), grad(helper)(1.5), grad(grad(f))(1.5)) == (1.0, 16.5, 1.0)


@cfunc(types.void(POINTER, POINTER, types.intp, types.intp))
def _running_sums(source, target, n, step):
    total = 0.0
    for k in range(n):
        at = k if step > 0 else n - 1 - k
        total += source[at]
        target[at] = total


running_sums = _running_sums.ctypes
by_address = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 2, *[ctypes.c_ssize_t] * 2)(
    _running_sums.address
)


@njit
def sums(x, step):
    out = np.empty(len(x))
    running_sums(x.ctypes, out.ctypes, len(x), step)
    return out


def test_what_c_code_writes_through_an_address_is_seen():
    def scaled(factor, x):
        out = np.empty(3)
        out[2] = 5.0
        by_address(x.ctypes.data, out.ctypes.data, 3, 1)
        return factor * out[2]

    assert_allclose(grad(scaled)(1.0, X), X.sum())


def test_output_pointers_in_a_wrapper_with_a_rule_for_each_mode():
    f = custom_vjp(lambda x: sums(x, 1))
    f.defvjp(lambda x: (f(x), None), lambda _, g: (sums(g, -1),))

    def total(x):
        return np.sum(f(x) ** 2) + x[0]

    expected = 2 * np.cumsum(np.cumsum(X)[::-1])[::-1] + [1, 0, 0]
    assert_allclose(grad(total)(X), expected)
    assert_allclose(jacfwd(total)(X), expected)
    with pytest.raises(UnsupportedError):
        jvp(total, (X,), (X,))
    f.defjvp(lambda p, t: (f(p[0]), sums(t[0], 1)))
    assert_allclose(jvp(total, (X,), (X,))[1], expected @ X)


def test_c_code_that_changes_an_argument_is_caught():
    @custom_jvp
    def last_sum(x):
        running_sums(x.ctypes, x.ctypes, len(x), 1)
        return x[-1]

    last_sum.defjvps(lambda dx, y, x: np.sum(dx))
    with pytest.raises(UnsupportedError, match="writes to `x`"):
        grad(last_sum)(X.copy())
