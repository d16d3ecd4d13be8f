"""Views that reorder, add, reverse or repeat axes. Which axes may be known only at run time."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numba import types
from numpy.lib import stride_tricks

from ..frontend.models import Call, attribute, model
from ..frontend.values import NONE, NotModelled, NumbaType, Typed, is_number
from ..ir import builder as b
from ..ir.core import ONE, ZERO, AffineMap, Value, constant
from ..ir.types import I64
from . import arrays
from .arrays import Shape, as_index, as_indices, require_arrays, strided, viewed
from .shapes import flat

# Where the axes of an array go, by the least rank wanted and its own.
_AT_LEAST = {(2, 1): [1], (3, 1): [1], (3, 2): [0, 1]}


def _count(conditions: Sequence[Value]) -> Value:
    return sum((b.cast(condition, I64) for condition in conditions), ZERO)


def checked_axes(given: Sequence[Value], rank: int) -> list[Value]:
    """Axes as the user wrote them, counted from the start."""
    axes: list[Value] = []
    for axis in given:
        # Numba raises `ValueError` in some functions and `IndexError` in others. This is both.
        b.require((axis >= -rank) & (axis < rank), np.exceptions.AxisError, "axis is out of bounds")
        axes.append(b.apply("wrap", axis, rank))
        b.require(b.all_of(map(axes[-1].differs, axes[:-1])), ValueError, "repeated axis")
    return axes


def rearranged(a: Typed, places: Sequence[Value], rank: int, type_: NumbaType = None) -> Typed:
    """The view whose axis `places[k]` is axis `k` of `a`. Its other axes have length 1."""
    shape: list[Value] = [ONE] * rank
    for place, length in zip(places, a.shape):
        shape = [b.select(place.equals(d), length, shape[d]) for d in range(rank)]
    rows = ((ZERO, *(b.cast(place.equals(d), I64) for d in range(rank))) for place in places)
    return viewed(a, type_ or strided(a, rank), shape, AffineMap(rank, tuple(rows)))


def _skipping(place: Value, taken: Sequence[Value]) -> Value:
    """The index of the free axis number `place`, when those in `taken` are not free."""
    found = place
    for _ in taken:
        found = place + _count([axis <= found for axis in taken])
    return found


def moved(
    a: Typed, sources: Sequence[Value], targets: Sequence[Value], type_: NumbaType = None
) -> Typed:
    """The view with axes `sources` at `targets`, and the others in their old order."""
    places = []
    for k in range(len(a.shape)):
        place = _skipping(k - _count([source < k for source in sources]), targets)
        for source, target in zip(sources, targets):
            place = b.select(source.equals(k), target, place)
        places.append(place)
    return rearranged(a, places, len(places), type_)


def with_new_axis(a: Typed, axis: Value, type_: NumbaType = None) -> Typed:
    rank = len(a.shape)
    axes = checked_axes([axis], rank + 1)
    return rearranged(a, [_skipping(constant(k), axes) for k in range(rank)], rank + 1, type_)


def with_rank(a: Typed, least: int, type_: NumbaType = None) -> Typed:
    rank = len(a.shape)
    places = _AT_LEAST.get((least, rank), range(rank))
    return rearranged(a, [constant(place) for place in places], max(rank, least), type_)


@attribute("T")
@model(np.transpose, ".transpose")
def transpose(call: Call, a: Typed, *order: Typed, axes: Typed = NONE) -> Typed:
    places: list[Value] = [constant(k) for k in range(len(a.shape))]
    given = [value for value in (*order, axes) if value.type != types.none]
    sources = checked_axes(as_indices(*given), len(places)) if given else places[::-1]
    if len(sources) != len(places):
        raise NotModelled
    return moved(a, sources, places, call.result)


@model(np.moveaxis)
def move_axis(call: Call, a: Typed, source: Typed, destination: Typed) -> Typed:
    ends = (checked_axes([as_index(end)], len(a.shape)) for end in (source, destination))
    return moved(a, next(ends), next(ends), call.result)


@model(np.swapaxes)
def swap_axes(call: Call, a: Typed, axis1: Typed, axis2: Typed) -> Typed:
    pair = [checked_axes([as_index(axis)], len(a.shape))[0] for axis in (axis1, axis2)]
    places = [
        b.select(pair[0].equals(k), pair[1], b.select(pair[1].equals(k), pair[0], k))
        for k in range(len(a.shape))
    ]
    return rearranged(a, places, len(places), call.result)


@model(np.expand_dims)
def expand_dims(call: Call, a: Typed, axis: Typed) -> Typed:
    return with_new_axis(a, as_index(axis), call.result)


@model(np.atleast_1d, np.atleast_2d, np.atleast_3d)
def at_least(call: Call, *given: Typed) -> Typed:
    least, results = int(call.callee.__name__[-2]), call.result if given[1:] else [call.result]
    views = (with_rank(a, least, type_) for a, type_ in zip(given, results))
    return Typed.joining(call.result, views)


@model(np.flip)
def flip(call: Call, m: Typed) -> Typed:
    rank = len(m.shape)
    rows = zip(m.shape, AffineMap.identity(rank).rows)
    backwards = tuple((length - 1, *(-step for step in row[1:])) for length, row in rows)
    return viewed(m, call.result, m.shape, AffineMap(rank, backwards))


def _stretched(call: Call, value: Typed, shape: Shape, type_: NumbaType) -> Typed:
    array = call.frame.call(np.asarray, value) if is_number(value.type) else value
    if len(array.shape) > len(shape) or type_.layout != "A":
        raise NotModelled
    return Typed.of_array(type_, arrays.broadcast(array, shape).array)


@model(np.broadcast_to)
def broadcast_to(call: Call, array: Typed, shape: Typed) -> Typed:
    lengths = as_indices(shape)
    b.require(b.all_of(length >= 0 for length in lengths), ValueError, "negative shape")
    return _stretched(call, array, lengths, call.result)


@model(stride_tricks.sliding_window_view)
def windows(call: Call, x: Typed, window_shape: Typed, axis: Typed = NONE) -> Typed:
    shape, widths = list(x.shape), as_indices(window_shape)
    given = map(constant, range(len(shape))) if axis.type == types.none else as_indices(axis)
    axes = [checked_axes([one], len(shape))[0] for one in given]
    if len(axes) != len(widths):
        raise NotModelled
    for along, width in zip(axes, widths):
        shape = [b.select(along.equals(k), n - width + 1, n) for k, n in enumerate(shape)]
        fits = b.all_of(along.differs(k) | (n > 0) for k, n in enumerate(shape))
        b.require(fits & (width >= 0), ValueError, "window_shape does not fit the array")
    rows = (
        (*row, *(b.cast(along.equals(k), I64) for along in axes))
        for k, row in enumerate(AffineMap.identity(len(shape)).rows)
    )
    return viewed(x, call.result, shape + widths, AffineMap(call.result.ndim, tuple(rows)))


@model(stride_tricks.as_strided)
def as_strided(call: Call, x: Typed, shape: Typed = NONE, strides: Typed = NONE) -> Typed:
    """Only whole elements of `x` itself have shadows, so the view has to stay on those."""
    require_arrays(x)
    if not call.lifting or x.type.layout != "C":
        raise NotModelled
    lengths = x.shape if shape.type == types.none else as_indices(shape)
    size, pitches = x.type.dtype.bitwidth // 8, as_indices(strides)
    steps = [pitch // size for pitch in pitches]
    last = sum(((length - 1) * step for length, step in zip(lengths, steps)), ZERO)
    whole = b.all_of((pitch % size).equals(0) & (pitch >= 0) for pitch in pitches)
    inside = (last < b.product(x.shape)) | b.product(lengths).equals(0)
    b.require(whole & inside, IndexError, "as_strided leaves the elements of its array")
    return viewed(flat(x), call.result, lengths, AffineMap(len(steps), ((ZERO, *steps),)))
