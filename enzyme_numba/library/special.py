"""Special functions that derivatives need and libm lacks, made of ops that are differentiable."""

from __future__ import annotations

import math

from ..ir import builder as b
from ..ir.core import Value

_SHIFT = 10
_BERNOULLI_OVER_ORDER = (1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760, 1 / 12)


def digamma(x: Value) -> Value:
    """By reflection to positive numbers, the recurrence, and the asymptotic series from 10 on."""
    positive = b.select(x > 0, x, 1 - x)
    far = positive + _SHIFT
    square = 1 / (far * far)
    series = square * _BERNOULLI_OVER_ORDER[-1]
    for coefficient in reversed(_BERNOULLI_OVER_ORDER[:-1]):
        series = square * (series + coefficient)
    result = b.apply("log", far) - 0.5 / far - series
    for step in range(_SHIFT):
        result = result - 1 / (positive + step)
    turn = math.pi * (x - b.apply("rint", x))
    (result,) = b.if_else(
        x > 0, lambda: [result], lambda: [result - math.pi / b.apply("tan", turn)]
    )
    return result
