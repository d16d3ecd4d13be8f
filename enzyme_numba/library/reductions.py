"""Sums, moments, products, extremes, scans and differences."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import types

from ..frontend.casts import convert
from ..frontend.effects import name_of
from ..frontend.models import Call, model, rewrite
from ..frontend.values import NONE, NotModelled, NumbaType, Typed, is_array, is_number, scalar_type
from ..ir import builder as b
from ..ir import ops
from ..ir.core import AffineMap, Value, constant, number_of
from ..ir.types import I64
from . import arrays
from .arrays import as_indices, element, known
from .real import is_nan
from .scalars import compute
from .shapes import flat
from .views import checked_axes, moved

_MOST_DIFFERENCES = 4  # Higher orders are left to a loop.


def total(shape: arrays.Shape, type_: NumbaType, term: Callable[[], Typed]) -> Typed:
    return Typed(type_, b.generic(shape, lambda *_: convert(term(), type_).parts, "reduction"))


def _sum_over(a: Typed, axes: Sequence[Value], type_: NumbaType) -> Typed:
    summed = [number_of(axis) for axis in axes]
    if None in summed:
        summed = list(range(type_.ndim, a.type.ndim))
        a = moved(a, axes, [constant(axis) for axis in summed])
    shape = a.shape
    kept = [k for k in range(len(shape)) if k not in summed]
    out = arrays.allocate(type_, [shape[k] for k in kept], zeroed=True)

    def body(*_: Value) -> None:
        for part, term in zip(arrays.components(out), convert(element(a), type_.dtype).parts):
            b.emit(ops.AddTo(part, AffineMap.picking(len(shape), kept), term))

    b.generic(shape, body, ["parallel" if k in kept else "reduction" for k in range(len(shape))])
    return out


def _element_type(call: Call) -> NumbaType:
    type_ = call.result.dtype if is_array(call.result) else call.result
    if not is_number(type_) or isinstance(type_, types.Boolean):
        raise NotModelled
    return type_


def _axes(a: Typed, axis: Typed) -> list[Value]:
    rank = len(a.shape)
    return [] if axis.type == types.none else checked_axes(as_indices(axis), rank)


def _name(call: Call) -> str:
    return name_of(call.callee).lstrip(".")


@model(np.sum, ".sum")
def sum_(call: Call, a: Typed, axis: Typed = NONE, dtype: Typed = NONE) -> Typed:
    type_, axes = _element_type(call), _axes(a, axis)
    if not is_array(call.result):
        return total(a.shape, type_, lambda: element(a))
    if call.result.ndim != a.type.ndim - len(axes) or (not axes and call.result.layout == "A"):
        raise NotModelled
    return _sum_over(a, axes, call.result)


def _average(shape: arrays.Shape, type_: NumbaType, term: Callable[[], Typed]) -> Typed:
    count = Typed.index(b.product(shape))
    return compute("divide", [total(shape, type_, term), count], type_, type_)


@model(np.mean, ".mean")
def mean(call: Call, a: Typed) -> Typed:
    return _average(a.shape, _element_type(call), lambda: element(a))


@model(np.var, ".var")
def variance(call: Call, a: Typed) -> Typed:
    type_, shape, centre = _element_type(call), a.shape, call.frame.call(np.mean, a)
    if call.frame.error_model == "python":
        b.require(b.product(shape) > 0, ZeroDivisionError, "division by zero")

    def squared_distance() -> Typed:
        first, *others = (x * x for x in call.frame.call(operator.sub, element(a), centre).parts)
        return Typed.of(type_, b.cast(sum(others, first), scalar_type(type_)))

    return _average(shape, type_, squared_distance)


@model(np.std, ".std")
def deviation(call: Call, a: Typed) -> Typed:
    return compute("sqrt", [variance(call, a)], call.result, call.result)


@model(np.prod, ".prod", np.cumsum, ".cumsum", np.cumprod, ".cumprod")
def scan(call: Call, a: Typed, axis: Typed = NONE, dtype: Typed = NONE) -> Typed:
    type_, axes = _element_type(call), _axes(a, axis)
    combine, start = ("multiply", 1) if _name(call).endswith("prod") else ("add", 0)
    values = a if axes else flat(a)
    out = whole = arrays.allocate(call.result, values.shape) if is_array(call.result) else None
    if axes and whole:
        values, out = (moved(x, axes, [constant(a.type.ndim - 1)]) for x in (values, whole))

    def along_row(*row: Value) -> tuple[Value, ...]:
        def step(k: Value, *parts: Value) -> tuple[Value, ...]:
            pair = [Typed(type_, parts), arrays.get(values, [*row, k])]
            running = compute(combine, pair, type_, type_)
            if out:
                arrays.put(out, [*row, k], running)
            return running.parts

        last = b.for_loop(values.shape[-1], step, call.frame.constant(start, type_).parts)
        return () if out else last

    rows = values.shape[:-1]
    last = b.generic(rows, along_row) if rows else along_row()
    return whole or Typed(type_, last)


@model(np.diff)
def differences(call: Call, a: Typed, n: Typed = NONE) -> Typed:
    type_, order = _element_type(call), 1 if (given := known(n)) is None else given
    if order not in range(1, _MOST_DIFFERENCES + 1):
        raise NotModelled
    for _ in range(order):
        later, earlier = (
            call.frame.call(operator.getitem, a, Typed.tuple_of([Typed(types.ellipsis), ends]))
            for ends in map(call.frame.constant, (slice(1, None), slice(-1)))
        )
        a = arrays.fill_by(
            arrays.allocate(call.result, later.shape),
            lambda *_: compute("subtract", [element(later), element(earlier)], type_, type_),
        )
    return a


@model(np.max, np.amax, ".max", np.min, np.amin, ".min", np.nanmax, np.nanmin)
def extreme(call: Call, a: Typed) -> Typed:
    name, values, type_ = _name(call)[-3:], flat(a), call.result
    skips_nans, is_complex = _name(call).startswith("nan"), arrays.is_complex(a)
    if is_complex and not call.lifting:
        raise NotModelled
    choice = f"f{name}" if skips_nans or is_complex else name
    complaint = f"zero-size array to reduction operation {name}imum which has no identity"
    b.require(values.shape[0] > 0, ValueError, complaint)

    def step(k: Value, *best: Value) -> list[Value]:
        candidate = arrays.get(values, [k])
        better = compute(choice, [Typed(type_, best), candidate], type_, type_)
        return [*better.parts, b.cast(is_nan(candidate.parts[0]), I64)]

    *best, nans = b.for_loop(values.shape[0], step, arrays.get(values, [constant(0)]).parts)
    if isinstance(type_, types.Float) and not skips_nans:
        best = [b.select(nans > 0, math.nan, *best)]
    return Typed.of(type_, *best)


@rewrite(np.ptp)
def _peak_to_peak(a: Any) -> Any:
    values = np.asarray(a)
    return values.max() - values.min()


def _rewrite_built_in(extreme: Callable[..., Any]) -> None:
    @rewrite(extreme)
    def of_sequence(iterable: Any) -> Any:
        best = iterable[0]
        for item in iterable:
            best = extreme(best, item)
        return best


_rewrite_built_in(max)
_rewrite_built_in(min)
