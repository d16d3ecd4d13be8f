"""Compiles rows of the table of calls, and checks their derivatives of the first two orders."""

import cmath
import math
import random
import re

import numpy as np
from numba import njit

from enzyme_numba import jvp, value_and_grad

_PARAMETERS = "x, y, m, s, t, z, c"
_DERIVED = {
    "w": "x.copy()",
    "n": "m.copy()",
    "q": "m @ m.T + np.eye(3)",
    "gaps": "np.where(k == 2, np.nan, x)",
}
_STEP, _ROUNDING = 1e-6, 1e-11


def _like(value, draw):
    """Random numbers of the same shape and kind."""
    real, imaginary = draw(size=np.shape(value)), draw(size=np.shape(value))
    return (real + 1j * imaginary if np.iscomplexobj(value) else real)[()]


def inputs():
    rng = np.random.default_rng(0)
    shapes = np.zeros(6), np.zeros(6), np.zeros((3, 4)), 0.0, 0.0, np.zeros(6, complex), 0j
    return tuple(_like(shape, lambda size: rng.uniform(0.1, 0.9, size)) for shape in shapes)


def namespace():
    indices = np.array([4, 0, 2, 2, 5, 1])
    return {"np": np, "math": math, "cmath": cmath, "random": random, "k": indices}


def _lines(rows):
    yield "np.random.seed(0); random.seed(0)"
    for number, row in enumerate(rows):
        yield from (f"{v} = {how}" for v, how in _DERIVED.items() if re.search(rf"\b{v}\b", row))
        *statements, result = row.split("; ")
        yield from statements
        yield f"r{number} = {result}"


def _compiled(parameters, lines, **names):
    names |= namespace()
    exec("\n    ".join([f"def f({parameters}):", *lines]), names)
    return njit(names["f"])


def results_of(rows):
    names = "".join(f"r{number}, " for number in range(len(rows)))
    return _compiled(_PARAMETERS, [*_lines(rows), f"return {names}"])


def _weighted_sum_of(results, values):
    """It returns the results too."""
    terms = (
        f"{'np.sum' * isinstance(value, np.ndarray)}(r[{number}] * weights[{number}]).real"
        for number, value in enumerate(values)
    )
    lines = [f"r = results({_PARAMETERS})", f"return {' + '.join(terms)}, r"]
    return _compiled(f"{_PARAMETERS}, weights", lines, results=results)


def _inner(a, b):
    return sum(np.sum(np.conj(x) * y).real for x, y in zip(a, b, strict=True))


def _slopes(f, args, direction):
    """Of each member of the result."""
    ahead, behind = (
        f(*(arg + step * along for arg, along in zip(args, direction))) for step in (_STEP, -_STEP)
    )
    return [(x - y) / (2 * _STEP) for x, y in zip(ahead, behind)]


def assert_two_orders(derivatives, args, name):
    """`derivatives(args, u)` gives a number, its gradient, and the tangents of both along `u`."""
    rng = np.random.default_rng(2)
    u, v = (tuple(_like(arg, rng.normal) for arg in args) for _ in "uv")
    (_, gradient, tangent, along_u), along_v = derivatives(args, u), derivatives(args, v)[3]

    def value_and_gradient(*point):
        value, gradient, *_ = derivatives(point, u)
        return value, *gradient

    def close(found, wanted, tolerance, what):
        message = f"{name}: {what}"
        np.testing.assert_allclose(found, wanted, tolerance, tolerance, False, message)

    slope, *curvatures = _slopes(value_and_gradient, args, u)
    close(_inner(gradient, u), slope, 1e-6, "the gradient")
    close(_inner(gradient, u), tangent, _ROUNDING, "the adjoint identity")
    close(_inner(v, along_u), _inner(u, along_v), _ROUNDING, "the symmetry of the Hessian")
    for found, wanted in zip(along_u, curvatures, strict=True):
        close(found, wanted, 1e-6, "the Hessian")


def check(rows):
    """One derivative gives all that is checked for all the rows, since compiling takes the time."""
    rng, args, results = np.random.default_rng(1), inputs(), results_of(rows)
    direction, expected = tuple(_like(arg, rng.normal) for arg in args), results(*args)
    slopes = _slopes(results, args, direction)
    first = value_and_grad(_weighted_sum_of(results, expected), range(len(args)), has_aux=True)
    for number, row in enumerate(rows):
        weights = tuple(
            _like(other, rng.normal) * (k == number) for k, other in enumerate(expected)
        )

        def run(point, u):
            return jvp(first, (*point, weights), (*u, None))

        def derivatives(point, u):
            ((total, _), gradient), ((_, tangents), product) = run(point, u)
            return total, gradient, np.sum(weights[number] * tangents[number]).real, product

        value, tangent = (found[0][1][number] for found in run(args, direction))
        np.testing.assert_allclose(value, expected[number], 1e-12, 1e-14, err_msg=row, strict=True)
        np.testing.assert_allclose(tangent, slopes[number], 1e-6, 1e-7, err_msg=row)
        assert_two_orders(derivatives, args, row)
