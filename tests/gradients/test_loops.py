"""Loops whose trip counts, exits and carried values are known only at run time."""

import math

import numpy as np
import pytest
from references import Case


def compound_growth(rate, count):
    """The carried value multiplies, so every intermediate balance is needed."""
    balance = 1.5
    for i in range(count):
        balance *= 1.0 + rate[i] * rate[i] / balance
    return balance


def used_before_and_after_loop(x, scale):
    """`gain` bypasses the loop; `mass` starts off nonzero and is then used nonlinearly."""
    gain = math.exp(scale * x[0])
    mass = 0.7
    moment = 0.0
    for i in range(x.size):
        mass += x[i] * x[i]
        moment += i * x[i]
    return gain * moment / mass + math.log(mass)


def ragged_rows(x, starts):
    """Rows of different lengths, some empty, walked by two sibling inner loops."""
    total = 0.0
    for row in range(starts.size - 1):
        lead = x[row]
        state = 0.5
        for k in range(starts[row], starts[row + 1]):
            state = math.sin(state + lead * x[k])
        for k in range(starts[row], starts[row + 1]):
            total += state * x[k]
        total += lead * state
    return total


def triangular_negative_step(a, step):
    """The steps do not divide the extents, and one of them is a negative argument."""
    carry = 0.3
    for i in range(a.shape[0] - 1, -1, -2):
        for j in range(i, -1, step):
            carry = 0.8 * carry * math.cos(a[i, j]) + a[j, i]
    return carry


def zero_trip_keeps_old_values(x, counts):
    """After a loop that did not run, `last` and `j` still hold their earlier values."""
    last = x[0] * x[1]
    j = 2
    total = 0.0
    for i in range(counts.size):
        for j in range(counts[i]):
            last = math.sin(last) + x[j]
        total += last * x[j]
    return total


def break_continue_else(a, limit):
    best = -10.0
    total = 0.0
    for i in range(a.shape[0]):
        load = 0.1
        for j in range(a.shape[1]):
            if a[i, j] < 0.0:
                continue
            load += a[i, j] * (1.0 + load)
            if load > limit:
                break
            if load * a[i, j] > best:
                best = load * a[i, j]
        else:
            total -= load * load
            continue
        total += math.log(load) * best
    return total


def return_from_third_level(a, budget):
    spent = 0.0
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            for k in range(a.shape[2]):
                before = spent
                spent += a[i, j, k] * (1.0 + 0.1 * spent)
                if spent > budget:
                    return before * (budget - before) / a[i, j, k]
            spent *= 0.9
    return spent


def long_while_loop(x):
    """Some tens of thousands of steps, a different number for each element."""
    total = 0.0
    for i in range(x.size):
        angle = x[i]
        speed = 0.0
        clock = 0.0
        while clock < 1.0 + 0.5 * i:
            speed -= 5e-5 * math.sin(angle)
            angle += 5e-5 * speed
            clock += 5e-5
        total += angle * speed
    return total


def rotating_scalars(x):
    """Three variables trade places at once; `a` and `b` start as constants."""
    a, b, c = 1.0, 0.5, x[0]
    for i in range(1, x.size):
        a, b, c = b, c, math.tanh(a * b) + 0.3 * x[i] * c
    return a * a + 2.0 * b


def _loads(rng):
    a = rng.uniform(-0.6, 0.9, (6, 6))
    a[0] = rng.uniform(0.4, 0.8, 6)
    a[2] = rng.uniform(-0.1, 0.1, 6)
    return a, 1.5


CASES = [
    Case(compound_growth, lambda rng: (rng.uniform(0.1, 0.6, 24), 21)),
    Case(used_before_and_after_loop, lambda rng: (rng.normal(size=7), 0.6), argnums=(0, 1)),
    Case(ragged_rows, lambda rng: (rng.normal(size=11), np.array([0, 0, 3, 4, 4, 11, 11]))),
    Case(triangular_negative_step, lambda rng: (rng.uniform(-1.0, 1.0, (8, 8)), -3)),
    Case(
        zero_trip_keeps_old_values, lambda rng: (rng.normal(size=5), np.array([0, 4, 0, -2, 1, 0]))
    ),
    Case(break_continue_else, _loads),
    Case(
        return_from_third_level, lambda rng: (rng.uniform(0.2, 0.6, (3, 3, 4)), 7.0), argnums=(0, 1)
    ),
    Case(long_while_loop, lambda rng: (rng.uniform(0.5, 1.5, 3),)),
    Case(rotating_scalars, lambda rng: (rng.normal(size=8),)),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_both_modes(case):
    case.assert_derivatives()
