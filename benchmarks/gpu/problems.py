"""The inputs of the six problems. Each contender computes a result and its pullback."""

from typing import NamedTuple

import numpy as np

SOFTENING = 0.01


class Problem(NamedTuple):
    inputs: tuple[np.ndarray, ...]  # A gradient is wanted for each.
    cotangent: np.ndarray
    steps: int = 1


def make(name, toy):
    rng = np.random.default_rng(0)

    def normal(*shape):
        return rng.standard_normal(shape, np.float32)

    def uniform(low, high, *shape):
        return np.float32(low) + np.float32(high - low) * rng.random(shape, np.float32)

    match name:
        case "elementwise":
            n = 300 if toy else 2**26
            return Problem((normal(n), normal(n)), normal(n))
        case "stencil":
            n, steps = (10, 3) if toy else (4096, 48)
            return Problem((normal(n, n), uniform(0.1, 0.4, n, n)), normal(n, n), steps)
        case "nbody":
            n = 40 if toy else 2**15
            return Problem((normal(n, 3), uniform(0.5, 2, n)), normal(n, 3))
        case "matmul":
            n = 18 if toy else 2048
            return Problem((normal(n, n), normal(n, n)), normal(n, n))
        case "lookup":
            n, entries = (300, 16) if toy else (2**25, 4096)
            return Problem((uniform(0, entries - 1.01, n), normal(entries)), normal(n))
        case "scatter":
            n, cells = (300, 8) if toy else (2**24, 1024)
            return Problem((uniform(0, cells - 1.01, n, 2), normal(n)), normal(cells, cells))


NAMES = ["elementwise", "stencil", "nbody", "matmul", "lookup", "scatter"]
