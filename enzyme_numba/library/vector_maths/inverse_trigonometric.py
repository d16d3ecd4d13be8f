"""Each angle is a multiple of pi / 2, plus or minus an odd series."""

from __future__ import annotations

import math

from ...ir import builder as b
from ...ir.core import Value
from . import coefficients
from .arithmetic import copysign, format_of, muladd, odd_series, to_bits, where


def _first_quadrant(ratio: Value, is_steep: Value) -> Value:
    """The angle whose tangent, or cotangent if it `is_steep`, is `ratio`, from 0 to 1."""
    angle = odd_series(ratio, ratio * ratio, coefficients.ATAN[format_of(ratio).width])
    return b.select(is_steep, math.pi / 2 - angle, angle)


def atan(x: Value) -> Value:
    is_steep = abs(x) > 1
    return copysign(_first_quadrant(b.select(is_steep, 1 / abs(x), abs(x)), is_steep), x)


def atan2(y: Value, x: Value) -> Value:
    is_steep = abs(y) > abs(x)
    ratio = b.select(is_steep, abs(x), abs(y)) / b.select(is_steep, abs(y), abs(x))

    def limit() -> Value:
        """Of two zeros or two infinities."""
        return b.select(abs(x).equals(abs(y)), b.cast(x.differs(0), x.type), ratio)

    angle = _first_quadrant(where(ratio.differs(ratio), limit, ratio), is_steep)
    points_left = to_bits(x) >= format_of(x).sign_bit
    return copysign(b.select(points_left, math.pi - angle, angle), y)


def _small_arcsine(x: Value) -> tuple[Value, Value]:
    """Whether `|x|` is above 1/2, and then `acos(|x|) / 2`, or otherwise `asin(|x|)`."""
    is_large = abs(x) > 0.5
    haversine = muladd(abs(x), -0.5, 0.5)
    sine = b.select(is_large, b.apply("sqrt", haversine), abs(x))
    square = b.select(is_large, haversine, x * x)
    return is_large, odd_series(sine, square, coefficients.ASIN[format_of(x).width])


def asin(x: Value) -> Value:
    is_large, angle = _small_arcsine(x)
    return copysign(b.select(is_large, muladd(angle, -2, math.pi / 2), angle), x)


def acos(x: Value) -> Value:
    is_large, angle = _small_arcsine(x)
    from_an_end = b.select(x < 0, muladd(angle, -2, math.pi), angle + angle)
    return b.select(is_large, from_an_end, math.pi / 2 - copysign(angle, x))
