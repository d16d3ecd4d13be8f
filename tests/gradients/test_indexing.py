"""Repeated, negative, computed and broadcast indices."""

import math

import numpy as np
import pytest
from references import Case


def scatter_last_write_wins(x, where):
    """Of several values sent to one slot only the last survives, in both spellings."""
    looped = np.ones(4)
    for i in range(x.size):
        looped[where[i]] = x[i] * x[i]
    fancy = np.ones(4)
    fancy[where] = np.sin(x)
    return np.sum(looped * looped) + np.sum(fancy * looped)


def fancy_update_with_duplicates(x, where):
    """`a[where] += x` adds once per slot, while the gather `a[where]` reads many times."""
    a = x[:4] * 2.0
    a[where] += x
    return np.sum(a[where] ** 2 * x)


def negative_indices_wrap(x, offsets):
    """`i - 1` and `i - 2` wrap round, and `offsets` names some slots in two ways."""
    total = 0.0
    for i in range(x.size):
        total += x[i - 1] * math.sin(x[i - 2]) * (i + 1)
    for k in offsets:
        total += x[k] ** 3
    return total + np.sum(x[-2:0:-3] ** 2) + np.sum(x[-100:2])


def broadcast_decided_at_run_time(a, b, c, s):
    """Nothing in the types says which axes have length one."""
    return np.sum(np.tanh(a * b + c) * s + b)


def index_computed_from_input(position, table):
    """`int` has no derivative, the remainder has; two positions share a cell."""
    total = 0.0
    for p in position:
        cell = int(p)
        part = p - cell
        value = (1.0 - part) * table[cell] + part * table[cell + 1]
        total += value * value + (p % 1.0) * math.floor(p)
    return total


def _duplicates(rng):
    return rng.normal(size=7), np.array([2, 0, 2, 3, 0, 2, -1])


CASES = [
    Case(scatter_last_write_wins, _duplicates),
    Case(fancy_update_with_duplicates, _duplicates),
    Case(negative_indices_wrap, lambda rng: (rng.normal(size=7), np.array([-1, 6, -7, 0, -3]))),
    Case(
        broadcast_decided_at_run_time,
        lambda rng: (rng.normal(size=(3, 1)), rng.normal(size=(1, 4)), rng.normal(size=1), 0.7),
        argnums=(0, 1, 2, 3),
    ),
    Case(
        index_computed_from_input,
        lambda rng: (np.array([0, 3, 3, 1]) + rng.uniform(0.1, 0.9, 4), rng.normal(size=6)),
        argnums=(0, 1),
    ),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_both_modes(case):
    case.assert_derivatives()
