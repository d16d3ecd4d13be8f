"""The error function and its complement."""

from __future__ import annotations

import math

from ...ir import builder as b
from ...ir.core import Value
from . import coefficients
from .arithmetic import (
    LN2,
    at_most,
    copysign,
    fma,
    format_of,
    muladd,
    nearest_whole,
    polynomial,
    where,
    with_exponent,
)
from .exponentials import small_expm1

_SATURATION = {32: 4, 64: 6}  # From here on, erf rounds to 1.


def erf(x: Value) -> Value:
    form = format_of(x)

    def tail() -> Value:
        t = at_most(abs(x), _SATURATION[form.width]) - 1
        exponent = polynomial(t, coefficients.ERF_TAIL[form.width])
        n, biased = nearest_whole(exponent, 1, form.bias)
        power = polynomial(exponent - n, (1, *coefficients.EXP2[form.width]))
        return copysign(muladd(-power, with_exponent(biased), 1), x)

    near_zero = muladd(x, polynomial(x * x, coefficients.ERF[form.width]), x)
    return where(abs(x) > 1, tail, near_zero, rare=False)


def erfc(x: Value) -> Value:
    """`erfc(|x|) = 2^n (1 + gaussian) (1 + correction) / (1 + 2 |x|)`, lifted as `exp` is."""
    form = format_of(x)
    ln2_high, ln2_low = coefficients.LN2_PARTS[form.width]
    size = at_most(abs(x), math.sqrt((form.bias + form.lift) * LN2))
    n, biased = nearest_whole(size * size, -1 / LN2, form.bias + form.lift)
    # The square is not rounded, or the exponential would magnify its error.
    gaussian = small_expm1(muladd(n, -ln2_low, fma(-size, size, n * -ln2_high)))
    q = size / (size + 4)
    correction = q * polynomial(q - 0.5, coefficients.ERFC[form.width])
    both = muladd(gaussian, correction, correction) + gaussian
    lowered = 2.0 ** -(form.lift + 1) / (size + 0.5)
    result = muladd(both, lowered, lowered) * with_exponent(biased)
    return b.select(x < 0, 2 - result, result)
