"""Library functions at ties, knots and axes, in other layouts and dtypes, and on bad input."""

import cmath
import math

import numpy as np
import pytest
from library.harness import check
from numba import njit

from enzyme_numba import UnsupportedError, grad, jvp, value_and_grad

NAN, INF = math.nan, math.inf


@njit
def _inverse_functions(z):
    circular = cmath.asin(z), cmath.acos(z), cmath.atan(z)
    return (*circular, cmath.asinh(z), cmath.acosh(z), cmath.atanh(z), cmath.sqrt(z), cmath.log(z))


@njit
def _entire_functions(z):
    return cmath.exp(z), cmath.sin(z), cmath.cos(z), cmath.tanh(z), z**2, z**7, (2 + 0j) ** z


@pytest.mark.parametrize("function", [_inverse_functions, _entire_functions])
def test_complex_functions_on_the_axes(function):
    """Signed zeros pick the side of a cut, and a step across the axis stays on that side."""
    f = njit(lambda z: np.array(function(z)))
    for along in (-2.0, -0.5, 0.5, 2.0):
        for side in (1.0, -1.0):
            zero = math.copysign(0, side)
            for z, step in ((complex(along, zero), side * 1j), (complex(zero, along), side + 0j)):
                value, slope = jvp(f, (z,), (step,))
                np.testing.assert_allclose(value, f(z), 1e-13, 1e-13, err_msg=str(z))
                difference = (f(z + 1e-7 * step) - f(z)) / 1e-7
                np.testing.assert_allclose(slope, difference, 1e-5, 1e-5, err_msg=str(z))


@pytest.mark.parametrize(("exponent", "slope"), [(0, 0), (1, 1), (2, 0), (2.5, 0)])
def test_complex_powers_of_zero(exponent, slope):
    found = jvp(_power, (0j, complex(exponent)), (1 + 0j, None))
    assert found == (_power(0j, complex(exponent)), slope)


@njit
def _power(z, w):
    return z**w


def test_complex_division_by_zero_raises_under_any_error_model():
    f = njit(lambda z: (1 / z).real, error_model="numpy")
    for function in (f, grad(f)):
        with pytest.raises(ZeroDivisionError):
            function(0j)


def test_interpolation_has_a_slope_at_its_knots():
    knots, heights = np.arange(4.0), np.array([0.0, 2.0, 5.0, INF])
    f = value_and_grad(lambda x: np.interp(x, knots, heights))
    assert [f(x) for x in (-1.0, 0.0, 1.0, 1.5)] == [(0, 0), (0, 2), (2, 3), (3.5, 3)]
    assert (f(2.0)[0], f(2.5)[0], f(3.0)[0]) == (5, INF, INF)
    assert math.isnan(f(NAN)[0])


def test_sinc_is_smooth_at_zero():
    slope = grad(lambda x: np.sinc(x))
    for x in (0.0, 1e-9):
        assert grad(slope)(x) == pytest.approx(-(math.pi**2) / 3)


def test_ties_go_to_the_first_element():
    def f(x):
        return np.sort(x)[0] + 2 * np.nanmax(x) + 4 * max(x) + 8 * np.unique(x)[0]

    np.testing.assert_array_equal(grad(f)(np.array([1.0, 1.0, 3.0, 3.0])), [9, 0, 6, 0])


def test_median():
    f = value_and_grad(lambda x: np.median(x))
    # Equal middle elements are no kink: each still moves the median by half of its own change.
    for x, gradient in [([4, 2, 2, 1], [0, 0.5, 0.5, 0]), ([3, 1, 2], [0, 0, 1]), ([5], [1])]:
        np.testing.assert_equal(f(np.array(x, float)), (np.median(x), gradient))
    assert math.isnan(f(np.empty(0))[0])
    with pytest.raises(UnsupportedError, match="nanmedian"):
        f(np.array([1.0, NAN, 2.0]))


def test_quantiles_of_awkward_data_are_numbas():
    f, shares = njit(lambda x, q: np.quantile(x, q)), np.array([0, 0.25, 0.4, 0.5, 0.9, 1])
    for x in ([2], [1, NAN, 3], [1, 2, INF], [-INF, 1, 2], [-INF, INF], [3, 3, 1, 3, 2]):
        x = np.array(x, float)
        np.testing.assert_allclose(jvp(f, (x, shares), (np.ones_like(x), None))[0], f(x, shares))


def test_powers_of_two_over_the_whole_range():
    f = value_and_grad(lambda x, n: math.ldexp(x, n))
    for x, n in [(5e-324, 2000), (1e300, -2000), (1.0, -1074), (0.0, 5000), (1.5, 3)]:
        assert f(x, n)[0] == math.ldexp(x, n)


def test_fortran_order_and_single_precision():
    @njit
    def f(a):
        joined = np.concatenate((a, a)), np.stack((a, a), 1), np.roll(a, 1)
        views = np.expand_dims(a, 1), np.atleast_3d(a), np.flip(a)
        sums = np.sum(a, 1), np.cumsum(a, 1), np.cumsum(a), np.var(a), np.median(a)
        return (*joined, *views, *sums, np.diff(a.T), np.clip(a, 0.3, 0.7), np.sinc(a))

    a = np.asfortranarray(np.random.default_rng(0).random((3, 4), np.float32))
    for found, wanted in zip(jvp(f, (a,), (a,))[0], f(a), strict=True):
        np.testing.assert_allclose(found, wanted, 1e-5, strict=True)
        assert np.isfortran(np.asarray(found)) == np.isfortran(np.asarray(wanted))


def test_writes_through_views():
    check(
        [
            "v = np.ascontiguousarray(n[:, : k[0]]); v[0, 0] = s; n + v",
            "u = np.ascontiguousarray(n[:, : k[2]]); u[0, 0] = s; n[:, :2] + u",
            "np.flip(n)[0] *= x[:4]; n",
            "np.swapaxes(n, k[1], k[5])[1] = x[:3]; n",
            "for i, item in enumerate(np.nditer(n.T)): item[()] *= i * s; n",
            "np.histogram(y, w[:1])[1][0] = s; w",
            "np.fliplr(n)[0] = 0.0; n",
            "np.nan_to_num(gaps, False); gaps",
        ]
    )


def test_contiguous_part_of_a_strided_argument_is_refused():
    f, x = grad(lambda x: np.ascontiguousarray(x[0]).sum()), np.ones((4, 4))
    np.testing.assert_array_equal(f(x[:2, ::2]), [[1, 1], [0, 0]])
    with pytest.raises(UnsupportedError, match=r"\.copy\(\)"):
        f(x[:2, :2])


@pytest.mark.parametrize(
    "function",
    [
        lambda m, k: np.concatenate((m, m[:, :1]), k - 2).sum(),
        lambda m, k: np.concatenate((m, m), k).sum(),
        lambda m, k: np.swapaxes(m, 0, k).sum(),
        lambda m, k: np.cumsum(m, k).sum(),
        lambda m, k: np.stack((m, m[:1])).sum(),
        lambda m, k: np.sum(m, k).sum(),
        lambda m, k: np.expand_dims(m, k + 1).sum(),
        lambda m, k: np.broadcast_to(m, (k + 1, 3)).sum(),
        lambda m, k: np.lib.stride_tricks.sliding_window_view(m, k + 1, 0).sum(),
        lambda m, k: np.interp(0.5, m[0], m[1, :k]),
    ],
)
def test_shapes_that_do_not_fit(function):
    with pytest.raises((ValueError, IndexError)) as numbas:
        njit(function)(np.ones((2, 3)), 2)
    with pytest.raises(numbas.type):
        grad(function)(np.ones((2, 3)), 2)


def test_a_generator_is_drawn_from_once():
    def f(x, rng):
        return rng.normal(x, 2 * x) + rng.gamma(2.0, x) + rng.uniform(0.0, x, 3).sum()

    ours, numbas = np.random.default_rng(0), np.random.default_rng(0)
    value, slope = value_and_grad(f)(1.5, ours)
    assert value == pytest.approx(njit(f)(1.5, numbas))
    assert slope == pytest.approx(value / 1.5)
    assert ours.random() == numbas.random()


def test_the_shape_of_a_gamma_distribution_is_refused():
    with pytest.raises(UnsupportedError, match="gamma"):
        grad(lambda shape: np.random.gamma(shape, 2.0))(1.5)
