"""The remainder of a division, which is exact."""

from __future__ import annotations

import math

from ...ir import builder as b
from ...ir.core import Value
from .arithmetic import copysign, fma, format_of, libm_where


def fmod(x: Value, y: Value) -> Value:
    quotient = abs(x) / abs(y)
    rest = fma(-b.apply("trunc", quotient), abs(y), abs(x))
    # The quotient may have been rounded up to a whole number.
    usual = copysign(b.select(rest < 0, rest + abs(y), rest), x)
    in_range = (quotient < 2.0 ** format_of(x).fraction_bits) & (abs(y) < math.inf)
    return libm_where(~in_range, usual, "fmod", x, y)
