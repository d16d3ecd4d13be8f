import math

import numpy as np
import pytest
from references import differences
from rewriting import numbers

from enzyme_numba import grad, jvp


def recurrence(x):
    state = 0.5
    for i in range(x.size):
        state = math.sin(state * x[i]) + x[i - 1]
    return state


def in_place(x):
    a = x * x
    for i in range(1, a.size):
        if a[i] < 0.5:
            a[i] *= a[i - 1] + x[i]
    return np.sum(np.tanh(a))


def unknown_length(x):
    total = 0.0
    for i in range(x.size):
        state = 0.1
        while state < 2.0:
            state += 0.1 + state * x[i] * x[0] * x[i] * x[0]
        total += state
    return total


def products(x):
    a = x.reshape(2, 3)
    return np.sum(np.sin(a @ a.T)) + np.max(x * x)


@pytest.mark.parametrize("f", [recurrence, in_place, unknown_length, products])
def test_hessian_vector_products_in_every_order_of_the_modes(f):
    x, v, slope = numbers(6), numbers(6, seed=1), grad(f)
    expected = differences(lambda x: slope(x) @ v, (x,), 0)
    np.testing.assert_allclose(jvp(slope, [x], [v])[1], expected, rtol=1e-6, atol=1e-8)
    twice_reversed = grad(lambda x, v: np.sum(slope(x) * v))
    np.testing.assert_allclose(twice_reversed(x, v), expected, rtol=1e-6, atol=1e-8)
