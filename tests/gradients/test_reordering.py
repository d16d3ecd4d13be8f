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


def looks_like_outer_products(a, b):
    """`weight` looks like an element that can be read again, but it has been overwritten."""
    out = np.zeros((a.shape[1], b.size))
    weight, b[0], state = b[0], 5.0, 0.5
    for step in range(a.shape[0]):
        state = math.sin(state + a[step, 0])
        for i in range(a.shape[1]):
            left = state * state * a[step, i]
            for j in range(b.size):
                out[i, j] += left * weight
    return np.sum(out * out)


def looks_like_a_wavefront(costs):
    """Besides its neighbours, a cell depends on the last one in a row of the same parity."""
    table, odd, even = costs.copy(), np.zeros(1), np.zeros(1)
    rows, columns = table.shape
    for i in range(1, rows):
        last = odd if i % 2 else even
        for j in range(1, columns):
            neighbours = math.exp(-table[i - 1, j]) + math.exp(-table[i, j - 1])
            table[i, j] = math.log(neighbours) + last[0]
            last[0] = math.sin(table[i, j])
    return np.sum(table)


CASES = [
    Case(looks_like_outer_products, lambda rng: (rng.normal(size=(3, 4)), rng.normal(size=5))),
    Case(looks_like_a_wavefront, lambda rng: (rng.uniform(size=(6, 7)),)),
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
