"""Functions of complex numbers, under NumPy's names, in terms of real and imaginary parts.

Each formula is smooth wherever its function is. So none takes `abs` of a part, whose slope of 0 at
0 would be wrong along a whole axis.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from ..ir import builder as b
from ..ir.core import Value, constant, number_of
from .real import MOST_MULTIPLICATIONS, REAL, by_squaring, is_nan

Complex = tuple[Value, Value]
Unary = Callable[[Complex], Complex]


def _select(condition: Value, z: Complex, w: Complex) -> Complex:
    return b.select(condition, z[0], w[0]), b.select(condition, z[1], w[1])


def _number(real: float, like: Complex) -> Complex:
    return constant(real, like[0].type), constant(0, like[0].type)


def _scaled(z: Complex, factor: Value | float) -> Complex:
    return z[0] * factor, z[1] * factor


def _is(z: Complex, real: float) -> Value:
    return z[0].equals(real) & z[1].equals(0)


def _in_either_part(name: str, z: Complex) -> Value:
    return REAL[name](z[0]) | REAL[name](z[1])


def multiply(z: Complex, w: Complex) -> Complex:
    return z[0] * w[0] - z[1] * w[1], z[0] * w[1] + z[1] * w[0]


def _divide(z: Complex, w: Complex) -> Complex:
    """Smith's method, which forms no square that could overflow."""
    wide = abs(w[0]) >= abs(w[1])
    (x, y), (major, minor) = (_select(wide, v, (v[1], -v[0])) for v in (z, w))
    ratio = b.select(major.equals(0), 0, minor / major)
    scale = major + minor * ratio
    return (x + y * ratio) / scale, (y - x * ratio) / scale


def _modulus(z: Complex) -> Value:
    return b.apply("hypot", *z)


def _phase(z: Complex) -> Value:
    return b.apply("atan2", z[1], z[0])


def _from_polar(modulus: Value, phase: Value) -> Complex:
    stays_real = modulus.equals(math.inf) & phase.equals(0)
    imaginary = b.select(stays_real, phase, modulus * b.apply("sin", phase))
    return modulus * b.apply("cos", phase), imaginary


def _sign(z: Complex) -> Complex:
    return _select(_is(z, 0), _number(0, z), (z[0] / _modulus(z), z[1] / _modulus(z)))


def _exp(z: Complex) -> Complex:
    return _from_polar(b.apply("exp", z[0]), z[1])


def _log(z: Complex) -> Complex:
    return b.apply("log", _modulus(z)), _phase(z)


def _plus(z: Complex, real: float) -> Complex:
    return z[0] + real, z[1]


def _one_minus(z: Complex) -> Complex:
    return 1 - z[0], -z[1]


def _sqrt(z: Complex) -> Complex:
    """The larger part of the root comes from a sum that cannot cancel, and the other from it."""
    x, y = z
    side = b.apply("copysign", 1, y)
    larger = b.apply("sqrt", 0.5 * b.select(x < 0, -x, x) + 0.5 * _modulus(z))
    smaller = b.select(_is(z, 0) | abs(y).equals(math.inf), y, y / (2 * larger))
    return _select(x < 0, (side * smaller, side * larger), (larger, smaller))


def _power(z: Complex, w: Complex) -> Complex:
    exponent = number_of(w[0])
    if exponent in range(1, MOST_MULTIPLICATIONS + 1) and number_of(w[1]) == 0:
        return by_squaring(z, int(exponent), multiply)
    log_modulus, phase = _log(z)
    modulus = b.apply("pow", _modulus(z), w[0]) * b.apply("exp", -(phase * w[1]))
    general = _from_polar(modulus, phase * w[0] + b.apply("strong_mul", log_modulus, w[1]))
    # The polar form has no derivatives at 0, where the lowest powers have ones that are not zero.
    undefined = constant(math.nan, z[0].type)
    at_zero = _select((w[0] < 0) | w[1].differs(0), (undefined, undefined), _number(0, z))
    for low, value in enumerate((_number(1, z), z, multiply(z, z))):
        at_zero = _select(_is(w, low), value, at_zero)
    return _select(_is(z, 0), at_zero, general)


def _hyperbolic(along: str, across: str, z: Complex) -> Complex:
    x, y = z
    return b.apply(along, x) * b.apply("cos", y), b.apply(across, x) * b.apply("sin", y)


_sinh, _cosh = partial(_hyperbolic, "sinh", "cosh"), partial(_hyperbolic, "cosh", "sinh")


def _tanh(z: Complex) -> Complex:
    """From the addition theorem, so that a large real part does not overflow."""
    along, across, sech = b.apply("tanh", z[0]), b.apply("tan", z[1]), 1 / b.apply("cosh", z[0])
    scale = 1 + (along * across) * (along * across)
    return along * (1 + across * across) / scale, across / scale * sech * sech


def _times_i(z: Complex) -> Complex:
    return -z[1], z[0]


def _turned(function: Unary) -> Unary:
    """`-i function(i z)`, which makes a circular function of a hyperbolic one, and the reverse."""

    def turned(z: Complex) -> Complex:
        x, y = function(_times_i(z))
        return y, -x

    return turned


# The inverse functions follow Kahan's "Branch cuts for complex elementary functions".


def _asin(z: Complex) -> Complex:
    (p, q), (r, s) = _sqrt(_one_minus(z)), _sqrt(_plus(z, 1))
    return b.apply("atan2", z[0], p * r - q * s), b.apply("asinh", p * s - q * r)


def _acos(z: Complex) -> Complex:
    (p, q), (r, s) = _sqrt(_one_minus(z)), _sqrt(_plus(z, 1))
    return 2 * b.apply("atan2", p, r), b.apply("asinh", r * q - s * p)


def _acosh(z: Complex) -> Complex:
    (p, q), (r, s) = _sqrt(_plus(z, -1)), _sqrt(_plus(z, 1))
    return b.apply("asinh", p * r + q * s), 2 * b.apply("atan2", q, r)


def _atanh(z: Complex) -> Complex:
    side = b.apply("copysign", 1, z[0])
    x, y = side * z[0], z[1]
    real = b.apply("log1p", 4 * x / ((1 - x) * (1 - x) + y * y))
    return side * real / 4, b.apply("atan2", 2 * y, (1 - x) * (1 + x) - y * y) / 2


def _precedes(last_word: str, z: Complex, w: Complex) -> Value:
    """NumPy's order: by real part, then by imaginary part."""
    ordered = ~(is_nan(z[1]) | is_nan(w[1]))
    return ((z[0] < w[0]) & ordered) | (z[0].equals(w[0]) & b.apply(last_word, z[1], w[1]))


def _extreme(highest: bool, nan_wins: bool, z: Complex, w: Complex) -> Complex:
    z_is_nan, w_is_nan = _in_either_part("isnan", z), _in_either_part("isnan", w)
    holds = _precedes("le", *((w, z) if highest else (z, w)))
    return _select(b.select(z_is_nan | w_is_nan, z_is_nan if nan_wins else w_is_nan, holds), z, w)


def _logical(name: str) -> Callable[..., Value]:
    return lambda *operands: REAL[name](*(~_is(z, 0) for z in operands))


_INVERSES: dict[str, Unary] = {
    "sin": _asin,
    "cos": _acos,
    "tan": _turned(_atanh),
    "sinh": _turned(_asin),
    "cosh": _acosh,
    "tanh": _atanh,
}

COMPLEX: dict[str, Callable[..., Any]] = {
    **{prefix + name: f for name, f in _INVERSES.items() for prefix in ("a", "arc")},
    **{name: _logical(name) for name in REAL if name.startswith("logical_")},
    **{name: partial(map, REAL[name]) for name in ("add", "subtract", "negative", "rint")},
    "positive": lambda z: z,
    "conjugate": lambda z: (z[0], -z[1]),
    "multiply": multiply,
    "square": lambda z: multiply(z, z),
    "divide": _divide,
    "reciprocal": lambda z: _divide(_number(1, z), z),
    "power": _power,
    "float_power": _power,
    "sqrt": _sqrt,
    "absolute": _modulus,
    "phase": _phase,
    "sign": _sign,
    "exp": _exp,
    "exp2": lambda z: _exp(_scaled(z, math.log(2))),
    "expm1": lambda z: _plus(_exp(z), -1),
    "log": _log,
    "log2": lambda z: _scaled(_log(z), 1 / math.log(2)),
    "log10": lambda z: _scaled(_log(z), 1 / math.log(10)),
    "log1p": lambda z: _log(_plus(z, 1)),
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "sin": _turned(_sinh),
    "cos": lambda z: _cosh(_times_i(z)),
    "tan": _turned(_tanh),
    "equal": lambda z, w: z[0].equals(w[0]) & z[1].equals(w[1]),
    "not_equal": lambda z, w: z[0].differs(w[0]) | z[1].differs(w[1]),
    "less": partial(_precedes, "lt"),
    "less_equal": partial(_precedes, "le"),
    "greater": lambda z, w: _precedes("lt", w, z),
    "greater_equal": lambda z, w: _precedes("le", w, z),
    "maximum": partial(_extreme, True, True),
    "minimum": partial(_extreme, False, True),
    "fmax": partial(_extreme, True, False),
    "fmin": partial(_extreme, False, False),
    "isnan": partial(_in_either_part, "isnan"),
    "isinf": partial(_in_either_part, "isinf"),
    "isfinite": lambda z: REAL["isfinite"](z[0]) & REAL["isfinite"](z[1]),
}
