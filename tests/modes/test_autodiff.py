from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from models import RNG, TIMES, P, decay, misfit, partials
from numba import njit
from numpy.testing import assert_allclose

from enzyme_numba import (
    Active,
    BatchDuplicated,
    Const,
    Duplicated,
    DuplicatedNoNeed,
    Forward,
    Reverse,
    autodiff,
)


@njit
def spread(x, scale, out):
    for i in range(len(x)):
        out[i] = np.sin(x[i] * scale) + 0.5 * out[i]
    return x[0] * scale


X, OUT = RNG.normal(size=(2, 5))
SLOPE = np.cos(X * 2)


@pytest.mark.parametrize("strided", [False, True])
def test_reverse_accumulates_inputs_and_takes_from_outputs(strided):
    out, (dx, dout) = OUT.copy(), np.ones((5, 2)).T if strided else np.ones((2, 5))
    derivative = autodiff(Reverse, spread, return_primal=True)
    value, (dscale,) = derivative(Duplicated(X, dx), Active(2.0), Duplicated(out, dout))
    assert (value, dscale) == pytest.approx((2 * X[0], X[0] + X @ SLOPE))
    assert_allclose(out, np.sin(2 * X) + 0.5 * OUT)
    assert_allclose(dx, 1 + 2 * SLOPE + [2, 0, 0, 0, 0])
    assert_allclose(dout, 0.5)


@pytest.mark.parametrize("strided", [False, True])
def test_forward_leaves_the_tangents_of_the_final_contents(strided):
    dx, dout = np.ones((5, 2)).T if strided else np.ones((2, 5))
    args = Duplicated(X, dx), Duplicated(2.0, 3), DuplicatedNoNeed(OUT.copy(), dout)
    assert autodiff(Forward, spread)(*args) == pytest.approx(2 + 3 * X[0])
    assert_allclose(dout, SLOPE * (2 + 3 * X) + 0.5)
    assert_allclose(dx, 1)


def test_an_output_that_is_not_needed_is_not_computed():
    def fill(x, out):
        out[:] = np.exp(x)

    out, dx = np.zeros(5), np.zeros(5)
    assert autodiff(Reverse, fill)(Duplicated(X, dx), DuplicatedNoNeed(out, np.ones(5))) == ()
    assert_allclose(dx, np.exp(X))
    assert not out.any()


def test_batches_in_both_modes():
    directions = RNG.normal(size=(7, 3))
    found = autodiff(Forward, decay)(BatchDuplicated(P, directions), Const(TIMES))
    assert_allclose(found, directions @ partials(decay, P, TIMES).T)
    out, dxs, douts = OUT.copy(), (np.zeros(5), np.zeros(5)), np.outer([1.0, 2.0], np.ones(5))
    args = BatchDuplicated(X, dxs), Active(2.0), BatchDuplicated(out, douts)
    (dscales,) = autodiff(Reverse, spread)(*args)
    assert_allclose(dscales, X[0] + np.array([1, 2]) * (X @ SLOPE))
    assert_allclose(dxs[1], 4 * SLOPE + [2, 0, 0, 0, 0])
    assert_allclose(douts[1], 1)
    assert_allclose(out, np.sin(2 * X) + 0.5 * OUT)


def test_threads_can_share_a_shadow():
    derivative = autodiff(Reverse, njit(misfit), atomic_add=True, nogil=True, return_shadow=False)

    @njit(nogil=True)
    def repeat(p, dp, times):
        for _ in range(20_000):
            derivative(Duplicated(p, dp), times)

    dp = np.zeros(3)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: repeat(P, dp, TIMES[:1]), range(4)))
    assert_allclose(dp, 80_000 * partials(misfit, P, TIMES[:1]), rtol=1e-9)


def test_it_can_be_made_inside_njit():
    @njit
    def slope(x, out):
        return autodiff(Reverse, spread, return_primal=True)(x, Active(2.0), out)

    assert slope(X, OUT.copy()) == (2 * X[0], (X[0],))


@pytest.mark.parametrize(
    ("shadow", "error", "message"),
    [
        (np.zeros(4), ValueError, "shadow of `x` does not have its shape"),
        (np.zeros(5, np.float32), TypeError, "shadow of `x` is array.float32"),
        (X, ValueError, "shadow of `x` shares memory with `x`"),
        (OUT, ValueError, "shadow of `x` shares memory with `out`"),
        (np.broadcast_to(0.0, 5), TypeError, "shadow of `x` is read-only"),
    ],
)
def test_a_bad_shadow_is_named(shadow, error, message):
    with pytest.raises(error, match=message):
        autodiff(Reverse, spread)(Duplicated(X, shadow), 2.0, OUT)


def test_a_wrapper_that_does_not_suit_the_mode_is_named():
    with pytest.raises(TypeError, match="`x` holds an array"):
        autodiff(Reverse, spread)(Active(X), 2.0, OUT)
    with pytest.raises(TypeError, match="numbers in `scale` as `Active"):
        autodiff(Reverse, spread)(X, Duplicated(2.0, 0.0), OUT)
    with pytest.raises(TypeError, match="Use `vjp`"):
        autodiff(Reverse, decay)(Duplicated(P, np.zeros(3)), TIMES)
    with pytest.raises(TypeError, match="one wrapper around the whole of `p`"):
        autodiff(Reverse, misfit)((Active(1.0), 2.0, 3.0), TIMES)
    with pytest.raises(TypeError, match="`p` holds a list"):
        autodiff(Reverse, misfit)(Duplicated([1.0], [0.0]), TIMES)
    with pytest.raises(TypeError, match="shadow of `scale` is complex"):
        autodiff(Forward, spread)(X, Duplicated(2.0, 1j), OUT)
