"""Memory that is written again after its old contents were used."""

import math

import numpy as np
import pytest
from references import Case


def argument_scaled_in_place(x, y):
    """Both arguments are changed; the gradient refers to their values on entry."""
    for i in range(x.size):
        x[i] *= y[i]
        y[i] /= 1.0 + x[i] * x[i]
        x[i] *= x[i]
    return np.sum(x * y)


def store_hides_earlier_store(x, y):
    """Odd slots lose their first value, after one of them has been read."""
    slots = x * x
    seen = slots[1]
    for i in range(1, slots.size, 2):
        slots[i] = 3.0 * y[i]
    slots[0] = 2.0
    return np.sum(slots * slots) + seen * slots[1]


def workspace_argument(x, work):
    """`work` is not differentiated, yet everything that depends on `x` passes through it."""
    total = 0.0
    for sweep in range(3):
        for i in range(x.size):
            work[i] = math.sin(work[i] + x[i] * (sweep + 1))
        for i in range(x.size):
            total += work[i] * work[x.size - 1 - i]
    return total


def empty_scratch_reused(a):
    """Each row fills a shorter prefix of the scratch array; the tail is never written."""
    rows, columns = a.shape
    scratch = np.empty(columns + 3)
    total = 0.0
    for i in range(rows):
        used = columns - i
        for j in range(used):
            scratch[j] = math.exp(0.5 * a[i, j])
        for j in range(1, used):
            scratch[j] *= scratch[j - 1]
        total += math.log(1.0 + scratch[used - 1]) * scratch[0]
    return total


def constants_overwritten_after_use(x, weights, where):
    """The weights and the indices change after each use, although neither depends on `x`."""
    total = 0.0
    for _ in range(3):
        for i in range(where.size):
            total += weights[i] * x[where[i]] ** 2
            weights[i] = 0.5 * weights[i] + 1.0
            where[i] = (3 * where[i] + 1) % x.size
    weights[:] = 0.0
    where[:] = 0
    return total


def swapped_buffers(start, steps):
    """The ends of each buffer are never rewritten, and the step count is odd."""
    u = start.copy()
    v = 0.5 * start
    for _ in range(steps):
        for i in range(1, u.size - 1):
            v[i] = u[i] + 0.2 * u[i] * (u[i - 1] - 2.0 * u[i] + u[i + 1])
        u, v = v, u
    return np.sum(u * u) + v[2]


def rebinding_versus_updating(x):
    """`+=` changes the array that `kept` names too; `= ... +` makes a new one."""
    state = np.sin(x)
    total = 0.0
    for step in range(4):
        kept = state
        if step % 2 == 0:
            state += 0.3 * x * state
        else:
            state = state + 0.3 * x * state
        total += np.sum(kept * state)
    return total


def recurrences_in_a_grid(x, rates):
    """Either loop over the grid could be replayed, and `rates` is gone by the time that it is."""
    grid = np.zeros((3, x.size))
    for _ in range(2):
        for i in range(3):
            for j in range(x.size):
                state = x[j] + i
                for rate in rates:
                    state = math.sin(state * rate)
                grid[i, j] += state
        rates[:] = grid[1] + 1
    return np.sum(grid * grid)


def _two(rng):
    return rng.uniform(0.5, 1.5, 6), rng.uniform(0.5, 1.5, 6)


CASES = [
    Case(argument_scaled_in_place, _two, argnums=(0, 1)),
    Case(store_hides_earlier_store, _two, argnums=(0, 1)),
    Case(workspace_argument, _two),
    Case(recurrences_in_a_grid, _two, argnums=(0, 1)),
    Case(empty_scratch_reused, lambda rng: (rng.normal(size=(4, 5)),)),
    Case(
        constants_overwritten_after_use,
        lambda rng: (rng.normal(size=7), rng.normal(size=4), np.array([0, 5, 2, 5])),
    ),
    Case(swapped_buffers, lambda rng: (rng.uniform(0.5, 1.5, 8), 5)),
    Case(rebinding_versus_updating, lambda rng: (rng.uniform(-1.0, 1.0, 5),)),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_both_modes(case):
    case.assert_derivatives()
