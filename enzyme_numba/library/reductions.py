"""Sums, products, extremes and scans."""

from __future__ import annotations

import math

import numpy as np
from numba import types

from ..frontend.casts import convert
from ..frontend.models import Call, model
from ..frontend.values import NONE, NotModelled, NumbaType, Typed, is_array, is_number, is_real
from ..ir import builder as b
from ..ir import ops
from ..ir.core import AffineMap, Value, constant
from ..ir.types import I64
from . import arrays
from .arrays import element, known
from .real import is_nan
from .scalars import compute
from .shapes import flat


def total(shape: arrays.Shape, type_: NumbaType, term: Typed) -> Typed:
    return Typed(
        type_, b.generic(shape, lambda *_: convert(element(term), type_).parts, "reduction")
    )


def sum_over(a: Typed, axis: int, type_: NumbaType) -> Typed:
    shape = a.shape
    if not -len(shape) <= axis < len(shape):
        raise NotModelled
    kept = [k for k in range(len(shape)) if k != axis % len(shape)]
    out = arrays.allocate(type_, [shape[k] for k in kept], zeroed=True)

    def body(*_: Value) -> None:
        for part, term in zip(arrays.components(out), convert(element(a), type_.dtype).parts):
            b.emit(ops.AddTo(part, AffineMap.picking(len(shape), kept), term))

    b.generic(shape, body, ["parallel" if k in kept else "reduction" for k in range(len(shape))])
    return out


def _require_arithmetic(type_: NumbaType) -> None:
    if not is_number(type_) or isinstance(type_, types.Boolean):
        raise NotModelled


@model(np.sum, ".sum")
def sum_(call: Call, a: Typed, axis: Typed = NONE, dtype: Typed = NONE) -> Typed:
    _require_arithmetic(call.result.dtype if is_array(call.result) else call.result)
    if is_array(call.result):
        return sum_over(a, known(axis), call.result)
    if known(axis) not in (None, 0, -1):
        raise NotModelled
    return total(a.shape, call.result, a)


@model(np.mean, ".mean")
def mean(call: Call, a: Typed) -> Typed:
    _require_arithmetic(call.result)
    size = b.product(a.shape)
    if call.frame.error_model == "python":
        b.require(size > 0, ZeroDivisionError, "division by zero")
    return compute(
        "divide", [total(a.shape, call.result, a), Typed.index(size)], call.result, call.result
    )


@model(np.prod, ".prod", np.cumsum, ".cumsum", np.cumprod, ".cumprod")
def scan(call: Call, a: Typed) -> Typed:
    name, values = getattr(call.callee, "__name__", call.callee), flat(a)
    type_ = call.result.dtype if is_array(call.result) else call.result
    _require_arithmetic(type_)
    out = arrays.allocate(call.result, values.shape) if is_array(call.result) else None
    combine, start = ("multiply", 1) if name.endswith("prod") else ("add", 0)

    def step(k: Value, *parts: Value) -> tuple[Value, ...]:
        running = compute(combine, [Typed(type_, parts), arrays.get(values, [k])], type_, type_)
        if out:
            arrays.put(out, [k], running)
        return running.parts

    last = b.for_loop(values.shape[0], step, call.frame.constant(start, type_).parts)
    return out or Typed(type_, last)


@model(np.max, np.amax, ".max", np.min, np.amin, ".min")
def extreme(call: Call, a: Typed) -> Typed:
    name, values = getattr(call.callee, "__name__", call.callee)[-3:], flat(a)
    if not is_real(call.result):
        raise NotModelled
    complaint = f"zero-size array to reduction operation {name}imum which has no identity"
    b.require(values.shape[0] > 0, ValueError, complaint)

    def step(k: Value, best: Value) -> list[Value]:
        candidate = arrays.get(values, [k])
        better = compute(name, [Typed.of(call.result, best), candidate], call.result, call.result)
        return [better.value, b.cast(is_nan(candidate.value), I64)]

    best, nans = b.for_loop(values.shape[0], step, arrays.get(values, [constant(0)]).parts)
    if isinstance(call.result, types.Float):
        best = b.select(nans > 0, math.nan, best)
    return Typed.of(call.result, best)
