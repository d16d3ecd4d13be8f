"""Loops that resemble ones which may be reordered, merged or simplified, but are not."""

import math

import numpy as np
import pytest
from references import Case


def looks_interchangeable(x):
    """The inner loop strides badly, but swapping the loops would read `a[i + 1, j - 1]` early."""
    a = x.copy()
    for j in range(1, a.shape[1]):
        for i in range(a.shape[0] - 1):
            a[i, j] = 0.5 * a[i, j] + math.sin(a[i + 1, j - 1])
    return np.sum(a * x)


def looks_fusable(x):
    """Loops of equal extent: the second reads ahead, the third needs a finished sum."""
    n = x.size - 1
    a = x.copy()
    b = np.zeros(n)
    for i in range(n):
        a[i] = math.exp(0.5 * x[i])
    norm = 0.0
    for i in range(n):
        b[i] = a[i] * a[i + 1]
        norm += b[i] * b[i]
    total = 0.0
    for i in range(n):
        total += math.sin(b[i] / norm) * (i + 1)
    return total


def looks_vectorisable(x, lag):
    """Whether iterations depend on each other, and how closely, is set by `lag`."""
    a = x.copy()
    for i in range(a.size - lag):
        a[i + lag] = 0.6 * a[i + lag] + 0.5 * math.sin(a[i]) * x[i]
    return np.sum(a * a)


def looks_linear(start, steps):
    """A diffusion stencil whose coefficient is a cell of the field that it updates."""
    u = start.copy()
    coefficient = u[3:4]
    for _ in range(steps):
        for i in range(1, u.size - 1):
            u[i] += 0.2 * coefficient[0] * (u[i - 1] - 2.0 * u[i] + u[i + 1])
    return u[2] + 2.0 * u[4]


def looks_like_plain_stencil(x, taps):
    """Clamping and halving send several reads to one cell, so the index map has no inverse."""
    n = x.size
    out = np.zeros(n)
    for i in range(n):
        for k in range(taps.size):
            out[i] += taps[k] * x[min(max(i + k - 2, 0), n - 1)]
        out[i] *= x[i // 2]
    return np.sum(np.sin(out))


def looks_recomputable(x, pivot):
    """`a[pivot]` looks invariant and `factor` cheap to redo, but the loop overwrites `a`."""
    a = x.copy()
    total = 0.0
    for i in range(a.size):
        factor = a[i] * a[pivot]
        a[i] = math.cos(factor)
        total += factor * factor + a[pivot]
    return total


CASES = [
    Case(looks_interchangeable, lambda rng: (rng.normal(size=(5, 6)),)),
    Case(looks_fusable, lambda rng: (rng.normal(size=9),)),
    Case(looks_vectorisable, lambda rng: (rng.normal(size=41), 3)),
    Case(looks_linear, lambda rng: (rng.uniform(0.5, 1.5, 7), 4)),
    Case(
        looks_like_plain_stencil,
        lambda rng: (rng.normal(size=9), rng.uniform(-0.5, 0.5, 5)),
        argnums=(0, 1),
    ),
    Case(looks_recomputable, lambda rng: (rng.uniform(0.4, 1.2, 7), 3)),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_both_modes(case):
    case.assert_derivatives()
