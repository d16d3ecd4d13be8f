"""Two names for the same memory."""

import math

import numba
import numpy as np
import pytest
from references import Case


def overlapping_slice_copy(x):
    """Each assignment acts as if its source had been copied first."""
    a = x * x
    a[1:] = a[:-1]
    a *= x
    a[:-2] = a[2:]
    a[:] = a[::-1]
    return np.sum(np.sin(a) * x)


def writes_through_views(x):
    flat = np.cos(x)
    grid = flat.reshape(3, 4)
    column = grid.T[1]
    backwards = flat[::-1]
    for i in range(3):
        column[i] *= backwards[i] + grid[i, 0]
        backwards[2 * i] = column[i] * x[i]
    return np.sum(flat * x) + grid[2, 1] ** 2


def array_chosen_by_branch(x, table, pick):
    """`source` is sometimes the differentiated array and sometimes a constant one."""
    total = 0.0
    for i in range(pick.size):
        source = x if pick[i] else table
        total += source[i] * math.sin(source[i + 1] + x[0])
    return total + np.sum(table * table)


@numba.njit
def _blend(out, left, right):
    for i in range(out.size):
        out[i] = 0.5 * left[i] * right[out.size - 1 - i] + 0.2
        out[i] += 0.3 * left[i]


def helper_given_one_array_twice(x):
    a = x.copy()
    b = np.empty_like(x)
    _blend(b, a, a)
    _blend(a, a, b)
    _blend(b, b, b)
    return np.sum(a * b)


CASES = [
    Case(overlapping_slice_copy, lambda rng: (rng.uniform(0.4, 1.3, 7),)),
    Case(writes_through_views, lambda rng: (rng.normal(size=12),)),
    Case(
        array_chosen_by_branch,
        lambda rng: (
            rng.normal(size=6),
            rng.normal(size=6),
            np.array([False, True, True, False, True]),
        ),
    ),
    Case(helper_given_one_array_twice, lambda rng: (rng.uniform(0.5, 1.5, 5),)),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_both_modes(case):
    case.assert_derivatives()
