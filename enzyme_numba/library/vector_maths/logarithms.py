"""x = 2^e (1 + f), and log(1 + f) is an odd series in s = f / (f + 2)."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from ...ir.core import Value
from . import coefficients
from .arithmetic import LN2, format_of, less_one, muladd, sum_of_powers
from .exponents import normaliser, split, split_given

_Series = Mapping[int, Sequence[float]]


def _log_near_one(f: Value, divisor: Value, leading: Value, series: _Series) -> Value:
    """`log(1 + f)`, with `leading` in place of its first term `f`. The divisor is `f + 2`."""
    s = f / divisor
    # 2 s = f - s f, a form in which the rounding of s hardly shows.
    return muladd(s, sum_of_powers(s * s, (-f, *series[format_of(f).width])), leading)


def log(x: Value) -> Value:
    e, m = split(x)
    return _log_near_one(m - 1, m + 1, muladd(e, LN2, m - 1), coefficients.SHORT_LOG)


def _exponent_and_log_of_mantissa(x: Value) -> tuple[Value, Value]:
    e, m = split(x)
    return e, _log_near_one(m - 1, m + 1, m - 1, coefficients.LOG)


def log2(x: Value) -> Value:
    e, rest = _exponent_and_log_of_mantissa(x)
    return muladd(rest, 1 / LN2, e)


def log10(x: Value) -> Value:
    e, rest = _exponent_and_log_of_mantissa(x)
    # With one part, powers of ten would not give whole numbers.
    high, low = coefficients.LOG10_2_PARTS[format_of(x).width]
    return muladd(e, high, muladd(rest, math.log10(math.e), e * low))


def log1p(x: Value, series: _Series = coefficients.SHORT_LOG) -> Value:
    scale = normaliser(x + 1)
    # This is the mantissa less one, without the rounding of x + 1.
    f = muladd(x, scale, less_one(scale))
    e, f = split_given(x + 1, f, offset=-1)
    return _log_near_one(f, f + 2, muladd(e, LN2, f), series)
