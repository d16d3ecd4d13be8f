"""Helpers, closures, recursion and calls with hidden state."""

import math

import numba
import numpy as np
import pytest
from references import Case


def closure_sees_later_writes(x, s):
    """The inner function reads `memory` as it stands at each call, and changes it."""
    memory = np.ones(2)

    def absorb(value):
        memory[0] = memory[0] * math.cos(value * s) + memory[1]
        return memory[0] * value

    total = 0.0
    for i in range(x.size):
        total += absorb(x[i])
        memory[1] = 0.5 * x[i]
    return total + absorb(0.25)


@numba.njit
def _shift_and_square(value, shift=1.5):
    value += shift
    value *= value
    return value, shift * value


def helper_reassigns_its_parameter(x, s):
    """The helper's changes stay local; it gets active and constant values in each slot."""
    total = 0.0
    for i in range(x.size):
        t = s - x[i]
        first, _ = _shift_and_square(t)
        _, second = _shift_and_square(0.5, shift=t)
        third, fourth = _shift_and_square(t, t)
        total += first * t + second - 0.1 * third * fourth
    return total


CASES = [
    Case(closure_sees_later_writes, lambda rng: (rng.normal(size=5), 0.8), argnums=(0, 1)),
    Case(
        helper_reassigns_its_parameter, lambda rng: (rng.uniform(0.0, 1.0, 4), 0.4), argnums=(0, 1)
    ),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_both_modes(case):
    case.assert_derivatives()
