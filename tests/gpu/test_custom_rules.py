"""Users' rules on the functions that kernels call."""

import math

import numpy as np
import pytest
from numba import cuda

from enzyme_numba import (
    Duplicated,
    Forward,
    Reverse,
    UnsupportedError,
    autodiff,
    custom_jvp,
    custom_vjp,
)


@custom_jvp
@cuda.jit(device=True)
def rounded(x):
    return math.floor(x) / 1.0


rounded.defjvp(lambda p, t: (rounded(p[0]), math.cos(p[0]) * t[0]))
reversed_gradient = custom_vjp(lambda x: x)
reversed_gradient.defvjp(lambda x: (x, x), lambda x, g: (-g * x,))


@pytest.mark.parametrize("mode", [Reverse, Forward])
def test_a_kernel_follows_the_rules_of_functions_of_numbers(mode):
    @cuda.jit
    def kernel(x, y):
        i = cuda.grid(1)
        y[i] = rounded(x[i]) + reversed_gradient(x[i])

    x, y, dx, dy = np.array([0.5, 1.5]), np.zeros(2), np.zeros(2), np.zeros(2)
    seed, found = (dy, dx) if mode is Reverse else (dx, dy)
    seed[:] = 1
    autodiff(mode, kernel)[1, 2](Duplicated(x, dx), Duplicated(y, dy))
    np.testing.assert_allclose([y, found], [np.floor(x) + x, np.cos(x) - x])


def test_a_rule_on_arrays_is_refused():
    first = custom_jvp(lambda x: x[0])
    first.defjvps(lambda dx, y, x: 2 * dx[0])

    @cuda.jit
    def kernel(x):
        x[1] = first(x)

    with pytest.raises(UnsupportedError, match="cannot run the call to"):
        autodiff(Reverse, kernel)[1, 1](Duplicated(np.ones(2), np.ones(2)))
