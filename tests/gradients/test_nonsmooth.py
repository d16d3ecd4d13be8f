"""Zeros, infinities, NaN, kinks and ties, all with finite gradients."""

import math

import numpy as np
import pytest
from references import Case


def products_with_zeros(a):
    """Rows hold no, one or two zeros, so dividing the product by a factor fails."""
    total = 0.0
    for i in range(a.shape[0]):
        product = 1.0
        for j in range(a.shape[1]):
            product *= a[i, j]
        total += product + 2.0 * np.prod(a[i]) + np.sum(np.cumprod(a[i]))
    return total


def _rows_with_zeros(rng):
    a = rng.uniform(0.5, 1.5, (4, 4))
    a[1, 2] = a[2, 1] = a[2, 3] = a[3, 0] = 0.0
    return (a,)


def square_root_of_zero(points):
    """At `i == j` the root's infinite slope meets a zero cotangent."""
    total = 0.0
    for i in range(points.shape[0]):
        for j in range(points.shape[0]):
            dx = points[i, 0] - points[j, 0]
            dy = points[i, 1] - points[j, 1]
            distance = math.sqrt(dx * dx + dy * dy)
            total += distance * distance * distance
    return total


def infinity_in_untaken_branch(x, cap):
    """`scaled` is computed for every element but used only where the cap is finite."""
    total = 0.0
    for i in range(x.size):
        square = x[i] * x[i]
        scaled = square * cap[i]
        if math.isfinite(cap[i]):
            total += scaled
        else:
            total += square
    return total


def where_with_nan_in_other_arm(x, observed):
    roots = np.where(x > 0.0, np.sqrt(x) * np.log(x), 0.5 * x)
    misfit = np.where(np.isnan(observed), 0.0, (x - observed) ** 2)
    return np.sum(roots) + np.sum(misfit)


def _signs_and_gaps(rng):
    x = rng.uniform(0.5, 2.0, 6) * np.array([1.0, -1.0, 0.0, 1.0, -1.0, 1.0])
    observed = rng.normal(size=6)
    observed[[0, 4]] = np.nan
    return x, observed


def _where_gradient(x, observed):
    safe = np.where(x > 0.0, x, 1.0)
    roots = np.where(x > 0.0, (0.5 * np.log(safe) + 1.0) / np.sqrt(safe), 0.5)
    return (roots + np.nan_to_num(2.0 * (x - observed)),)


def power_of_zero(x, y):
    total = 0.0
    for i in range(x.size):
        total += x[i] ** y[i]
    return total


def _zero_bases(rng):
    x = np.array([0.0, 0.0, 0.0, rng.uniform(0.5, 2.0)])
    return x, np.array([1.0, 2.0, rng.uniform(2.1, 3.0), rng.uniform(0.5, 2.0)])


def _power_gradient(x, y):
    base, exponent = x[3], y[3]
    return (
        np.array([1.0, 0.0, 0.0, exponent * base ** (exponent - 1.0)]),
        np.array([0.0, 0.0, 0.0, base**exponent * np.log(base)]),
    )


def whole_powers_of_any_sign(x, coefficients, cube):
    """`x` holds zero and negative numbers; the exponents include 0 and a whole float."""
    total = 0.0
    for i in range(x.size):
        for k in range(coefficients.size):
            total += coefficients[k] * x[i] ** k
        total += x[i] ** cube + (x[i] - 4.0) ** -2
    return total


def ties_between_scalars(x):
    """`x[0] == x[1] == x[2]` and `x[3] == 0`."""
    total = max(x[0], x[1]) + 2.0 * min(x[2], x[0]) + 4.0 * max(x[1], x[2], x[0])
    total += 8.0 * abs(x[3]) + 16.0 * max(0.0, x[3]) + 32.0 * max(x[3], 0.0)
    if x[0] >= x[2]:
        total += 64.0 * x[2]
    return total + 128.0 * max(x[4], x[4])


def _tied_scalars(rng):
    level = rng.uniform(0.5, 1.5)
    return (np.array([level, level, level, 0.0, rng.normal()]),)


def ties_in_arrays(x, y):
    total = np.max(x) + 2.0 * x.min()
    total += 4.0 * np.sum(np.maximum(x, y)) + 8.0 * np.sum(np.minimum(y, x))
    return total + 16.0 * np.sum(np.abs(x - y))


def _tied_arrays(rng):
    low, high = rng.uniform(-2.0, -1.0), rng.uniform(1.0, 2.0)
    return np.array([0.0, high, low, high, low]), np.array([0.0, high, 0.0, 0.0, low])


def _tied_arrays_gradient(x, y):
    sign = np.sign(x - y)
    extremes = np.array([0.0, 1.0, 2.0, 0.0, 0.0])
    return (
        extremes + 4.0 * (x >= y) + 8.0 * (x < y) + 16.0 * sign,
        4.0 * (x < y) + 8.0 * (x >= y) - 16.0 * sign,
    )


def saturated_exponentials(x):
    """`exp` overflows to infinity or underflows to zero where the result is flat."""
    total = 0.0
    for i in range(x.size):
        total += 1.0 / (1.0 + np.exp(-x[i])) + math.tanh(x[i])
    return total


CASES = [
    Case(products_with_zeros, _rows_with_zeros),
    Case(square_root_of_zero, lambda rng: (rng.normal(size=(4, 2)),)),
    Case(
        infinity_in_untaken_branch,
        lambda rng: (rng.normal(size=5), np.array([2.0, np.inf, 0.5, -np.inf, np.nan])),
    ),
    Case(where_with_nan_in_other_arm, _signs_and_gaps, expect=_where_gradient),
    Case(power_of_zero, _zero_bases, argnums=(0, 1), expect=_power_gradient),
    Case(
        whole_powers_of_any_sign,
        lambda rng: (
            rng.uniform(0.5, 1.5, 4) * np.array([-1.0, 0.0, 1.0, -1.0]),
            rng.normal(size=4),
            3.0,
        ),
        argnums=(0, 1),
    ),
    Case(
        ties_between_scalars,
        _tied_scalars,
        expect=lambda x: (np.array([1.0, 4.0, 66.0, 32.0, 128.0]),),
    ),
    Case(ties_in_arrays, _tied_arrays, argnums=(0, 1), expect=_tied_arrays_gradient),
    Case(
        saturated_exponentials,
        lambda rng: (rng.normal(size=5) + np.array([0.0, -800.0, 800.0, -400.0, 0.0]),),
    ),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_both_modes(case):
    case.assert_derivatives()
