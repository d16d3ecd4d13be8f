"""Roots and fixed points, against closed forms."""

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose

from enzyme_numba import grad, implicit, jacrev, jvp


@implicit(residual=lambda x, a: x**3 - a)
def cube_root(a, steps=60):
    low, high = 0.0, 10.0
    for _ in range(steps):
        middle = (low + high) / 2
        low, high = (middle, high) if middle**3 < a else (low, middle)
    return low


def test_a_bisection_has_derivatives_of_any_order():
    assert_allclose(jvp(cube_root, (8.0,), (1.0,)), (2, 1 / 12))
    assert_allclose(grad(grad(grad(cube_root)))(8.0), 10 / 27 * 8 ** (-8 / 3))


def test_what_is_no_root_has_no_derivative():
    with pytest.raises(ValueError, match="`cube_root` did not return a root"):
        grad(cube_root)(8.0, 2)


def step(x, guess, a, b):
    y = b.copy()
    for i in range(len(x)):
        y[i] += a * x[i - 1]
    return y


def test_a_fixed_point_of_an_array_does_not_depend_on_the_guess():
    def iterate(guess, a, b):
        x = guess.copy()
        for _ in range(100):
            x = jitted_step(x, guess, a, b)
        return x

    jitted_step = njit(step)
    solve, b, shift = implicit(iterate, fixed_point=step), np.arange(3.0), np.roll(np.eye(3), 1, 0)
    inverse = np.linalg.inv(np.eye(3) - 0.5 * shift)
    by_guess, by_a, by_b = jacrev(solve, (0, 1, 2))(np.ones(3), 0.5, b)
    assert not by_guess.any()
    assert_allclose(by_a, inverse @ shift @ inverse @ b)
    assert_allclose(by_b, inverse)
    second = jvp(grad(lambda a, b: solve(b, a, b)[0]), (0.5, b), (1.0, None))[1]
    assert_allclose(second, 2 * (inverse @ shift @ by_a)[0])


def test_a_large_system_needs_no_matrix():
    @implicit(fixed_point=step, method="gmres", tol=None)
    def solve(x, a, b):
        return x

    b = np.zeros(100_000)
    slope = grad(lambda x, a, b: solve(x, a, b)[20], 2)
    assert_allclose(slope(b, 0.5, b)[:22], [*0.5 ** np.arange(20, -1, -1), 0], atol=1e-10)
    with pytest.raises(RuntimeError, match="did not converge"):
        slope(b[:500], 1.0, b[:500])


def test_a_complex_root_whose_equation_leaves_out_the_guess():
    @implicit(residual=lambda z, c: z * z - c)
    def root(z, c):
        for _ in range(30):
            z = (z + c / z) / 2
        return z

    value, tangent = jvp(root, (1 + 1j, 3 + 4j), (1j, 1j))
    assert_allclose((value, tangent), (2 + 1j, 1j / (4 + 2j)))
