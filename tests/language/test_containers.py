"""Dicts, sets, jitclasses and generators work while no derivative flows through them."""

import numpy as np
import pytest
from numba import float64, njit
from numba.experimental import jitclass
from references import assert_derivatives

from enzyme_numba import UnsupportedError, grad

X = np.linspace(0.3, 1.4, 6)


@jitclass([("gain", float64)])
class Amplifier:
    def __init__(self, gain):
        self.gain = gain

    def scaled(self, value):
        return self.gain * value


@njit
def halves(values):
    for value in values:
        yield value / 2


def inactive_uses(x):
    weights, amplifier, total = {1: 2.0, 3: 4.0}, Amplifier(2.0), 0.0
    amplifier.gain += 1
    for place, weight in weights.items():
        total += amplifier.scaled(x[place]) * weight
    for place in {1, 2}:
        total += x[place] ** 2
    for place, half in enumerate(halves(np.arange(4.0))):
        total *= 1 + half * x[place]
    return total if "ab" + "c" == "abc" else 0.0


def through_a_dict(x):
    table = {0: 0.0}
    table[1] = x[0]
    return table[1]


def through_a_jitclass(x):
    return Amplifier(x[0]).scaled(2.0)


def through_a_generator(x):
    total = 0.0
    for half in halves(x):
        total += half
    return total


def test_inactive_uses_work():
    assert_derivatives(inactive_uses, (X,))


@pytest.mark.parametrize(
    ("f", "line"),
    [
        (through_a_dict, r"table\[1\] = x\[0\]"),
        (through_a_jitclass, r"Amplifier\(x\[0\]\)"),
        (through_a_generator, r"for half in halves\(x\)"),
    ],
)
def test_active_uses_are_refused_at_the_users_line(f, line):
    with pytest.raises(UnsupportedError, match=rf"(?s)test_containers\.py:\d+: .*{line}"):
        grad(f)(X)
