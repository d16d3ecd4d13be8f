"""Lets the user say that no derivative flows through a value."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from ..frontend.models import Call, model
from ..frontend.values import Typed, is_array, is_number
from ..ir import builder as b
from ..ir.types import is_float
from .arrays import map_elements


def stop_gradient(x: Any) -> Any:
    """A number, or a copy of an array, that derivatives treat as a constant."""
    return x.copy() if isinstance(x, np.ndarray) else x


@overload(stop_gradient)
def _in_jit(x):  # type: ignore[no-untyped-def]
    if isinstance(x, types.Array):
        return lambda x: x.copy()
    return (lambda x: x) if is_number(x) else None


@model(stop_gradient)
def _when_differentiated(call: Call, x: Typed) -> Typed:
    def detached(number: Typed) -> Typed:
        parts = (b.apply("detach", part) if is_float(part.type) else part for part in number.parts)
        return Typed(number.type, tuple(parts))

    return map_elements(call.result, detached, x) if is_array(x.type) else detached(x)
