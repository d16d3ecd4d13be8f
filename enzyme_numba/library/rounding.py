"""Functions of the digits and the exponent of a float."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numba import types

from ..frontend.casts import convert
from ..frontend.models import Call, model, rewrite
from ..frontend.values import NotModelled, Typed, is_array, is_real
from ..ir import builder as b
from ..ir.types import F64
from .arrays import as_index, map_elements
from .stop_gradient import stop_gradient

_BIAS, _MANTISSA_BITS = 1023, 52


@rewrite(np.round, np.around)
def _round_array(a: Any, decimals: int = 0) -> Any:
    return np.round(stop_gradient(a), decimals)


@rewrite(round)
def _round_number(number: float, ndigits: int) -> float:
    return round(stop_gradient(number), ndigits)


@rewrite(np.spacing)
def _spacing(x: Any) -> Any:
    return np.spacing(stop_gradient(x))


@rewrite(math.frexp)
def _mantissa_and_exponent(x: float) -> tuple[float, int]:
    exponent = math.frexp(stop_gradient(x))[1]
    return math.ldexp(x, -exponent), exponent


def _times_power_of_two(x: Typed, exponent: Typed) -> Typed:
    """Three factors span the whole range of floats, and none of them overflows."""
    if not is_real(x.type):
        raise NotModelled
    value, rest = convert(x, types.float64).value, as_index(exponent)
    for _ in range(3):
        part = b.apply("max", b.apply("min", rest, _BIAS), 1 - _BIAS)
        value, rest = value * b.bitcast(part + _BIAS << _MANTISSA_BITS, F64), rest - part
    return Typed.of(types.float64, value)


@model(math.ldexp, np.ldexp)
def ldexp(call: Call, x: Typed, exponent: Typed) -> Typed:
    if is_array(call.result):
        return map_elements(call.result, _times_power_of_two, x, exponent)
    return convert(_times_power_of_two(x, exponent), call.result)
