"""`check_grad` finds a derivative that is slightly wrong, and lets right ones pass."""

import math

import numpy as np
import pytest
from numba import njit

from enzyme_numba import UnsupportedError, check_grad, custom_jvp, custom_vjp


@custom_jvp
def spoilt(x, error):
    return x


spoilt.defjvps(lambda dx, y, x, error: dx * (1 + error), None)


@njit
def noisy_loss(x, scale, wrong):
    total = 0.0
    for i, j in np.ndindex(x.shape):
        total += math.sin(scale * spoilt(x[i, j], 0.01 * ((i, j) == wrong)))
        total += np.random.normal() * x[i, j]
        x[i, j] = 0
    return total


@pytest.mark.parametrize("size", [3, 20])
def test_it_names_the_element_and_disturbs_nothing(size):
    x = np.ones((size, size))
    check_grad(noisy_loss, x, 0.5, (-1, -1))
    assert (x == 1).all()
    with pytest.raises(AssertionError) as failure:
        check_grad(noisy_loss, x, 0.5, (2, 1))
    _, reverse, forward = str(failure.value).splitlines()
    for mode, line in (("reverse", reverse), ("forward", forward)):
        assert f"{mode} mode, at `x[2, 1]`" in line
        assert f"The gap is {0.005 * math.cos(0.5):.3g}" in line


FAST, NARROW, CANCELLING, SINGLE, LOG, ABS = range(6)


@njit
def awkward(x, kind, error):
    x = spoilt(x, error)
    if kind == FAST:
        return math.sin(1e4 * x)
    if kind == NARROW:
        return math.exp(-((1e4 * (x - 1)) ** 2))
    if kind == CANCELLING:
        return (1e6 + x * x) - 1e6
    if kind == SINGLE:
        return float(np.float32(x) ** 2)
    return math.log(x) if kind == LOG else abs(x)


@pytest.mark.parametrize(
    ("x", "kind"),
    [(0.7, FAST), (1.00005, NARROW), (2.0, CANCELLING), (2.0, SINGLE), (1e-9, LOG)],
)
def test_its_steps_suit_the_function(x, kind):
    check_grad(awkward, x, kind, 0.0, argnums=0)
    with pytest.raises(AssertionError):
        check_grad(awkward, x, kind, 0.01, argnums=0)


def test_a_kink_is_a_warning():
    with pytest.warns(RuntimeWarning, match="kink"):
        check_grad(awkward, 0.0, ABS, 0.0, argnums=0)


def test_tuples_and_complex_numbers():
    def f(pair):
        return pair[0], spoilt(pair[1].imag, 1.0) * 1j

    with pytest.raises(AssertionError, match=r"`pair\[1\].imag` for `result\[1\].imag`: 2, but"):
        check_grad(f, (np.float32(1), 2j), modes="forward")


def test_a_mode_that_is_refused_is_skipped_unless_it_is_asked_for():
    f = custom_vjp(lambda x: x)
    f.defvjp(lambda x: (x, None), lambda _, g: (min(g, 5.0),))
    check_grad(f, 1.0)
    with pytest.raises(UnsupportedError):
        check_grad(f, 1.0, modes=("reverse", "forward"))
