"""Elementary functions as straight-line IR, within 4 ulp, for any number of lanes.

A lane's result depends on that lane alone. Nothing here uses a table, or an operation on 64-bit
integers that AVX2 lacks. A primitive emitted here is not expanded again: it becomes a call to libm.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..ir import builder as b
from ..ir.builder import Operand
from ..ir.core import Value, constant
from ..ir.types import ScalarType
from . import coefficients

_LN2 = math.log(2)
# Past this, exp(x) + 2 rounds to exp(x) and exp(-x) - 1 rounds to -1.
_SATURATION = 40


class _Format(NamedTuple):
    """An IEEE binary format."""

    width: int
    fraction_bits: int
    bias: int
    largest_angle: float  # Up to here, three parts of pi / 2 are enough.

    @property
    def rounder(self) -> float:
        """Adding this rounds a number to a whole one, which lands in the low bits of the sum."""
        return 1.5 * 2**self.fraction_bits

    def bits_of(self, number: float) -> int:
        """The encoding of a positive normal number, rounded down."""
        half_mantissa, exponent = math.frexp(number)
        fraction = int(math.ldexp(2 * half_mantissa - 1, self.fraction_bits))
        return ((exponent - 1 + self.bias) << self.fraction_bits) + fraction


_FORMATS = {32: _Format(32, 23, 127, 2.0**16), 64: _Format(64, 52, 1023, 2.0**40)}


def _format(x: Value) -> _Format:
    return _FORMATS[x.scalar_type.bits]


def _to_bits(x: Value) -> Value:
    return b.bitcast(x, ScalarType("u", x.scalar_type.bits))


def _from_bits(bits: Value) -> Value:
    return b.bitcast(bits, ScalarType("f", bits.scalar_type.bits))


def _muladd(x: Operand, y: Operand, z: Operand) -> Value:
    return b.apply("muladd", x, y, z)


def _fma(x: Operand, y: Operand, z: Operand) -> Value:
    return b.apply("fma", x, y, z)


def _at_most(x: Value, limit: float) -> Value:
    return b.select(x > limit, limit, x)


def _clamped(x: Value, low: float, high: float) -> Value:
    """NaN stays NaN."""
    return _at_most(b.select(x < low, low, x), high)


def _power(x: Value, n: int) -> Value:
    return x if n == 1 else _power(x, n // 2) * _power(x, n - n // 2)


def _polynomial(x: Value, terms: Sequence[float]) -> Value:
    """Estrin's scheme, with the shorter half lowest: that takes fewer powers and rounds less."""
    if len(terms) == 1:
        return constant(terms[0], x.type)
    split = len(terms) - 2 ** ((len(terms) - 1).bit_length() - 1)
    return _muladd(_polynomial(x, terms[split:]), _power(x, split), _polynomial(x, terms[:split]))


def _libm_where(rare: Value, usual: Value, name: str, *args: Value) -> Value:
    (result,) = b.if_else(
        b.any_lane(rare), lambda: [b.select(rare, b.apply(name, *args), usual)], lambda: [usual]
    )
    return result


def _nearest_whole(x: Value, factor: float, offset: int = 0) -> tuple[Value, Value]:
    """The whole `n` nearest `x * factor`, and an integer with the low bits of `n + offset`."""
    rounder = _format(x).rounder + offset
    shifted = x + rounder if factor == 1 else _muladd(x, factor, rounder)
    return shifted - rounder, _to_bits(shifted)


# Exponentials: exp(x) = 2^n exp(r), where r = x - n log(2) is at most log(2) / 2 in size.


def _with_exponent(biased: Value) -> Value:
    """The power of two whose exponent field is the low bits of `biased`."""
    return _from_bits(biased << _format(biased).fraction_bits)


def _minus_ln2_times(x: Value, n: Value) -> Value:
    for part in coefficients.LN2_PARTS[_format(x).width]:
        x = _muladd(n, -part, x)
    return x


def _scaled_exp(r: Value, terms: Sequence[float], twice_biased: Value) -> Value:
    """`2^n (1 + r P(r))`. Two factors make up `2^n`, so overflow and underflow need no care."""
    half = twice_biased >> 1
    first, second = _with_exponent(half), _with_exponent(twice_biased - half)
    return _muladd(r * first, _polynomial(r, terms), first) * second


def _small_expm1(r: Value) -> Value:
    return _muladd(r * r, _polynomial(r, coefficients.EXPM1[_format(r).width]), r)


def exp(x: Value) -> Value:
    form = _format(x)
    # At the lower limit both factors are exactly zero, which spares -inf a slow underflow.
    x = _clamped(x, -2 * form.bias * _LN2, (form.bias + 2) * _LN2)
    n, twice_biased = _nearest_whole(x, 1 / _LN2, 2 * form.bias)
    return _scaled_exp(_minus_ln2_times(x, n), coefficients.EXP[form.width], twice_biased)


def exp2(x: Value) -> Value:
    form = _format(x)
    x = _clamped(x, -2 * form.bias, form.bias + 2)
    n, twice_biased = _nearest_whole(x, 1, 2 * form.bias)
    return _scaled_exp(x - n, coefficients.EXP2[form.width], twice_biased)


def expm1(x: Value) -> Value:
    form = _format(x)
    clamped = _clamped(x, -_SATURATION, (form.bias + 1.25) * _LN2)
    # 2^n can overflow where the result does not, so work with halves.
    n, biased = _nearest_whole(clamped, 1 / _LN2, form.bias - 1)
    scale = _with_exponent(biased)
    half = _muladd(_small_expm1(_minus_ln2_times(clamped, n)), scale, scale - 0.5)
    # Halving loses the last bit of a subnormal, and the sum loses the sign of a zero.
    return b.select(abs(x) < 2.0 ** (2 - form.bias), x, half + half)


def tanh(x: Value) -> Value:
    doubled = _at_most(abs(x + x), _SATURATION)
    n, biased = _nearest_whole(doubled, 1 / _LN2, _format(x).bias)
    scale = _with_exponent(biased)
    # One part of log(2) will do: tanh flattens faster than the error grows with n.
    rise = _muladd(_small_expm1(_muladd(n, -_LN2, doubled)), scale, scale - 1)
    return b.apply("copysign", rise / (rise + 2), x)


# Logarithms: x = 2^e m with m near 1, and log(m) is an odd series in s = (m - 1) / (m + 1).


def _is_not_positive_normal(x: Value) -> Value:
    form = _format(x)
    smallest = 1 << form.fraction_bits
    return _to_bits(x) - smallest >= 2 * form.bias * smallest


def _exponent_and_mantissa(x: Value) -> tuple[Value, Value]:
    """For a positive normal `x`. The mantissa lies between sqrt(1/2) and sqrt(2)."""
    form = _format(x)
    lowest = form.bits_of(math.sqrt(0.5))
    # This carries into the exponent field just when the usual mantissa is above sqrt(2).
    bits = _to_bits(x) + (form.bits_of(1) - lowest)
    shifted_exponent = _from_bits((bits >> form.fraction_bits) | form.bits_of(form.rounder))
    mantissa = _from_bits((bits & (2**form.fraction_bits - 1)) + lowest)
    return shifted_exponent - (form.rounder + form.bias), mantissa


def _log_of_mantissa(m: Value, leading: Value) -> Value:
    """`log(m)`, with `leading` in place of its first term `m - 1`."""
    s = (m - 1) / (m + 1)
    series = _polynomial(s * s, coefficients.LOG[_format(m).width])
    # 2 s = (m - 1) - s (m - 1), a form in which the rounding of s hardly shows.
    return _muladd(s * s * s, series, _muladd(-s, m - 1, leading))


def _log_of_normal(x: Value) -> Value:
    e, m = _exponent_and_mantissa(x)
    return _log_of_mantissa(m, _muladd(e, _LN2, m - 1))


def log(x: Value) -> Value:
    return _libm_where(_is_not_positive_normal(x), _log_of_normal(x), "log", x)


def log2(x: Value) -> Value:
    e, m = _exponent_and_mantissa(x)
    usual = _muladd(_log_of_mantissa(m, m - 1), 1 / _LN2, e)
    return _libm_where(_is_not_positive_normal(x), usual, "log2", x)


def log10(x: Value) -> Value:
    e, m = _exponent_and_mantissa(x)
    # With one part, powers of ten would not give whole numbers.
    high, low = coefficients.LOG10_2_PARTS[_format(x).width]
    usual = _muladd(e, high, _muladd(_log_of_mantissa(m, m - 1), math.log10(math.e), e * low))
    return _libm_where(_is_not_positive_normal(x), usual, "log10", x)


def log1p(x: Value) -> Value:
    rounded = x + 1
    lost = x - (rounded - 1)
    usual = b.apply("copysign", _log_of_normal(rounded) + lost / rounded, x)
    return _libm_where(_is_not_positive_normal(rounded), usual, "log1p", x)


def _long_log(x: Value) -> tuple[Value, Value]:
    """`log(x)` as a sum of two, with about as many extra bits as an exponent has."""
    width = _format(x).width
    cubic, *higher = coefficients.LONG_LOG[width]
    ln2_high, ln2_low = coefficients.LN2_PARTS[width]
    e, m = _exponent_and_mantissa(x)
    s = (m - 1) / (m + 1)
    square = s * s
    cube = square * s
    head = _fma(cube, cubic, s + s)
    high = _muladd(e, ln2_high, head)

    # What each of those roundings took from the logarithm.
    quotient_error = _fma(-s, m - 1, (m - 1) - (s + s)) / (s + 1)
    cube_error = _muladd(_fma(s, s, -square), s, _fma(square, s, -cube))
    head_error = _fma(cube, cubic, (s + s) - head)
    high_error = _muladd(e, ln2_high, -high) + head
    errors = _muladd(cube_error, cubic, head_error) + _muladd(e, ln2_low, high_error)
    return high, _muladd(cube * square, _polynomial(square, higher), errors + quotient_error)


def pow_(x: Value, y: Value) -> Value:
    form = _format(x)
    ln2_high, ln2_low = coefficients.LN2_PARTS[form.width]
    high, low = _long_log(x)
    estimate = y * (high + low)
    n, biased = _nearest_whole(estimate, 1 / _LN2, form.bias)
    r = _fma(y, high, n * -ln2_high) + _muladd(n, -ln2_low, y * low)
    usual = (_small_expm1(r) + 1) * _with_exponent(biased)
    in_range = abs(estimate) < (form.bias - 1) * _LN2
    return _libm_where(_is_not_positive_normal(x) | ~in_range, usual, "pow", x, y)


# Sine and cosine: x = r + n pi / 2. The builder shares all but the last few ops between them.


def _turned_sine(x: Value, quarter_turns: int, name: str) -> Value:
    form = _format(x)
    high, middle, low = coefficients.HALF_PI_PARTS[form.width]
    n, quadrant = _nearest_whole(x, 2 / math.pi)
    r = _muladd(n, -low, _fma(n, -middle, _fma(n, -high, x)))
    sine = r * _polynomial(r * r, (1, *coefficients.SIN[form.width]))
    cosine = _polynomial(r * r, (1, *coefficients.COS[form.width]))
    # As a float this is 0, 2, -0 or -2. On a test of bits, a scalar select would become a branch.
    top_bits = (quadrant + quarter_turns) << (form.width - 2)
    unsigned = b.select(abs(_from_bits(top_bits)) < 1, sine, cosine)
    usual = _from_bits(_to_bits(unsigned) ^ (top_bits & (1 << (form.width - 1))))
    return _libm_where(abs(x) > form.largest_angle, usual, name, x)


def sin(x: Value) -> Value:
    return _turned_sine(x, 0, "sin")


def cos(x: Value) -> Value:
    return _turned_sine(x, 1, "cos")


VECTOR_MATHS: dict[str, Callable[..., Value]] = {
    "exp": exp,
    "exp2": exp2,
    "expm1": expm1,
    "tanh": tanh,
    "log": log,
    "log2": log2,
    "log10": log10,
    "log1p": log1p,
    "pow": pow_,
    "sin": sin,
    "cos": cos,
}
