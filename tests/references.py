"""Checks both modes against the function as plain Python, and against its finite differences."""

import copy
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from enzyme_numba import jvp, value_and_grad


def differences(f, args, k):
    """Fourth-order central differences with respect to argument `k`."""

    def shifted(index, step):
        moved = list(copy.deepcopy(args))
        if isinstance(moved[k], np.ndarray):
            moved[k][index] += step
        else:
            moved[k] += step
        return f(*moved)

    gradient, h = np.zeros(np.shape(args[k])), 1e-5
    for index in np.ndindex(gradient.shape):
        near, far = (shifted(index, step) - shifted(index, -step) for step in (h, 2 * h))
        gradient[index] = (8 * near - far) / (12 * h)
    return gradient


def assert_derivatives(f, args, argnums=(0,), expected=None, modes=("reverse", "forward")):
    """The value, the derivatives, and what is left in the arguments.

    `expected` replaces the finite differences where they do not apply.
    """
    plain, written = getattr(f, "py_func", f), copy.deepcopy(args)
    with np.errstate(all="ignore"):
        value = plain(*written)
        expected = expected or [differences(plain, args, k) for k in argnums]
    for mode in modes:
        given = copy.deepcopy(args)
        if mode == "reverse":
            found, derivatives = value_and_grad(f, argnums)(*given)
            wanted = expected
        else:
            rng = np.random.default_rng(0)
            seeds = {k: rng.normal(size=np.shape(args[k]))[()] for k in argnums}
            found, *derivatives = jvp(f, given, [seeds.get(k) for k in range(len(args))])
            wanted = [sum(np.sum(seeds[k] * gradient) for k, gradient in zip(argnums, expected))]
        for x, y in zip((found, *given), (value, *written), strict=True):
            np.testing.assert_allclose(x, y, rtol=1e-10, atol=1e-12, err_msg=mode)
        for x, y in zip(derivatives, wanted, strict=True):
            assert np.shape(x) == np.shape(y)
            np.testing.assert_allclose(x, y, rtol=1e-6, atol=1e-7, err_msg=mode)


class Case(NamedTuple):
    """A program, a maker of its arguments, and perhaps a function that gives its gradients."""

    function: Callable
    arguments: Callable
    argnums: tuple = (0,)
    expect: Callable | None = None

    def __str__(self):
        return self.function.__name__

    def assert_derivatives(self):
        args = self.arguments(np.random.default_rng(0))
        assert_derivatives(self.function, args, self.argnums, self.expect and self.expect(*args))
