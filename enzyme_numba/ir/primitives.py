"""The table of scalar operations. Operands share one type, and none can trap."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple


class Primitive(NamedTuple):
    """`kinds` are the scalar kinds it takes; `cost` is in units of one addition."""

    arity: int
    kinds: str
    cost: int = 1
    evaluate: Callable[..., Any] | None = None
    compares: bool = False


LIBM_COST = 40
# The CPU calls these one lane at a time.
LIBM = {
    "lgamma": Primitive(1, "f", LIBM_COST),
    "tgamma": Primitive(1, "f", LIBM_COST),
    "nextafter": Primitive(2, "f", LIBM_COST),
}
# `library/vector_maths` spells these out for the CPU.
ELEMENTARY = {
    "exp": Primitive(1, "f", 22, math.exp),
    "exp2": Primitive(1, "f", 22, math.exp2),
    "expm1": Primitive(1, "f", 24, math.expm1),
    "log": Primitive(1, "f", 28, math.log),
    "log2": Primitive(1, "f", 30, math.log2),
    "log10": Primitive(1, "f", 32, math.log10),
    "log1p": Primitive(1, "f", 32, math.log1p),
    "sin": Primitive(1, "f", 30, math.sin),
    "cos": Primitive(1, "f", 30, math.cos),
    "tan": Primitive(1, "f", 32),
    "asin": Primitive(1, "f", 40),
    "acos": Primitive(1, "f", 42),
    "atan": Primitive(1, "f", 40),
    "atan2": Primitive(2, "f", 46),
    "sinh": Primitive(1, "f", 30),
    "cosh": Primitive(1, "f", 28),
    "tanh": Primitive(1, "f", 28, math.tanh),
    "asinh": Primitive(1, "f", 60),
    "acosh": Primitive(1, "f", 52),
    "atanh": Primitive(1, "f", 46),
    "erf": Primitive(1, "f", 56),
    "erfc": Primitive(1, "f", 68),
    "pow": Primitive(2, "f", 80, math.pow),
    "cbrt": Primitive(1, "f", 46),
    "hypot": Primitive(2, "f", 18),
    "fmod": Primitive(2, "f", 22),
}
# Only kernels use these.
LIBDEVICE = dict.fromkeys(("rsqrt", "reciprocal"), Primitive(1, "f", 4)) | {
    name: Primitive(1, "f", LIBM_COST)
    for name in ["erfinv", "erfcinv", "erfcx", "j0", "j1", "y0", "y1"]
}

PRIMITIVES = {
    **LIBM,
    **ELEMENTARY,
    **LIBDEVICE,
    "add": Primitive(2, "iuf", 1, operator.add),
    "sub": Primitive(2, "iuf", 1, operator.sub),
    "mul": Primitive(2, "iuf", 1, operator.mul),
    "neg": Primitive(1, "iuf", 1, operator.neg),
    "abs": Primitive(1, "iuf", 1, abs),
    "div": Primitive(2, "f", 8, operator.truediv),
    # An addition that may fuse with a product, as those of sums and of derivatives may.
    "plus": Primitive(2, "f", 1, operator.add),
    # A product that is zero if either factor is, even when the other is infinite or NaN.
    "strong_mul": Primitive(2, "f", 2),
    # `a * b + c`. The first always rounds once; the second does where the target has that for free.
    "fma": Primitive(3, "f"),
    "muladd": Primitive(3, "f"),
    # The identity, with no derivative.
    "detach": Primitive(1, "f", 0, lambda x: x),
    # The first operand, with the derivative of the second. None outlasts differentiation.
    "graft": Primitive(2, "f", 0),
    # The same for two operands that are equal, so it holds for derivatives of any order.
    "known": Primitive(2, "f", 0),
    # These two round down, as in Python, and give 0 for a zero divisor.
    "floordiv": Primitive(2, "iu", 16, operator.floordiv),
    "mod": Primitive(2, "iu", 16, operator.mod),
    # A negative index counts from the end.
    "wrap": Primitive(2, "i", 2, lambda index, length: index + length * (index < 0)),
    "min": Primitive(2, "iu", 1, min),
    "max": Primitive(2, "iu", 1, max),
    "and": Primitive(2, "biu", 1, operator.and_),
    "or": Primitive(2, "biu", 1, operator.or_),
    "xor": Primitive(2, "biu", 1, operator.xor),
    "not": Primitive(1, "biu", 1, lambda x: not x if isinstance(x, bool) else ~x),
    "shl": Primitive(2, "iu"),
    "shr": Primitive(2, "iu", 1, operator.rshift),
    "lt": Primitive(2, "biuf", 1, operator.lt, compares=True),
    "le": Primitive(2, "biuf", 1, operator.le, compares=True),
    "eq": Primitive(2, "biuf", 1, operator.eq, compares=True),
    "ne": Primitive(2, "biuf", 1, operator.ne, compares=True),
    "floor": Primitive(1, "f"),
    "ceil": Primitive(1, "f"),
    "trunc": Primitive(1, "f"),
    "rint": Primitive(1, "f"),
    "copysign": Primitive(2, "f", 2, math.copysign),
    "sqrt": Primitive(1, "f", 12, math.sqrt),
}
