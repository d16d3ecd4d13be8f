"""What is promised besides the numbers of a smooth derivative."""

import math

import numba
import numpy as np
import pytest
from rewriting import numbers

from enzyme_numba import grad, jvp, stop_gradient, value_and_grad


def masked_root(x):
    return np.sum((x > 0.0) * np.sqrt(x))


@pytest.mark.parametrize(("strong_zero", "at_zero"), [(True, 0.0), (False, math.nan)])
def test_a_zero_cotangent_beats_an_infinite_slope_only_with_strong_zero(strong_zero, at_zero):
    gradient = grad(masked_root, strong_zero=strong_zero)(np.array([4.0, 0.0]))
    np.testing.assert_array_equal(gradient, [0.25, at_zero])


@pytest.mark.parametrize(("strong_zero", "slope"), [(True, 0.25), (False, math.nan)])
def test_a_zero_tangent_beats_an_infinite_slope_only_with_strong_zero(strong_zero, slope):
    def f(x):
        return np.sum(np.sqrt(x))

    _, found = jvp(f, [np.array([4.0, 0.0])], [np.array([1.0, 0.0])], strong_zero=strong_zero)
    np.testing.assert_equal(found, slope)


def test_code_that_does_not_run_makes_no_nan_even_without_strong_zero():
    def in_a_branch(x, cap):
        return x * cap if cap < math.inf else x

    def in_a_loop(s, x):
        total = s
        for i in range(x.size):
            if x[i] < s:
                total += math.sqrt(s) * x[i]
        return total

    assert grad(in_a_branch, strong_zero=False)(1.0, math.inf) == 1.0
    assert [grad(in_a_loop, strong_zero=False)(-1.0, np.ones(n)) for n in (0, 3)] == [1.0, 1.0]


def test_strong_zero_keeps_the_curvature_at_a_minimum():
    slope = grad(lambda x: (3.0 * (x - 1.0)) ** 2)
    assert jvp(slope, [1.0], [1.0]) == (0.0, 18.0)
    assert grad(slope)(1.0) == 18.0


def test_an_infinite_slope_that_matters_is_reported():
    assert grad(lambda x: math.sqrt(x))(0.0) == math.inf


def test_a_kahan_sum_keeps_its_compensation():
    def kahan(x):
        total = lost = 0.0
        for i in range(x.size):
            term = x[i] - lost
            new = total + term
            lost = (new - total) - term
            total = new
        return total

    x = np.array([1.0] + [1e-17] * 1000)
    value, gradient = value_and_grad(kahan)(x)
    assert value == jvp(kahan, [x], [x])[0] == kahan(x) > 1.0
    np.testing.assert_array_equal(gradient, np.ones_like(x))


def test_the_users_signed_zeros_survive():
    def f(x):
        return math.copysign(1.0, x + 0.0) + 2.0 * math.copysign(1.0, 0.0 - x) + 4.0 * x

    assert [value_and_grad(f)(x) for x in (0.0, -0.0)] == [(3.0, 4.0)] * 2


def test_printing_happens_once_and_in_order(capsys):
    def f(x):
        total = 0.0
        for i in range(x.size):
            total += x[i] * x[i]
            print(i, x[i] * 2.0)
        print("done")
        return total

    np.testing.assert_array_equal(grad(f)(np.array([1.0, 3.0])), [2.0, 6.0])
    assert capsys.readouterr().out == "0 2.0\n1 6.0\ndone\n"


def test_random_numbers_are_drawn_once():
    @numba.njit
    def f(x):
        total = 0.0
        for i in range(x.size):
            total += x[i] * np.random.random()
        return total

    seed, draw = numba.njit(lambda: np.random.seed(3)), numba.njit(lambda n: np.random.random(n))
    seed()
    draws = draw(6)
    seed()
    np.testing.assert_array_equal(grad(f)(numbers(5)), draws[:5])
    assert draw(1) == draws[5]


def test_writes_that_do_not_affect_the_result_still_happen_once():
    def f(x, calls, residuals):
        calls[0] += 1
        residuals[:] = x - 1.0
        return np.sum(x * x)

    x, calls, residuals = numbers(5), np.zeros(1, int), np.zeros(5)
    np.testing.assert_array_equal(grad(f)(x, calls, residuals), 2 * x)
    assert calls == 1
    np.testing.assert_array_equal(residuals, x - 1)


def test_jvp_leaves_its_tangents_intact():
    def f(x):
        x *= x
        return x

    x, v = np.array([2.0, 3.0]), np.array([1.0, 10.0])
    np.testing.assert_array_equal(jvp(f, [x], [v]), [[4.0, 9.0], [4.0, 60.0]])
    np.testing.assert_array_equal([x, v], [[4.0, 9.0], [1.0, 10.0]])


def test_one_array_for_two_arguments_that_are_only_read_gives_partial_derivatives():
    x = numbers(6)
    found = grad(lambda x, y: np.sum(x * np.sin(y)), (0, 1))(x, x)
    np.testing.assert_allclose(found, [np.sin(x), x * np.cos(x)])


def test_an_overlapping_update_means_what_it_does_in_numba():
    def f(x):
        a = x.copy()
        a[1:] += a[:-1]
        return a[-1]

    value, gradient = value_and_grad(f)(np.arange(4.0))
    assert value == numba.njit(f)(np.arange(4.0))
    np.testing.assert_array_equal(gradient, np.ones(4))


def test_stop_gradient_keeps_the_value_and_drops_the_slope():
    def f(x):
        return np.sum(x * stop_gradient(x)) + stop_gradient(x[0])

    value, gradient = value_and_grad(f)(np.array([2.0, 3.0]))
    assert (value, gradient.tolist()) == (15.0, [2.0, 3.0])


def test_division_by_zero_follows_the_error_model():
    def f(x, y):
        return x / y

    with pytest.raises(ZeroDivisionError):
        grad(f)(1.0, 0.0)
    assert grad(numba.njit(f, error_model="numpy"))(1.0, 0.0) == math.inf
