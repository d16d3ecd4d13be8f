"""Compiles rows of the table of calls, and compares their derivatives with finite differences."""

import cmath
import math
import random
import re

import numpy as np
from numba import njit

from enzyme_numba import grad, jvp

_PARAMETERS = "x, y, m, s, t, z, c"
_DERIVED = {
    "w": "x.copy()",
    "n": "m.copy()",
    "q": "m @ m.T + np.eye(3)",
    "gaps": "np.where(k == 2, np.nan, x)",
}
_STEP = 1e-6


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


def _compiled(rows, extra_parameters, result):
    lines = [f"def f({_PARAMETERS}{extra_parameters}):", *_lines(rows), f"return {result}"]
    names = namespace()
    exec("\n    ".join(lines), names)
    return njit(names["f"])


def results_of(rows):
    return _compiled(rows, "", "".join(f"r{number}, " for number in range(len(rows))))


def _weighted_sum_of(rows, values):
    terms = (
        f"{'np.sum' * isinstance(value, np.ndarray)}(r{number} * weights[{number}]).real"
        for number, value in enumerate(values)
    )
    return _compiled(rows, ", weights", " + ".join(terms))


def _inner(a, b):
    return np.sum(np.conj(a) * b).real


def check(rows):
    """One function computes all the rows, since most of the time goes into compiling."""
    rng, args, results = np.random.default_rng(1), inputs(), results_of(rows)
    direction = tuple(_like(arg, rng.normal) for arg in args)
    ahead, behind, expected = (
        results(*(arg + step * along for arg, along in zip(args, direction)))
        for step in (_STEP, -_STEP, 0)
    )
    values, tangents = jvp(results, args, direction)
    gradient = grad(_weighted_sum_of(rows, expected), tuple(range(len(args))))
    for number, row in enumerate(rows):
        value, slope = values[number], (ahead[number] - behind[number]) / (2 * _STEP)
        np.testing.assert_allclose(value, expected[number], 1e-12, 1e-14, err_msg=row, strict=True)
        np.testing.assert_allclose(tangents[number], slope, 1e-6, 1e-7, err_msg=row)
        weights = tuple(
            np.conj(_like(other, rng.normal)) * (k == number) for k, other in enumerate(expected)
        )
        found = sum(map(_inner, gradient(*args, weights), direction))
        wanted = np.sum(weights[number] * slope).real
        np.testing.assert_allclose(found, wanted, 1e-6, 1e-6, err_msg=row)
