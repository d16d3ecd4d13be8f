"""x = r + n pi / 2. The builder shares all but the last few ops between sine and cosine."""

from __future__ import annotations

import math

from ...ir import builder as b
from ...ir.core import Value
from . import coefficients
from .arithmetic import (
    fma,
    format_of,
    from_bits,
    libm_where,
    muladd,
    nearest_whole,
    polynomial,
    to_bits,
)


def _reduced(x: Value) -> tuple[Value, Value]:
    """`r`, and an integer with the low bits of `n`."""
    high, middle, low = coefficients.HALF_PI_PARTS[format_of(x).width]
    n, quadrant = nearest_whole(x, 2 / math.pi)
    return muladd(n, -low, fma(n, -middle, fma(n, -high, x))), quadrant


def _parity(quadrant: Value) -> Value:
    """The lowest bit, moved to the place of the sign."""
    return quadrant << (format_of(quadrant).width - 1)


def _is_odd(quadrant: Value) -> Value:
    form = format_of(quadrant)
    if quadrant.lanes > 1:
        return _parity(quadrant) >= form.sign_bit
    # As a float this is 0, 2, -0 or -2. On a test of bits, a scalar select would become a branch.
    return abs(from_bits(quadrant << (form.width - 2))) > 1


def _sine_or_cosine(x: Value, name: str) -> Value:
    form = format_of(x)
    r, quadrant = _reduced(x)
    sine = r * polynomial(r * r, (1, *coefficients.SIN[form.width]))
    cosine = polynomial(r * r, (1, *coefficients.COS[form.width]))
    sign = (quadrant << (form.width - 2)) & form.sign_bit
    if name == "cos":
        sine, cosine, sign = cosine, sine, sign ^ _parity(quadrant)
    usual = from_bits(to_bits(b.select(_is_odd(quadrant), cosine, sine)) ^ sign)
    return libm_where(abs(x) > form.largest_angle, usual, name, x)


def sin(x: Value) -> Value:
    return _sine_or_cosine(x, "sin")


def cos(x: Value) -> Value:
    return _sine_or_cosine(x, "cos")


def tan(x: Value) -> Value:
    form = format_of(x)
    r, quadrant = _reduced(x)
    r_cot_r = polynomial(r * r, (1, *coefficients.COT[form.width]))
    is_odd = _is_odd(quadrant)
    usual = b.select(is_odd, -r_cot_r, r) / b.select(is_odd, r, r_cot_r)
    return libm_where(abs(x) > form.largest_angle, usual, "tan", x)
