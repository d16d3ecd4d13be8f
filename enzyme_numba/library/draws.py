"""Random draws whose parameters are active, as functions of a draw that has none.

Numba already writes most distributions that way, and those are lifted as they are.
"""

from __future__ import annotations

import random
from typing import Any

import numpy as np

from ..frontend.models import refuse, rewrite

_BY_REJECTION = "beta chisquare f noncentral_chisquare standard_gamma standard_t wald"

refuse(
    "it draws by trial and error, so the derivative of a draw says little about its distribution",
    *(getattr(np.random, name) for name in f"{_BY_REJECTION} dirichlet gamma vonmises".split()),
    *(f".{name}" for name in f"{_BY_REJECTION} gamma noncentral_f".split()),
    random.betavariate,
    random.gammavariate,
    random.vonmisesvariate,
)


@rewrite(np.random.normal)
def _normal(loc: float = 0.0, scale: float = 1.0) -> float:
    return loc + scale * np.random.standard_normal()


@rewrite(np.random.uniform)
def _uniform(low: float = 0.0, high: float = 1.0) -> float:
    return low + (np.float64(high) - low) * np.random.random()


@rewrite(np.random.gamma)
def _gamma(shape: float, scale: float) -> float:
    if scale <= 0:
        raise ValueError("the scale of a gamma distribution must be positive")
    return scale * np.random.standard_gamma(shape)


@rewrite(np.random.gamma)
def _many_gammas(shape: float, scale: float, size: Any) -> Any:
    out = np.empty(size)
    for k in range(out.size):
        out.flat[k] = np.random.gamma(shape, scale)
    return out


@rewrite(".gamma")
def _generator_gamma(generator: Any, shape: float, scale: float = 1.0, size: Any = None) -> Any:
    return scale * generator.standard_gamma(shape, size)


@rewrite(random.gauss, random.normalvariate)
def _gauss(mu: float, sigma: float) -> float:
    return mu + sigma * random.gauss(0.0, 1.0)


@rewrite(random.uniform)
def _between(a: float, b: float) -> float:
    return a + (np.float64(b) - a) * random.random()
