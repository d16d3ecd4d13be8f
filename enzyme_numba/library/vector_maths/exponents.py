"""Splits x into 2^e m, where the mantissa m lies between sqrt(1/2) and sqrt(2)."""

from __future__ import annotations

import math

from ...ir import builder as b
from ...ir.core import Value
from .arithmetic import format_of, from_bits, to_bits


def _bits_above_lowest(x: Value) -> Value:
    """The encoding of `x` less that of the first normal number with a mantissa of sqrt(1/2)."""
    form = format_of(x)
    return to_bits(x) - form.bits_of(math.ldexp(math.sqrt(0.5), 2 - form.bias))


def _exponent_field(x: Value) -> Value:
    return _bits_above_lowest(x) & -(1 << format_of(x).fraction_bits) % 2 ** format_of(x).width


def _shifted_exponent(x: Value) -> tuple[Value, float]:
    """`e` plus a constant, and that constant."""
    form = format_of(x)
    field = _bits_above_lowest(x) >> form.fraction_bits
    return from_bits(field | form.bits_of(form.rounder)), form.rounder + form.bias - 2


def is_extreme(x: Value) -> Value:
    """Whether the next three fail: `x` is not positive, or 2^e or 2^-e is nearly out of range.

    Numbers that are too small wrap round to large exponents, so one comparison finds them all.
    """
    shifted, shift = _shifted_exponent(x)
    return shifted >= shift + format_of(x).bias


def exponent(x: Value) -> Value:
    """A zero is -0, so that adding a multiple of it keeps the sign of a zero."""
    shifted, shift = _shifted_exponent(x)
    return -(shift - shifted)


def mantissa(x: Value) -> Value:
    form = format_of(x)
    fraction = _bits_above_lowest(x) & (2**form.fraction_bits - 1)
    return from_bits(fraction + form.bits_of(math.sqrt(0.5)))


def normaliser(x: Value) -> Value:
    """2^-e."""
    form = format_of(x)
    return from_bits(form.bits_of(2.0 ** (form.bias - 2)) - _exponent_field(x))


def _split_extreme(x: Value) -> tuple[Value, Value]:
    lift = format_of(x).lift
    is_small = x < 1
    moderate = b.select(is_small, x * 2.0**lift, x * 2.0**-lift)
    e = b.select(is_small, exponent(moderate) - lift, exponent(moderate) + lift)
    limit = b.select(x.equals(0), -math.inf, b.select(x < 0, math.nan, x))
    return b.select((x > 0) & (x < math.inf), e, limit), mantissa(moderate)


def split_given(x: Value, usual: Value, offset: float = 0) -> tuple[Value, Value]:
    """`e` and `m + offset`, where `usual` is the latter for an `x` that is not extreme."""
    # The exponent is negated again after the branch, where a muladd does that for free.
    extreme, negated = is_extreme(x), -exponent(x)

    def mended() -> list[Value]:
        e, m = _split_extreme(x)
        return [b.select(extreme, -e, negated), b.select(extreme, m + offset, usual)]

    found = b.if_else(b.any_lane(extreme), mended, lambda: [negated, usual], rare=True)
    return -found[0], found[1]


def split(x: Value) -> tuple[Value, Value]:
    """`e` and `m`. Unless `x` is positive and finite, `e` is its logarithm and `m` is arbitrary."""
    return split_given(x, mantissa(x))
