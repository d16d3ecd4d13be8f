import math

import numpy as np
import pytest
from numba import njit
from references import assert_derivatives

from enzyme_numba import grad

X = np.linspace(0.3, 1.4, 6)


@njit
def twice(x, n):
    if n < 2:
        return x[n]
    return twice(x, n - 1) * 0.5 + math.sin(twice(x, n - 2))


@njit
def inside_a_loop_with_new_arrays(x, depth):
    total = x[depth]
    for k in range(depth):
        total += math.cos(inside_a_loop_with_new_arrays(x * 0.9, k) * total)
    return total


@njit
def writing(x, low, high):
    if high - low == 1:
        x[low] = math.sin(x[low])
        return x[low]
    middle = (low + high) // 2
    left = writing(x, low, middle)
    x[middle] += 0.5 * left
    return left * writing(x, middle, high)


@njit
def even(value, n):
    return value if n == 0 else odd(math.sin(value), n - 1)


@njit
def odd(value, n):
    return value * 2 if n == 0 else even(value * value, n - 1)


@njit
def compound(value, n):
    return value if n == 0 else compound(value * 1.0001, n - 1)


@njit
def chain(x, how):
    if len(x) == 1:
        return [x[0]]
    mine = [x[0] * x[1]]
    found = chain(x[1:], "sin" if how == "square" else "square")
    found.append(mine[0] * (found[-1] ** 2 if how == "square" else math.sin(found[-1])))
    return found


def lists_and_strings(x):
    return sum(chain(x, "square"))


@pytest.mark.parametrize(
    ("f", "args"),
    [
        (twice, (X, 7)),
        (inside_a_loop_with_new_arrays, (X, 4)),
        (writing, (X, 0, 6)),
        (even, (0.8, 5)),
        (lists_and_strings, (X,)),
    ],
)
def test_recursion(f, args):
    assert_derivatives(f, args)


def test_the_stack_grows_up_to_its_limit():
    assert grad(compound)(1.0, 20_000) == pytest.approx(1.0001**20_000)
    with pytest.raises(RecursionError, match="1,000,000"):
        grad(compound)(1.0, -1)
