"""exp(x) = 2^n exp(r), where r = x - n log(2) is at most log(2) / 2 in size."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ...ir import builder as b
from ...ir.core import Value
from . import coefficients
from .arithmetic import (
    LN2,
    at_least,
    format_of,
    from_bits,
    less_one,
    muladd,
    nearest_whole,
    polynomial,
    where,
    with_exponent,
)

# Past this, exp(-x) - 1 rounds to -1.
_SATURATION = 40


def minus_ln2_times(x: Value, n: Value) -> Value:
    for part in coefficients.LN2_PARTS[format_of(x).width]:
        x = muladd(n, -part, x)
    return x


def small_expm1(r: Value) -> Value:
    return muladd(r * r, polynomial(r, coefficients.EXPM1[format_of(r).width]), r)


def _unless_large(usual: Value, factor: Value, biased: Value, lift: int) -> Value:
    """`usual`, or `factor 2^(n + lift)` where that power, whose exponent is `biased`, is too large.

    The tests read the sum that `biased` encodes, so that `x` need not stay in a register.
    """
    form = format_of(factor)
    shifted, largest, excess = from_bits(biased), form.rounder + 2 * form.bias, lift + 2

    def large() -> Value:
        result = factor * with_exponent(biased - excess) * 2.0**excess
        return b.select(shifted > largest + excess, math.inf, result)

    return where(shifted > largest, large, usual)


def _exponential(
    x: Value, doubling: float, reduced: Callable[[Value, Value], Value], terms: Sequence[float]
) -> Value:
    """`2^n (1 + r P(r))`, where `n` is nearest `x / doubling` and `r = reduced(x, n)`.

    The power of two is lifted, and the polynomial lowered, so that one product gives subnormal
    results too. At the lower limit the power is exactly zero, which spares -inf a slow underflow.
    """
    form = format_of(x)
    lift = form.lift
    x = at_least(x, -(form.bias + lift) * doubling)
    n, biased = nearest_whole(x, 1 / doubling, form.bias + lift)
    lowered = polynomial(reduced(x, n), [term * 2.0**-lift for term in (1, *terms)])
    return _unless_large(lowered * with_exponent(biased), lowered, biased, lift)


def exp(x: Value) -> Value:
    return _exponential(x, LN2, minus_ln2_times, coefficients.EXP[format_of(x).width])


def exp2(x: Value) -> Value:
    return _exponential(x, 1, Value.__sub__, coefficients.EXP2[format_of(x).width])


def expm1(x: Value) -> Value:
    form = format_of(x)
    x = at_least(x, -_SATURATION)
    n, biased = nearest_whole(x, 1 / LN2, form.bias)
    r, scale = minus_ln2_times(x, n), with_exponent(biased)
    slope = polynomial(r, (1, *coefficients.EXPM1[form.width]))
    usual = muladd(r * scale, slope, less_one(scale))
    return _unless_large(usual, muladd(r, slope, 1), biased, 0)
