"""What the families of functions share: the fields of a float, polynomials and branches."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...ir import builder as b
from ...ir.builder import Operand
from ...ir.core import Value, constant
from ...ir.types import ScalarType

_LONGEST_CHAIN = 6
LN2 = math.log(2)


class Format(NamedTuple):
    """An IEEE binary format."""

    width: int
    fraction_bits: int
    bias: int
    largest_angle: float  # Up to here, three parts of pi / 2 are enough.

    @property
    def rounder(self) -> float:
        """Adding this rounds a number to a whole one, which lands in the low bits of the sum."""
        return 1.5 * 2**self.fraction_bits

    @property
    def lift(self) -> int:
        """This many doublings make a normal number of anything that does not round to zero."""
        return self.fraction_bits + 2

    @property
    def sign_bit(self) -> int:
        return 1 << (self.width - 1)

    def bits_of(self, number: float) -> int:
        """The encoding of a positive normal number, rounded down."""
        half_mantissa, exponent = math.frexp(number)
        fraction = int(math.ldexp(2 * half_mantissa - 1, self.fraction_bits))
        return ((exponent - 1 + self.bias) << self.fraction_bits) + fraction


_FORMATS = {32: Format(32, 23, 127, 2.0**16), 64: Format(64, 52, 1023, 2.0**40)}


def format_of(x: Value) -> Format:
    return _FORMATS[x.scalar_type.bits]


def to_bits(x: Value) -> Value:
    return b.bitcast(x, ScalarType("u", x.scalar_type.bits))


def from_bits(bits: Value) -> Value:
    return b.bitcast(bits, ScalarType("f", bits.scalar_type.bits))


def muladd(x: Operand, y: Operand, z: Operand) -> Value:
    return b.apply("muladd", x, y, z)


def fma(x: Operand, y: Operand, z: Operand) -> Value:
    return b.apply("fma", x, y, z)


def copysign(size: Operand, sign: Value) -> Value:
    return b.apply("copysign", size, sign)


def signed_like(size: Value, sign: Value) -> Value:
    """`copysign` for a `size` whose sign bit is clear, which saves a vector one op."""
    if size.lanes == 1:
        return copysign(size, sign)
    return from_bits(to_bits(size) | (to_bits(sign) & format_of(size).sign_bit))


def less_one(x: Value) -> Value:
    """`x - 1`, but -0 at 1, so that adding it keeps the sign of a zero."""
    return -(1 - x)


def at_most(x: Value, limit: float) -> Value:
    """NaN stays NaN."""
    return b.select(x > limit, limit, x)


def at_least(x: Value, limit: float) -> Value:
    """NaN stays NaN."""
    return b.select(x < limit, limit, x)


def sum_of_powers(x: Value, terms: Sequence[Operand]) -> Value:
    """Horner's rule, after steps of Estrin's scheme if there are many terms.

    Each step pairs up the terms, which nearly halves the latency for one more product.
    """
    if len(terms) > _LONGEST_CHAIN:
        pairs = [sum_of_powers(x, terms[k : k + 2]) for k in range(0, len(terms), 2)]
        return sum_of_powers(x * x, pairs)
    *lower, top = terms
    total = top if isinstance(top, Value) else constant(top, x.type)
    for term in reversed(lower):
        total = muladd(total, x, term)
    return total


def polynomial(x: Value, terms: Sequence[float]) -> Value:
    """The constant term comes last, so that only one rounding is of the size of the result."""
    return muladd(sum_of_powers(x, terms[1:]), x, terms[0])


def odd_series(r: Value, square: Value, terms: Sequence[float]) -> Value:
    """`r + r^3 P(r^2)`."""
    return muladd(r * square, polynomial(square, terms), r)


def where(condition: Value, special: Callable[[], Value], usual: Value, rare: bool = True) -> Value:
    """`special()` runs only if some lane needs it."""
    (result,) = b.if_else(
        b.any_lane(condition),
        lambda: [b.select(condition, special(), usual)],
        lambda: [usual],
        rare,
    )
    return result


def libm_where(rare: Value, usual: Value, name: str, *args: Value) -> Value:
    return where(rare, lambda: b.apply(name, *args), usual)


def nearest_whole(x: Value, factor: float, offset: int = 0) -> tuple[Value, Value]:
    """The whole `n` nearest `x * factor`, and an integer with the low bits of `n + offset`."""
    rounder = format_of(x).rounder + offset
    shifted = x + rounder if factor == 1 else muladd(x, factor, rounder)
    return shifted - rounder, to_bits(shifted)


def with_exponent(biased: Value) -> Value:
    """The power of two whose exponent field is the low bits of `biased`."""
    return from_bits(biased << format_of(biased).fraction_bits)


def is_not_positive_normal(x: Value) -> Value:
    form = format_of(x)
    smallest = 1 << form.fraction_bits
    return to_bits(x) - smallest >= 2 * form.bias * smallest
