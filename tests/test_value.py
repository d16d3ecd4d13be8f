"""The value that `enzyme_jit` compiles, against `numba.njit`."""

import os
import pickle
import subprocess
import sys

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from enzyme_numba import custom_jvp, enzyme_jit, grad

X = np.linspace(0.5, 2.0, 37)


def verdict(f):
    (metadata,) = f.get_metadata().values()
    return metadata["enzyme_numba"]


def both(function, *signature, **options):
    return enzyme_jit(*signature, **options)(function), numba.njit(*signature, **options)(function)


def outcome(f, *args):
    """The result or the exception, and the arguments afterwards."""
    args = [np.copy(x) if isinstance(x, np.ndarray) else x for x in args]
    try:
        return f(*args), args
    except Exception as error:
        return (type(error), str(error).splitlines()[0]), args


def exponentials(x, scale=2.0):
    total = 0.0
    for i in range(x.size):
        total += np.exp(scale * x[i])
    return total


def test_our_code_runs_from_python_and_from_njit_and_ignores_fastmath():
    ours, plain = both(exponentials, fastmath=True)
    lopsided = np.append(0.0, np.full(1000, -19.0))  # In order, each small term is rounded away.
    assert ours(lopsided) == numba.njit(lambda x: ours(x))(lopsided) > 1.0
    assert ours(X) == pytest.approx(plain(X), rel=1e-14)
    assert (verdict(ours), ours.nopython_signatures) == ("optimised", plain.nopython_signatures)


def test_signatures_locals_and_pickling_are_numbas():
    def rounded(x, y):
        total = 0.0
        for i in range(x.size):
            term = x[i] * y
            total += term
        return total

    ours = enzyme_jit("f4(f8[:], f8)", argnums=1, locals={"term": numba.int64})(rounded)
    data = pickle.dumps(ours)
    del ours._memo[ours._uuid]  # As in another process.
    copy = pickle.loads(data)
    assert copy(X[::2], 3) == np.sum(np.floor(3 * X[::2]))
    assert (verdict(copy), copy.argnums, copy.signatures) == ("optimised", 1, ours.signatures)
    with pytest.raises(TypeError, match="No matching definition"):
        copy(X, 1j)


def test_a_written_argument_comes_back_as_itself_and_may_overlap_another():
    def shifted(x, out):
        for i in range(out.size):
            out[i] = 2 * x[i]
        return out, out[1:]

    ours, out = enzyme_jit(shifted), np.empty(37)
    assert ours(X, out)[0] is out
    assert_array_equal(ours(X, out)[1], 2 * X[1:])
    powers = np.ones(37)
    ours(powers[:-1], powers[1:])
    assert_array_equal(powers, 2.0 ** np.arange(37))
    assert verdict(ours) == "optimised"


def test_a_call_that_fails_or_strays_has_numbas_outcome():
    def ratios(x, y, count):
        total = np.sum(x[0] * y)
        for i in range(count):
            total += 1 / x[0, i]
        return total

    (ours, plain), rows = both(ratios), np.array([[1.0, 2.0], [4.0, 0.0]])
    for args in [(rows, X[:2], 3), (rows, X[:2], 4), (rows, X, 1)]:
        assert outcome(ours, *args)[0] == outcome(plain, *args)[0]
    assert verdict(ours) == "optimised"


@pytest.mark.parametrize(
    ("options", "count", "optimised"),
    [
        ({}, 37, False),
        ({"error_model": "numpy"}, 37, True),
        ({"error_model": "numpy", "boundscheck": True}, 38, False),
    ],
)
def test_what_was_written_before_an_exception_is_numbas(options, count, optimised):
    def invert(x, places, out):
        for i in range(out.size):
            out[i] += 1 / x[places[i]]

    ours, plain = both(invert, **options)
    args = X - X[20], np.arange(count), np.ones(count)
    np.testing.assert_equal(outcome(ours, *args), outcome(plain, *args))
    assert (verdict(ours) == "optimised") == optimised


def test_a_late_failure_to_allocate_does_not_repeat_the_writes():
    @enzyme_jit
    def grow(x):
        x += 1.0
        return np.empty(1 << 50)

    x = np.zeros(9)
    with pytest.raises(MemoryError):
        grow(x)
    assert (list(x), verdict(grow)) == ([1.0] * 9, "optimised")


def test_threads_and_layouts():
    @enzyme_jit(parallel=True)
    def waves(x):
        return np.sin(x)

    x = np.asfortranarray(np.linspace(0, 9, 90_000).reshape(300, 300))
    found = waves(x)
    assert_allclose(found, np.sin(x), atol=1e-15)
    assert (
        found.flags.f_contiguous == numba.njit(waves.py_func, parallel=True)(x).flags.f_contiguous
    )
    assert verdict(waves) == "optimised"


@enzyme_jit
def even(n):
    return 1.0 if n == 0 else by_way_of(n - 1)


@enzyme_jit
def by_way_of(n):
    return odd(n)


@enzyme_jit
def odd(n):
    return 0.0 if n == 0 else 2.0 * even(n - 1)


def test_recursion_and_generators_are_left_to_numba():
    @enzyme_jit
    def squares(x):
        for item in x:
            yield item * item

    assert list(squares(X)) == list(X * X)
    assert (even(4), verdict(by_way_of)) == (4.0, "left to Numba: it is recursive")


def test_a_rule_can_still_be_defined_after_the_value_has_compiled():
    helper = numba.njit(lambda x: x * x)
    f = enzyme_jit(lambda x: np.sum(helper(x)))
    assert f(X) == pytest.approx(X @ X)
    custom_jvp(helper, everywhere=True).defjvps(lambda tangent, value, x: 3 * tangent)
    assert_array_equal(grad(f)(X), np.full(37, 3.0))


def test_numba_disable_jit_gives_the_function_back():
    script = "import enzyme_numba as e; f = lambda x: x; assert e.enzyme_jit(f) is f"
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
