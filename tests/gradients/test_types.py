"""Mixed number types and unusual array layouts."""

import numpy as np
import pytest
from references import Case


def integer_and_float_in_one_variable(x):
    """`level` holds integers and floats in turn; a store into `counts` truncates."""
    counts = np.zeros(x.size, np.int64)
    level = 1
    total = 0
    for i in range(x.size):
        total += level * x[i]
        level = i if i % 3 == 2 else level * x[i] / 4
        counts[i] = x[i]
        total += counts[i] * x[i] + (x[i] > 2.0) * level
    return total


def empty_inputs(nothing, no_columns, s):
    total = s * s + np.sum(nothing * s) + s * np.prod(nothing)
    for i in range(no_columns.shape[0]):
        row = s
        for j in range(no_columns.shape[1]):
            row *= no_columns[i, j] / nothing.size
        total += row * s
    return total


CASES = [
    Case(
        integer_and_float_in_one_variable,
        lambda rng: (np.array([1, 2, 0, 3, 1, 2, 3]) + rng.uniform(0.1, 0.9, 7),),
    ),
    Case(
        empty_inputs,
        lambda rng: (np.empty(0), np.empty((3, 0)), rng.uniform(0.5, 1.5)),
        argnums=(0, 1, 2),
    ),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_both_modes(case):
    case.assert_derivatives()
