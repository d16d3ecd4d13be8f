"""Powers and roots."""

from __future__ import annotations

import math

from ...ir import builder as b
from ...ir.core import Value, constant
from . import coefficients
from .arithmetic import (
    LN2,
    copysign,
    fma,
    format_of,
    is_not_positive_normal,
    libm_where,
    muladd,
    nearest_whole,
    polynomial,
    where,
    with_exponent,
)
from .exponentials import small_expm1
from .exponents import exponent, is_extreme, mantissa, split


def _long_log(x: Value) -> tuple[Value, Value]:
    """`log(x)` as a sum of two, with about as many extra bits as an exponent has."""
    width = format_of(x).width
    cubic, *higher = coefficients.LONG_LOG[width]
    ln2_high, ln2_low = coefficients.LN2_PARTS[width]
    e, m = exponent(x), mantissa(x)
    s = (m - 1) / (m + 1)
    square = s * s
    cube = square * s
    head = fma(cube, cubic, s + s)
    high = muladd(e, ln2_high, head)

    # What each of those roundings took from the logarithm.
    residual = fma(-s, m - 1, (m - 1) - (s + s))
    cube_error = muladd(fma(s, s, -square), s, fma(square, s, -cube))
    head_error = fma(cube, cubic, (s + s) - head)
    high_error = muladd(e, ln2_high, -high) + head
    errors = muladd(cube_error, cubic, head_error) + muladd(e, ln2_low, high_error)
    # That of the quotient is residual / (1 + s), which is close to residual (1 + s^2) (1 - s).
    errors = muladd(muladd(residual, square, residual), 1 - s, errors)
    return high, muladd(cube * square, polynomial(square, higher), errors)


def _is_whole(x: Value) -> Value:
    return b.apply("trunc", x).equals(x)


def pow_(x: Value, y: Value) -> Value:
    form = format_of(x)
    ln2_high, ln2_low = coefficients.LN2_PARTS[form.width]
    high, low = _long_log(abs(x))
    estimate = y * (high + low)
    n, biased = nearest_whole(estimate, 1 / LN2, form.bias)
    r = fma(y, high, n * -ln2_high) + muladd(n, -ln2_low, y * low)
    usual = muladd(small_expm1(r), with_exponent(biased), with_exponent(biased))
    out_of_range = is_extreme(abs(x)) | ~(abs(estimate) < (form.bias - 1) * LN2)

    def unusual() -> Value:
        """Zero and negative bases are too common to be left to libm."""
        vanishes = x.equals(0) & (y > 0)
        size = b.select(vanishes, 0, usual)
        signed = b.select(_is_whole(y) & ~_is_whole(y * 0.5), copysign(size, x), size)
        real = b.select((x < 0) & ~_is_whole(y), math.nan, signed)
        return libm_where(out_of_range & ~vanishes, real, "pow", x, y)

    return where(out_of_range | (x < 0), unusual, usual)


def cbrt(x: Value) -> Value:
    """`|x| = 8^n 2^k m`, where `k` is -1, 0 or 1. A step of Halley's method triples the bits."""
    form = format_of(x)
    e, m = split(abs(x))
    n, biased = nearest_whole(e, 1 / 3, form.bias)
    k = muladd(n, -3, e)

    def to_the_k(base: float) -> Value:
        return polynomial(k, (1, (base - 1 / base) / 2, (base + 1 / base) / 2 - 1))

    cube = m * to_the_k(2)
    guess = polynomial(m, coefficients.CBRT[form.width]) * to_the_k(2 ** (1 / 3))
    excess = fma(guess * guess, guess, -cube)
    root = muladd(-guess, excess / muladd(guess * guess, guess + guess, cube), guess)
    return b.select(abs(e) < math.inf, copysign(root * with_exponent(biased), x), x)


def hypot(x: Value, y: Value) -> Value:
    # With a fused product, the order of the operands would matter.
    square = x * x + y * y

    def rescaled() -> Value:
        factor = 2.0 ** (format_of(x).bias * 3 // 4)
        scale = b.select(square < 1, constant(factor, x.type), 1 / factor)
        u, v = x * scale, y * scale
        is_infinite = abs(x).equals(math.inf) | abs(y).equals(math.inf)
        return b.select(is_infinite, math.inf, b.apply("sqrt", u * u + v * v) / scale)

    return where(is_not_positive_normal(square), rescaled, b.apply("sqrt", square))
