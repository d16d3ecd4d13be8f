"""Subscripts of arrays: elements, slices, index arrays and masks."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numba import types

from ..frontend.casts import LARGEST
from ..frontend.models import Call, attribute, model
from ..frontend.values import NONE, NotModelled, Typed, is_array, is_number
from ..ir import builder as b
from ..ir import ops
from ..ir.core import ONE, ZERO, AffineMap, Value, constant, number_of
from . import arrays
from .arrays import Shape, as_index, broadcast, element, fill_by, require_arrays


def position(index: Value, length: Value) -> Value:
    """An index as the user wrote it, checked and counted from the start."""
    return b.apply("wrap", b.one(ops.CheckIndex(index, length)), length)


def steps_between(start: Value, stop: Value, step: Value) -> Value:
    """`len(range(start, stop, step))`, except that it may be negative when that is zero."""
    return b.if_else(
        step > 0,
        lambda: [(stop - start + (step - 1)) // step],
        lambda: [(start - stop + (-step - 1)) // -step],
    )[0]


# Slices


@model(slice)
def make_slice(call: Call, *args: Typed) -> Typed:
    start, stop, step = (*args, NONE)[:3] if len(args) > 1 else (NONE, *args, NONE, NONE)[:3]
    stride = ONE if step.type == types.none else as_index(step)
    first = b.select(stride < 0, constant(LARGEST), ZERO)
    last = b.select(stride < 0, constant(-LARGEST - 1), constant(LARGEST))
    ends = (
        end if given.type == types.none else as_index(given)
        for given, end in ((start, first), (stop, last))
    )
    return Typed.of(call.result, *ends, stride)


@attribute("start", "stop", "step")
def slice_field(call: Call, owner: Typed) -> Typed:
    if not isinstance(owner.type, types.SliceType | types.RangeType):
        raise NotModelled
    return owner.members()[("start", "stop", "step").index(call.callee)]


def _slice_of_axis(given: Sequence[Value], length: Value) -> tuple[Value, Value]:
    """The first index and the count. Trimmed ends give counts that are recognisably equal."""
    start, stop, step = given
    b.require(step.differs(0), ValueError, "slice step cannot be zero")
    first, last = number_of(start), number_of(stop)
    if step is ONE and None not in (first, last) and first >= 0 and (last < 0 or last == LARGEST):
        trimmed = first - min(last, 0)
        return start, b.apply("max", length - trimmed, 0) if trimmed else length
    lowest = b.select(step < 0, constant(-1), ZERO)

    def clipped(end: Value) -> Value:
        if number_of(end) in (LARGEST, -LARGEST - 1):
            return length + lowest if number_of(end) > 0 else lowest
        return b.apply("min", b.apply("max", b.apply("wrap", end, length), lowest), length + lowest)

    return clipped(start), b.apply("max", steps_between(clipped(start), clipped(stop), step), 0)


# Subscripts


class _Subscript(NamedTuple):
    """A view for the integers, slices and new axes, and the index arrays for some of its axes."""

    shape: list[Value]
    map: AffineMap
    picks: dict[int, Typed]
    picks_lead: bool  # Their axes move to the front of the result.


def _is_mask(entry: Typed) -> bool:
    return is_array(entry.type) and entry.type.dtype == types.boolean


def _axes_taken(entries: Sequence[Typed]) -> int:
    free = (types.none, types.ellipsis)
    return sum(e.type.ndim if _is_mask(e) else e.type not in free for e in entries)


def _expanded(call: Call, array: Typed, given: Sequence[Typed]) -> list[Typed]:
    """One entry per axis or new axis. Masks become index arrays."""
    entries: list[Typed] = []
    rest = [call.frame.constant(slice(None))] * (array.type.ndim - _axes_taken(given))
    for entry in given:
        if entry.type == types.ellipsis:
            entries, rest = entries + rest, []
        elif _is_mask(entry):
            same = b.all_of(map(Value.equals, entry.shape, array.shape[_axes_taken(entries) :]))
            b.require(same, IndexError, "boolean index did not match indexed array")
            entries += call.frame.call(np.nonzero, entry).members()
        elif is_array(entry.type) and entry.type.ndim == 0:
            entries.append(arrays.get(entry, ()))
        else:
            entries.append(entry)
    return entries + rest


def _are_apart(given: Sequence[Typed]) -> bool:
    """Whether a slice stands between the integers and the index arrays."""
    places = [k for k, e in enumerate(given) if is_array(e.type) or is_number(e.type)]
    if any(entry.type == types.none for entry in given[places[0] : places[-1]]):
        raise NotModelled  # Numba and NumPy disagree about a new axis there.
    return places[-1] - places[0] >= len(places)


def _subscript(call: Call, array: Typed, index: Typed) -> _Subscript:
    require_arrays(array)
    lengths, shape, picks = iter(array.shape), list[Value](), {}
    rows: list[tuple[Value, int | None, Value]] = []
    given = index.members() if isinstance(index.type, types.BaseTuple) else [index]
    for entry in _expanded(call, array, given):
        if entry.type == types.none:
            shape.append(ONE)
        elif isinstance(entry.type, types.SliceType):
            start, count = _slice_of_axis(entry.parts, next(lengths))
            rows.append((start, len(shape), entry.parts[2]))
            shape.append(count)
        elif is_array(entry.type):
            picks[len(shape)] = entry
            rows.append((ZERO, len(shape), ONE))
            shape.append(next(lengths))
        else:
            rows.append((position(as_index(entry), next(lengths)), None, ZERO))
    axes = range(len(shape))
    map_ = tuple(
        (start, *(step if d == axis else ZERO for d in axes)) for start, axis, step in rows
    )
    return _Subscript(shape, AffineMap(len(shape), map_), picks, bool(picks) and _are_apart(given))


def _view(array: Typed, subscript: _Subscript) -> Typed:
    type_ = arrays.strided(array, len(subscript.shape))
    return arrays.viewed(array, type_, subscript.shape, subscript.map)


def _picked(subscript: _Subscript) -> tuple[Shape, Callable[[Sequence[Value]], Shape]]:
    """The shape that the index arrays select, and where in the view each of its points lies."""
    first = 0 if subscript.picks_lead else min(subscript.picks)
    others = [n for axis, n in enumerate(subscript.shape) if axis not in subscript.picks]
    inner = arrays.common_shape(list(subscript.picks.values()))
    picks = {axis: broadcast(pick, inner) for axis, pick in subscript.picks.items()}

    def locate(point: Sequence[Value]) -> Shape:
        here = point[first : first + len(inner)]
        found = [*point[:first], *point[first + len(inner) :]]
        for axis, pick in picks.items():
            found.insert(axis, position(as_index(arrays.get(pick, here)), subscript.shape[axis]))
        return found

    return [*others[:first], *inner, *others[first:]], locate


@model(operator.getitem)
def get_item(call: Call, array: Typed, index: Typed) -> Typed:
    subscript = _subscript(call, array, index)
    if subscript.picks:
        view, (shape, locate) = _view(array, subscript), _picked(subscript)
        return fill_by(
            arrays.allocate(call.result, shape), lambda *at: arrays.get(view, locate(at))
        )
    if is_array(call.result):
        return arrays.viewed(array, call.result, subscript.shape, subscript.map)
    return arrays.get(array, subscript.map(()))


def _same_view(first: Value, second: Value) -> bool:
    x, y = first.owner, second.owner
    if isinstance(x, ops.View) and isinstance(y, ops.View):
        return (x.base, x.shape, x.map) == (y.base, y.shape, y.map)
    return first is second


@model(operator.setitem)
def set_item(call: Call, array: Typed, index: Typed, value: Typed) -> Typed:
    subscript = _subscript(call, array, index)
    if isinstance(value.type, types.Sequence | types.BaseTuple):
        value = call.frame.call(np.array, value)
    if not subscript.shape and is_number(value.type):
        arrays.put(array, subscript.map(()), value)
        return NONE
    view = _view(array, subscript)
    if not subscript.picks and is_array(value.type) and _same_view(view.array, value.array):
        return NONE  # The end of `array[index] += ...`, which has already been done in place.
    # The source may overlap the target. Fusion removes this copy where it cannot.
    source = arrays.copy(value) if is_array(value.type) else value
    if subscript.picks:
        shape, locate = _picked(subscript)
        source = broadcast(source, shape)
        b.generic(shape, lambda *at: arrays.put(view, locate(at), element(source)), "sequential")
    else:
        source = broadcast(source, view.shape)
        fill_by(view, lambda *_: element(source))
    return NONE
