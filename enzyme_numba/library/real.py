"""Functions of real numbers, under NumPy's names. Operands share one type, and nothing raises."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import TypeVar

from ..ir import builder as b
from ..ir.core import FALSE, TRUE, Value, constant, number_of
from ..ir.primitives import ELEMENTARY, LIBM
from ..ir.types import BOOL, is_float

Number = TypeVar("Number")
MOST_MULTIPLICATIONS = 4  # Up to this exponent, products stay within the error allowed to `pow`.


def is_nan(x: Value) -> Value:
    return x.differs(x) if is_float(x.type) else FALSE


def by_squaring(x: Number, exponent: int, times: Callable[[Number, Number], Number]) -> Number:
    """A positive power, multiplied in the order that Numba does."""
    factors = []
    for place, bit in enumerate(reversed(f"{exponent:b}")):
        x = times(x, x) if place else x
        factors += [x] * int(bit)
    return reduce(times, factors)


def whole_power(x: Value, exponent: int) -> Value:
    result = by_squaring(x, abs(exponent), Value.__mul__) if exponent else constant(1, x.type)
    return 1 / result if exponent < 0 else result


def _power(x: Value, y: Value) -> Value:
    exponent = number_of(y)
    if exponent in range(-MOST_MULTIPLICATIONS + 2, MOST_MULTIPLICATIONS + 1):
        return whole_power(x, int(exponent))
    if exponent == 0.5:
        return b.select(x.equals(-math.inf), math.inf, b.apply("sqrt", x + 0.0))
    return b.apply("pow", x, y)


def _remainder(x: Value, y: Value) -> Value:
    if not is_float(x.type):
        return x % y
    rest = b.apply("fmod", x, y)
    signed_zero = b.apply("copysign", 0, y)
    return b.select(
        rest.equals(0), rest + signed_zero, b.select((rest < 0) ^ (y < 0), rest + y, rest)
    )


def _floor_divide(x: Value, y: Value) -> Value:
    if not is_float(x.type):
        return x // y
    return b.apply("rint", b.select(y.equals(0), x, x - _remainder(x, y)) / y)


def _rounding(name: str) -> Callable[[Value], Value]:
    return lambda x: b.apply(name, x) if is_float(x.type) else x


def _extreme(name: str, nan_wins: bool | None, x: Value, y: Value) -> Value:
    """A tie goes to `x`. With `nan_wins` None, so does anything with a NaN, as in Python."""
    if x.type == BOOL:
        return x | y if name == "max" else x & y
    if not is_float(x.type):
        return b.apply(name, x, y)
    better = y > x if name == "max" else y < x
    return b.select(better if nan_wins is None else better | is_nan(y if nan_wins else x), y, x)


def _sign(x: Value) -> Value:
    sign = b.cast(x > 0, x.type) - b.cast(x < 0, x.type)
    return b.select(is_nan(x), constant(math.nan, x.type), sign) if is_float(x.type) else sign


def _log_add(log1p_of_power: Callable[[Value], Value], x: Value, y: Value) -> Value:
    """Written so that equal operands get half of the derivative each."""
    high, low = b.select(x < y, y, x), b.select(x < y, x, y)
    both_infinite = x.equals(y) & abs(x).equals(math.inf)
    return b.select(both_infinite, x, high + log1p_of_power(low - high))


def _sinc(x: Value) -> Value:
    """Near 0 the derivatives of the quotient cancel, so its series is used there."""
    angle = x * math.pi
    series: Value = constant(1, x.type)
    for order in range(10, 0, -2):
        series = 1 - angle * angle * series * (1 / (order * (order + 1)))
    return b.select(abs(angle) < 0.1, series, b.apply("sin", angle) / angle)


def _truth(x: Value) -> Value:
    return b.cast(x, BOOL)


def _primitive(name: str) -> Callable[..., Value]:
    return partial(b.apply, name)


_SAME_NAME = [name for name in (*LIBM, *ELEMENTARY, "sqrt", "copysign") if name != "pow"]
_RENAMED = {
    "subtract": "sub",
    "divide": "div",
    "negative": "neg",
    "fabs": "abs",
    "gamma": "tgamma",
    "less": "lt",
    "less_equal": "le",
    "equal": "eq",
    "not_equal": "ne",
    "bitwise_and": "and",
    "bitwise_or": "or",
    "bitwise_xor": "xor",
    "invert": "not",
    "left_shift": "shl",
    "right_shift": "shr",
    **{f"arc{name}": f"a{name}" for name in ["sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh"]},
}

REAL: dict[str, Callable[..., Value]] = {
    **{name: _primitive(name) for name in _SAME_NAME},
    **{name: _primitive(primitive) for name, primitive in _RENAMED.items()},
    **{name: _rounding(name) for name in ("floor", "ceil", "trunc", "rint")},
    "add": lambda x, y: x | y if x.type == BOOL else x + y,
    "multiply": lambda x, y: x & y if x.type == BOOL else x * y,
    "absolute": lambda x: x if x.scalar_type.kind in "bu" else abs(x),
    "positive": lambda x: x,
    "conjugate": lambda x: x,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "power": _power,
    "float_power": _power,
    "remainder": _remainder,
    "floor_divide": _floor_divide,
    "greater": lambda x, y: x > y,
    "greater_equal": lambda x, y: x >= y,
    "max": partial(_extreme, "max", None),
    "min": partial(_extreme, "min", None),
    "maximum": partial(_extreme, "max", True),
    "minimum": partial(_extreme, "min", True),
    "fmax": partial(_extreme, "max", False),
    "fmin": partial(_extreme, "min", False),
    "sign": _sign,
    "sinc": _sinc,
    "signbit": lambda x: b.apply("copysign", 1, x) < 0,
    "isnan": is_nan,
    "isinf": lambda x: abs(x).equals(math.inf) if is_float(x.type) else FALSE,
    "isfinite": lambda x: abs(x) < math.inf if is_float(x.type) else TRUE,
    "logical_and": lambda x, y: _truth(x) & _truth(y),
    "logical_or": lambda x, y: _truth(x) | _truth(y),
    "logical_xor": lambda x, y: _truth(x) ^ _truth(y),
    "logical_not": lambda x: ~_truth(x),
    "logaddexp": partial(_log_add, lambda d: b.apply("log1p", b.apply("exp", d))),
    "logaddexp2": partial(_log_add, lambda d: b.apply("log1p", b.apply("exp2", d)) / math.log(2)),
    **dict.fromkeys(("degrees", "rad2deg"), lambda x: x * (180 / math.pi)),
    **dict.fromkeys(("radians", "deg2rad"), lambda x: x * (math.pi / 180)),
}
FLOATS_ONLY = {*_SAME_NAME, "divide", "reciprocal", "power", "signbit"}
