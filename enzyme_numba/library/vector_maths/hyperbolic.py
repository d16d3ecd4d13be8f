"""The hyperbolic functions, by their addition formulas, and their inverses, by `log1p`."""

from __future__ import annotations

from ...ir import builder as b
from ...ir.core import Value
from . import coefficients
from .arithmetic import (
    LN2,
    at_least,
    at_most,
    format_of,
    from_bits,
    libm_where,
    muladd,
    nearest_whole,
    odd_series,
    polynomial,
    signed_like,
    to_bits,
    with_exponent,
)
from .exponentials import minus_ln2_times
from .logarithms import log1p

_SATURATION = 20  # Past this, tanh rounds to 1.


def tanh(x: Value) -> Value:
    """`|x| = r + n log(2) / 2`. With `c = r coth(r)`, `exp(2 |x|)` is `2^n (c + r) / (c - r)`."""
    form = format_of(x)
    size = at_most(abs(x), _SATURATION)
    n, biased = nearest_whole(size, 2 / LN2, form.bias - 1)
    # One part of log(2) will do: tanh flattens faster than the error grows with n.
    r = muladd(n, -LN2 / 2, size)
    c = polynomial(r * r, (1, *coefficients.COTH[form.width]))
    half_rise = with_exponent(biased) - 0.5
    return signed_like(muladd(half_rise, c + r, r) / muladd(half_rise, c + r, c), x)


def _sinh_or_cosh(x: Value, name: str) -> Value:
    """`|x| = r + n log(2)`. The builder shares all but the last few ops between the two."""
    form = format_of(x)
    n, biased = nearest_whole(abs(x), 1 / LN2, form.bias - 1)
    r = minus_ln2_times(abs(x), n)
    terms = coefficients.EXPM1[form.width]
    sinh_r = odd_series(r, r * r, terms[1::2])
    cosh_r_less_one = r * r * polynomial(r * r, terms[::2])
    rising = with_exponent(biased)
    falling = from_bits(2 * form.bits_of(0.5) - to_bits(rising))
    sinh_n, cosh_n = rising - falling, rising + falling
    same, other = (sinh_n, cosh_n) if name == "sinh" else (cosh_n, sinh_n)
    size = muladd(other, sinh_r, same * cosh_r_less_one) + same
    usual = signed_like(size, x) if name == "sinh" else size
    return libm_where(abs(x) > (form.bias - 2) * LN2, usual, name, x)


def sinh(x: Value) -> Value:
    return _sinh_or_cosh(x, "sinh")


def cosh(x: Value) -> Value:
    return _sinh_or_cosh(x, "cosh")


def _log1p(x: Value) -> Value:
    """The longer series leaves room for the errors in `x`."""
    return log1p(x, coefficients.LOG)


def _is_too_large_to_square(x: Value) -> Value:
    return x > 2.0 ** (format_of(x).bias // 2)


def asinh(x: Value) -> Value:
    root_less_one = x * x / (b.apply("sqrt", muladd(x, x, 1)) + 1)
    usual = signed_like(_log1p(abs(x) + root_less_one), x)
    return libm_where(_is_too_large_to_square(abs(x)), usual, "asinh", x)


def acosh(x: Value) -> Value:
    # Below -1 the root would be real again.
    t = at_least(x - 1, -1)
    usual = _log1p(t + b.apply("sqrt", muladd(t, t, t + t)))
    return libm_where(_is_too_large_to_square(x), usual, "acosh", x)


def atanh(x: Value) -> Value:
    return signed_like(_log1p((abs(x) + abs(x)) / (1 - abs(x))) * 0.5, x)
