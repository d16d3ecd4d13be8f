"""Elementary functions as inline IR, within 4 ulp, for any number of lanes.

A lane's result depends on that lane alone. Nothing here uses a table, or an operation on 64-bit
integers that AVX2 lacks. A primitive emitted here is not expanded again: it becomes a call to libm.
"""

from __future__ import annotations

from collections.abc import Callable

from ...ir.core import Value
from .error_functions import erf, erfc
from .exponentials import exp, exp2, expm1
from .hyperbolic import acosh, asinh, atanh, cosh, sinh, tanh
from .inverse_trigonometric import acos, asin, atan, atan2
from .logarithms import log, log1p, log2, log10
from .powers import cbrt, hypot, pow_
from .remainders import fmod
from .trigonometric import cos, sin, tan

VECTOR_MATHS: dict[str, Callable[..., Value]] = {
    "erf": erf,
    "erfc": erfc,
    "exp": exp,
    "exp2": exp2,
    "expm1": expm1,
    "sinh": sinh,
    "cosh": cosh,
    "tanh": tanh,
    "asinh": asinh,
    "acosh": acosh,
    "atanh": atanh,
    "asin": asin,
    "acos": acos,
    "atan": atan,
    "atan2": atan2,
    "log": log,
    "log2": log2,
    "log10": log10,
    "log1p": log1p,
    "pow": pow_,
    "cbrt": cbrt,
    "hypot": hypot,
    "fmod": fmod,
    "sin": sin,
    "cos": cos,
    "tan": tan,
}
