"""A list of floats, or of arrays of them, as a pair: all its numbers in a row, and their shapes.

A list of tuples of those is packed one member after another.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

import numpy as np
from numba import njit, types
from numba.np.unsafe.ndarray import to_fixed_tuple
from numba.typed import List

from ..frontend.translate import Frame
from ..frontend.values import NumbaType, Typed, is_array, is_number, opened_type, part_types
from ..ir import builder as b
from ..ir.core import Value
from ..ir.types import ArrayType, holds_floats

_TUPLES = types.Tuple | types.UniTuple


def is_packable(type_: NumbaType) -> bool:
    return bool(opened_type(type_)) and all(
        (is_number(x) or is_array(x)) and holds_floats(part_types(x)[0])
        for x in (type_.dtype if isinstance(type_.dtype, _TUPLES) else [type_.dtype])
    )


def pack(items: Typed) -> Typed:
    frame, item = Frame.detached(), items.type.dtype
    if isinstance(item, _TUPLES):
        columns = (frame.call(_column, items, frame.constant(k)) for k in range(len(item)))
        return Typed.tuple_of([array for column in columns for array in pack(column).members()])
    if not is_array(item):
        return Typed.tuple_of([frame.call(_numbers_of, items, frame.constant(item))])
    return frame.call(_arrays_of, items, frame.constant(item.dtype), frame.constant(item.ndim))


def unpack(pair: Typed, original: NumbaType) -> Typed:
    """The arrays in the list are contiguous views of the pair's numbers."""
    frame = Frame.detached()
    items = _next_list(frame, iter(pair.members()), original.dtype)
    return frame.call(_as_typed, items) if isinstance(original, types.ListType) else items


def _next_list(frame: Frame, arrays: Iterator[Typed], item: NumbaType) -> Typed:
    if isinstance(item, _TUPLES):
        first, *others = (_next_list(frame, arrays, member) for member in item)
        return reduce(partial(frame.call, _with_column), others, frame.call(_as_tuples, first))
    if not is_array(item):
        return frame.call(_as_numbers, next(arrays))
    no_lengths = frame.constant((0,) * item.ndim, types.UniTuple(types.intp, item.ndim))
    return frame.call(_as_arrays, next(arrays), next(arrays), no_lengths)


def for_each_array(items: Typed, body: Callable[[Value], None]) -> None:
    """Emit a loop over the arrays that a list holds."""
    frame = Frame.detached()

    def visit(k: Value) -> None:
        for part in frame.call(operator.getitem, items, Typed.index(k)).parts:
            if isinstance(part.type, ArrayType):
                body(part)

    b.for_loop(frame.call(len, items).value, visit)


def differ(first: Typed, second: Typed) -> Value:
    """Whether two packed values hold different numbers or shapes."""
    frame = Frame.detached()
    return b.any_of(
        frame.call(_differ, *pair).value for pair in zip(first.members(), second.members())
    )


@njit
def _numbers_of(items: Any, dtype: Any) -> Any:
    numbers = np.empty(len(items), dtype)
    for k in range(len(numbers)):
        numbers[k] = items[k]
    return numbers


@njit
def _arrays_of(items: Any, dtype: Any, ndim: int) -> Any:
    shapes, size = np.empty((len(items), ndim), np.intp), 0
    for k in range(len(shapes)):
        shapes[k] = items[k].shape
        size += items[k].size
    numbers, start = np.empty(size, dtype), 0
    for item in items:
        numbers[start : start + item.size] = item.ravel()
        start += item.size
    return numbers, shapes


@njit
def _as_numbers(numbers: Any) -> Any:
    return [number for number in numbers]  # noqa: C416


@njit
def _as_arrays(numbers: Any, shapes: Any, no_lengths: Any) -> Any:
    items, start = [], 0
    for row in shapes:
        stop = start + np.prod(row)
        items.append(numbers[start:stop].reshape(to_fixed_tuple(row, len(no_lengths))))
        start = stop
    return items


@njit
def _column(items: Any, member: int) -> Any:
    return [item[member] for item in items]


@njit
def _as_tuples(column: Any) -> Any:
    return [(item,) for item in column]


@njit
def _with_column(items: Any, column: Any) -> Any:
    return [(*items[k], column[k]) for k in range(len(items))]


@njit
def _as_typed(items: Any) -> Any:
    return List(items)


@njit
def _differ(first: Any, second: Any) -> bool:
    if first.size != second.size:
        return True
    unequal = 0
    for x, y in zip(first.ravel(), second.ravel()):
        unequal += x != y and (x == x or y == y)
    return unequal > 0
