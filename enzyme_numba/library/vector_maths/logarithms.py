"""x = 2^e (1 + f), and log(1 + f) is an odd series in s = f / (f + 2)."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from ...ir import builder as b
from ...ir.core import Value
from . import coefficients
from .arithmetic import LN2, format_of, less_one, muladd, sum_of_powers
from .exponents import exponent, is_extreme, mantissa, normaliser, split_extreme

_Series = Mapping[int, Sequence[float]]


def _mended(x: Value, m: Value, less: float = 0) -> tuple[Value, Value]:
    """The exponent of `x`, and `m`, mended to its mantissa minus `less` where `x` is extreme."""

    def mend() -> list[Value]:
        right_e, right_m = split_extreme(x)
        right_m = right_m - less if less else right_m
        return [b.select(extreme, -right_e, negated), b.select(extreme, right_m, m)]

    # The exponent is negated after the branch, where a muladd does that for free.
    extreme, negated = is_extreme(x), -exponent(x)
    found = b.if_else(b.any_lane(extreme), mend, lambda: [negated, m], rare=True)
    return -found[0], found[1]


def _log_near_one(f: Value, divisor: Value, leading: Value, series: _Series) -> Value:
    """`log(1 + f)`, with `leading` in place of its first term `f`. The divisor is `f + 2`."""
    s = f / divisor
    # 2 s = f - s f, a form in which the rounding of s hardly shows.
    return muladd(s, sum_of_powers(s * s, (-f, *series[format_of(f).width])), leading)


def log(x: Value) -> Value:
    e, m = _mended(x, mantissa(x))
    return _log_near_one(m - 1, m + 1, muladd(e, LN2, m - 1), coefficients.SHORT_LOG)


def _exponent_and_log_of_mantissa(x: Value) -> tuple[Value, Value]:
    e, m = _mended(x, mantissa(x))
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
    e, f = _mended(x + 1, f, less=1)
    return _log_near_one(f, f + 2, muladd(e, LN2, f), series)
