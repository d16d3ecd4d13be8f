"""Compares the compiled derivatives of a generated program with the oracle."""

import math
import warnings
from contextlib import suppress
from random import Random
from typing import NamedTuple
from unittest.mock import patch

import numba
import numpy as np

from enzyme_numba import grad, jvp, value_and_grad
from enzyme_numba.passes import threads

from .duals import Inconclusive
from .oracle import ERRORS, Expected, by_position, expected
from .programs import PARAMETERS

# Pairs of `n` and `p`: around each vector width and its unrolled multiples.
SIZES = [(0, 2), (3, 0), (1, 1), (2, 3), (4, 5), (5, 4), (7, 9), (8, 8), (9, 17), (15, 2)]
SIZES += [(16, 7), (17, 16), (3, 33), (32, 1), (41, 3), (73, 2), (20, 6), (133, 2)]
_FLOAT_ARGUMENTS = range(5)


class Mismatch(AssertionError):
    pass


def modes_for(seed):
    second_order = {0: ["forward_over_reverse"], 3: ["reverse_over_reverse"]}
    return ["reverse", "forward", *second_order.get(seed % 6, [])]


class _Trial(NamedTuple):
    """Inputs and two directions, with what the program makes of them."""

    source: str
    seed: int
    size: tuple[int, int]
    u: dict
    v: dict
    outcome: Expected | None


def _arguments(seed, size):
    (n, p), rng = size, np.random.default_rng([seed, *size])
    x, y, w = rng.uniform(-1.0, 1.0, (3, n))
    m = rng.uniform(-1.0, 1.0, (n, p))
    y = np.repeat(y, 2)[::-2] if seed % 5 == 1 else y
    m = np.asfortranarray(m) if seed % 5 == 2 else m
    where = rng.integers(-n, max(n, 1), n).astype(np.int32 if seed % 4 == 0 else np.int64)
    return [x, y, m, rng.uniform(-1.0, 1.0), w.astype(np.float32), where, int(rng.integers(5))]


def _random_like(arg, rng):
    return rng.uniform(-1.0, 1.0, np.shape(arg)).astype(np.result_type(arg))[()]


def _trials(source, seed, argnums):
    rng, is_unusual = np.random.default_rng(seed), seed % 5 in (1, 2)
    # Tiny arrays are always contiguous, which would make each derivative compile twice.
    for size in (size for size in SIZES if min(size) > 1 or not is_unusual):
        args = _arguments(seed, size)
        u, v = ({k: _random_like(args[k], rng) for k in argnums} for _ in "uv")
        with suppress(Inconclusive):
            yield _Trial(source, seed, size, u, v, expected(source, args, u, v))


def _along(direction, gradients):
    return sum(np.sum(np.float64(x) * y) for x, y in zip(direction.values(), gradients))


class _Modes:
    """Each method gives the numbers that it finds, under their names in a dual."""

    def __init__(self, source, argnums, **options):
        namespace = {"np": np, "math": math, "njit": numba.njit}
        exec(source, namespace)
        self.f, self.argnums, self.options = numba.njit(namespace["f"]), argnums, options
        terms = " + ".join(f"np.sum(g[{k}] * u[{k}])" for k in range(len(argnums)))
        namespace["gradient"] = grad(self.f, argnums)
        exec(f"def slope({PARAMETERS}, u): g = gradient({PARAMETERS}); return {terms}", namespace)
        self.slope = namespace["slope"]

    def reverse(self, args, u, v):
        value, gradients = value_and_grad(self.f, self.argnums, **self.options)(*args)
        return {"value": value, "du": _along(u, gradients), "dv": _along(v, gradients)}

    def forward(self, args, u, v):
        value, slope = jvp(self.f, args, [*map(u.get, range(len(args)))], **self.options)
        return {"value": value, "du": slope}

    def forward_over_reverse(self, args, u, v):
        gradients, products = jvp(grad(self.f, self.argnums), args, [*map(v.get, range(len(args)))])
        return {"du": _along(u, gradients), "duv": _along(u, products)}

    def reverse_over_reverse(self, args, u, v):
        slope, products = value_and_grad(self.slope, self.argnums)(*args, tuple(u.values()))
        return {"du": slope, "duv": _along(v, products)}


def check(source, seed, modes):
    """Raises `Mismatch`, or returns the number of calls whose results were compared."""
    random = Random(seed)
    argnums = tuple(k for k in _FLOAT_ARGUMENTS if random.random() < 0.7) or (0,)
    trials = list(_trials(source, seed, argnums))
    compiled = _Modes(source, argnums, parallel=seed % 7 == 4)
    precision = 2e-6 if "w[" in source else 1e-10
    with (
        warnings.catch_warnings(action="ignore", category=numba.NumbaPerformanceWarning),
        # Otherwise these small loops would never get threads.
        patch.multiple(threads, LEAST_WORK=0, _WORK_PER_PRIVATE_ELEMENT=0),
    ):
        for mode in modes:
            for trial in trials:
                _compare(getattr(compiled, mode), trial, precision)
    return len(modes) * sum(trial.outcome is not None for trial in trials)


def _compare(mode, trial, precision):
    args, outcome = _arguments(trial.seed, trial.size), trial.outcome
    context = f"{mode.__name__}, (n, p) = {trial.size}, argnums {tuple(trial.u)}"
    try:
        found = mode(args, trial.u, trial.v)
    except ERRORS:
        if outcome is None:
            return
        raise
    if outcome is None:
        raise Mismatch(f"no exception: {context}")
    tolerance = precision * outcome.scale
    for name, x in (found | by_position(args)).items():
        y = outcome.numbers[name]
        if not np.allclose(x, y, rtol=0, atol=tolerance) and _is_stable(trial, name, tolerance):
            raise Mismatch(f"wrong {name}: {context}: {x} should be {y}")


def _is_stable(trial, name, tolerance):
    """Whether the oracle agrees with itself when it rounds differently, as chaos would not."""
    with suppress(Inconclusive):
        args = _arguments(trial.seed, trial.size)
        noisy = expected(trial.source, args, trial.u, trial.v, noise=1e-15)
        return np.allclose(noisy.numbers[name], trial.outcome.numbers[name], 0, tolerance)
    return False
