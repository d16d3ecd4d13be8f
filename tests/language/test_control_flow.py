import collections
import enum
import math

import numpy as np
import pytest
from numba import literal_unroll, njit
from references import assert_derivatives

from enzyme_numba import grad

X = np.linspace(0.3, 1.4, 6)
Pair = collections.namedtuple("Pair", "head tail")


class Mode(enum.Enum):
    PLAIN = 1
    DOUBLED = 2


def catches_a_division(x):
    total = 0.0
    for i in range(6):
        try:
            total += x[i]
            total += x[0] * (1 / (i - 2))
        except Exception:
            total *= x[1]
        finally:
            total = math.sin(total)
    return total


@njit
def bounded_product(x, bound):
    product = 1.0
    for value in x:
        product *= 1 + value
        if product > bound:
            raise ValueError("too large")
    return product


def catches_from_a_loop_in_a_helper(x):
    total = 0.0
    for bound in (2.0, 1e3):
        try:
            total += bounded_product(x, bound)
        except Exception:
            total += x[0] ** 2
    return total


def catches_from_lapack(x):
    total = 0.0
    for sign in (1.0, -1.0):
        try:
            total += np.linalg.cholesky(np.diag(sign * x)).sum()
        except Exception:
            total *= x[2]
    return total


def raises_inside_its_own_try(x):
    try:
        if x[0] > 0:
            raise ValueError("positive")
        result = x[1]
    except Exception:
        result = x[2] ** 3
    return result


def returns_in_the_first_iteration(x):
    for value in x[2:]:
        return value * x[0]
    return 0.0


def tuples_enums_and_none(x, mode=Mode.DOUBLED, scale=None):
    pair = Pair(x[0], tail=x[1:])
    total = pair.head * pair.tail.sum() * (2 if mode == Mode.DOUBLED else 1)
    if scale is not None:
        total *= scale
    for weight in literal_unroll((1, 2.5, np.float32(3))):
        total += weight * x[2] ** 2
    maybe = x[3] if x[0] > 0 else None
    return total if maybe is None else total + maybe * maybe


@pytest.mark.parametrize(
    "f",
    [
        catches_a_division,
        catches_from_a_loop_in_a_helper,
        catches_from_lapack,
        raises_inside_its_own_try,
        returns_in_the_first_iteration,
        tuples_enums_and_none,
    ],
)
def test_control_flow(f):
    jitted = njit(f)
    assert_derivatives(lambda x: jitted(x), (X,))


def test_an_exception_with_a_run_time_argument():
    def f(x):
        if x < 0:
            raise ValueError("negative", x)
        return x * x

    assert grad(f)(3.0) == 6
    with pytest.raises(ValueError, match=r"negative.*-2\.0"):
        grad(f)(-2.0)
