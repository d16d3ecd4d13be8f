"""The partial derivatives of the primitives, for both modes.

A rule takes the operands and the result `z`. There is one per operand, or None if it has none.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from ..ir.builder import apply, if_else, select
from ..ir.core import Value, constant
from ..ir.ops import Apply
from ..library.special import digamma

Partial = Callable[..., Value | int]
PARTIALS: dict[str, tuple[Partial | None, ...]] = {}


def define_partials(names: str, *rules: Partial | None) -> None:
    PARTIALS.update(dict.fromkeys(names.split(), rules))


def partial(name: str, operand: int, *operands_and_result: Value) -> Value | None:
    rule = PARTIALS[name][operand]
    found = rule(*operands_and_result) if rule else None
    return constant(found, operands_and_result[0].type) if isinstance(found, int) else found


def is_square(op: Apply) -> bool:
    """Its two partials make one, whose factor 2 can fold into a constant or leave a loop."""
    return op.name == "mul" and op.args[0] is op.args[1]


def _sign(x: Value) -> Value:
    """0 at 0, and NaN at NaN."""
    return select(x > 0, constant(1, x.type), select(x < 0, -1, apply("detach", x * 0)))


def _ratio(x: Value, z: Value) -> Value:
    return apply("strong_mul", x, 1 / z)


def _gaussian(x: Value) -> Value:
    return 2 / math.sqrt(math.pi) * apply("exp", -(x * x))


def _power_slope(x: Value, y: Value, z: Value) -> Value:
    """`z / x` costs far less than a power, but near `y = 1` its own slope would cancel out."""
    most = 1e30 if x.scalar_type.bits == 32 else 1e290
    is_usual = (abs(z) > 1 / most) & (abs(z) < most) & (abs(y - 1) > 1e-3) & x.differs(0)
    (lower,) = if_else(~is_usual, lambda: [apply("pow", x, y - 1)], lambda: [z / x], rare=True)
    return apply("strong_mul", y, lower)


define_partials("add plus", lambda x, y, z: 1, lambda x, y, z: 1)
define_partials("sub", lambda x, y, z: 1, lambda x, y, z: -1)
define_partials("mul strong_mul", lambda x, y, z: y, lambda x, y, z: x)
define_partials("muladd", lambda x, y, w, z: y, lambda x, y, w, z: x, lambda x, y, w, z: 1)
define_partials("div", lambda x, y, z: 1 / y, lambda x, y, z: -_ratio(z, y))
define_partials("neg", lambda x, z: -1)
define_partials("abs", lambda x, z: _sign(x))
define_partials("copysign", lambda x, y, z: _sign(x) * apply("copysign", 1, y), None)
define_partials("fmod", lambda x, y, z: 1, lambda x, y, z: -apply("rint", (x - z) / y))
define_partials("nextafter", lambda x, y, z: 1, None)
define_partials("graft known", None, lambda x, y, z: 1)

define_partials("sqrt", lambda x, z: 0.5 / z)
define_partials("cbrt", lambda x, z: 1 / (3 * z * z))
define_partials("hypot", lambda x, y, z: _ratio(x, z), lambda x, y, z: _ratio(y, z))
define_partials("pow", _power_slope, lambda x, y, z: apply("strong_mul", z, apply("log", x)))

define_partials("exp", lambda x, z: z)
define_partials("exp2", lambda x, z: math.log(2) * z)
define_partials("expm1", lambda x, z: apply("exp", x))
define_partials("log", lambda x, z: 1 / x)
define_partials("log2", lambda x, z: 1 / math.log(2) / x)
define_partials("log10", lambda x, z: 1 / math.log(10) / x)
define_partials("log1p", lambda x, z: 1 / (1 + x))

define_partials("sin", lambda x, z: apply("cos", x))
define_partials("cos", lambda x, z: -apply("sin", x))
define_partials("tan", lambda x, z: 1 + z * z)
define_partials("asin", lambda x, z: 1 / apply("sqrt", (1 - x) * (1 + x)))
define_partials("acos", lambda x, z: -1 / apply("sqrt", (1 - x) * (1 + x)))
define_partials("atan", lambda x, z: 1 / (1 + x * x))
define_partials(
    "atan2",
    lambda y, x, z: _ratio(x, x * x + y * y),
    lambda y, x, z: -_ratio(y, x * x + y * y),
)

define_partials("sinh", lambda x, z: apply("cosh", x))
define_partials("cosh", lambda x, z: apply("sinh", x))
define_partials("tanh", lambda x, z: 1 - z * z)
define_partials("asinh", lambda x, z: 1 / apply("hypot", x, 1))
define_partials("acosh", lambda x, z: 1 / (apply("sqrt", x - 1) * apply("sqrt", x + 1)))
define_partials("atanh", lambda x, z: 1 / ((1 - x) * (1 + x)))

define_partials("erf", lambda x, z: _gaussian(x))
define_partials("erfc", lambda x, z: -_gaussian(x))
define_partials("lgamma", lambda x, z: digamma(x))
define_partials("tgamma", lambda x, z: z * digamma(x))

define_partials("rsqrt", lambda x, z: -0.5 * z * z * z)
define_partials("erfinv", lambda x, z: 1 / _gaussian(z))
define_partials("erfcinv", lambda x, z: -1 / _gaussian(z))
define_partials("erfcx", lambda x, z: 2 * x * z - 2 / math.sqrt(math.pi))
define_partials("j0", lambda x, z: -apply("j1", x))
define_partials("j1", lambda x, z: select(x.equals(0), 0.5, apply("j0", x) - z / x))
define_partials("y0", lambda x, z: -apply("y1", x))
define_partials("y1", lambda x, z: apply("y0", x) - z / x)
