"""The vocabulary on NumPy's scalars, for the host and for simulated kernels."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from ...ir.primitives import PRIMITIVES
from . import TYPES

_RENAMED: dict[str, Callable[..., Any]] = {
    "mul": np.multiply,
    "fma": lambda x, y, z: x * y + z,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "lgamma": special.gammaln,
    "tgamma": special.gamma,
    "pow": np.power,
    **{
        f"a{name}": getattr(np, f"arc{name}")
        for name in ["sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh"]
    },
}
_UPDATES: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "send": np.add,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "inc": lambda old, limit: 0 if old >= limit else old + 1,
    "dec": lambda old, limit: limit if old == 0 or old > limit else old - 1,
    "exch": lambda old, x: x,
    "cas": lambda old, expected, x: x if old == expected else old,
    "max": max,
    "min": min,
    "nanmax": np.fmax,
    "nanmin": np.fmin,
}


def _conversion(kind: Any) -> Callable[[Any], Any]:
    def convert(x: Any) -> Any:
        try:
            return kind(x)
        except (ValueError, OverflowError):  # In C the result is undefined, and no error.
            return kind(0)

    return convert


def _atomic(update: Callable[..., Any]) -> Callable[..., Any]:
    def apply(buffer: Any, index: int, *args: Any) -> Any:
        old = buffer[index]
        buffer[index] = update(old, *args)
        return old

    return apply


def element_dtype(like: Any) -> np.dtype[Any]:
    return like.dtype if isinstance(like, np.generic) else np.dtype("O", metadata={"inner": like})


WORDS: dict[str, Any] = {
    **{name: _conversion(getattr(np, name)) for name in TYPES},
    **{
        name: function
        for name, primitive in PRIMITIVES.items()
        if primitive.kinds == "f" and (function := getattr(np, name, getattr(special, name, None)))
    },
    **_RENAMED,
    **{f"atomic_{name}": _atomic(update) for name, update in _UPDATES.items()},
    "inf": math.inf,
    "nan": math.nan,
    "range": lambda *args: map(np.int64, builtins.range(*args)),
    "select": lambda test, x, y: x if test else y,
    "bitcast": lambda x, like: x.view(like.dtype),
    "null": lambda like: np.empty(0, element_dtype(like)),
    "sub_buffer": lambda buffer, start, size: buffer[start : start + max(size, 0)],
    "address_of": lambda buffer: np.int64(buffer.ctypes.data),
}
