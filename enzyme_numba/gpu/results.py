"""From the flattened parts that a program gives back to Python's values. See `arguments`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
from numba import types
from numba.np.numpy_support import as_dtype

from ..frontend.values import NumbaType, fields_of, is_array, is_number
from .arguments import Record
from .arrays import DeviceArray, layout_of
from .devices import Queue


def can_cross(type_: NumbaType) -> bool:
    """Whether it is made of numbers, arrays and None."""
    if isinstance(type_, types.BaseTuple):
        return all(map(can_cross, type_))
    if isinstance(type_, types.Optional):
        return can_cross(type_.type)
    return bool(is_number(type_) or is_array(type_) or fields_of(type_) or type_ == types.none)


def value_from(parts: Iterator[Any], type_: NumbaType, queue: Queue) -> Any:
    """Takes as many parts as it needs. Arrays become `DeviceArray`s, and numbers Python's own."""
    if isinstance(type_, types.Float):
        return float(next(parts))
    if is_array(type_):
        return _array_from(parts, type_, queue)
    if isinstance(type_, types.BaseTuple):
        members = [value_from(parts, member, queue) for member in type_]
        return getattr(type_, "instance_class", lambda *all_: all_)(*members)
    if isinstance(type_, types.Optional):
        is_there, content = next(parts), value_from(parts, type_.type, queue)
        return content if is_there else None
    if isinstance(type_, types.Complex):
        return complex(next(parts), next(parts))
    if is_number(type_):
        return (bool if isinstance(type_, types.Boolean) else int)(next(parts))
    return _records_from(parts, type_, queue) if fields_of(type_) else None


@cache
def _dtypes_of(element: NumbaType) -> tuple[np.dtype[Any], np.dtype[Any]]:
    """That of an element, and that of the buffer which holds it."""
    return as_dtype(element), as_dtype(getattr(element, "underlying_float", element))


def _array_from(parts: Iterator[Any], type_: NumbaType, queue: Queue) -> DeviceArray:
    dtype, stored = _dtypes_of(type_.dtype)
    rank, order = type_.ndim + (dtype.kind == "c"), -1 if type_.layout == "F" else 1
    buffer, (offset, *numbers) = next(parts), map(int, islice(parts, 1 + 2 * rank))
    shape, steps = (numbers[start : start + type_.ndim][::order] for start in (0, rank))
    layout = layout_of(tuple(shape), tuple(step * stored.itemsize for step in steps), dtype)
    address = int(queue.address_of(buffer)) + offset * stored.itemsize
    return DeviceArray(address, layout, buffer, not type_.mutable)


def _records_from(parts: Iterator[Any], type_: NumbaType, queue: Queue) -> DeviceArray:
    """Every view is taken of all fields alike, so any one of them says where the records are."""
    (name, field), *_ = [(k, _array_from(parts, x, queue)) for k, x in fields_of(type_).items()]
    record, rank = (type_, 0) if isinstance(type_, types.Record) else (type_.dtype, type_.ndim)
    layout = layout_of(field.layout.shape[:rank], field.layout.strides[:rank], as_dtype(record))
    kind = Record if record is type_ else DeviceArray
    return kind(field.address - record.offset(name), layout, field.owner)
