"""Between Python's values and the flattened parts that a program takes (see `frontend.values`)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
from numba import from_dtype, typeof, types
from numba.np.numpy_support import as_dtype

from ..errors import UnsupportedError
from ..frontend.values import NumbaType, fields_of, is_number, is_singleton
from .arrays import DeviceArray, Layout, Uploads, device_array, known_array, layout_of
from .devices import Queue

# Each is told the arguments, the written arrays and the queue of every call that users make.
WATCHERS: list[Callable[[Sequence[Any], Sequence[DeviceArray], Queue], None]] = []
_NUMBERS = int, float, np.number, np.bool_


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply `function` to what is no tuple, and keep the structure."""
    if not isinstance(value, tuple) or isinstance(value, DeviceArray):
        return function(value)
    members = [map_leaves(function, member) for member in value]
    return value._make(members) if hasattr(value, "_make") else tuple(members)


def leaves(value: Any) -> list[Any]:
    if not isinstance(value, tuple) or isinstance(value, DeviceArray):
        return [value]
    found = []
    for member in value:
        found += (
            leaves(member)
            if isinstance(member, tuple) and type(member) is not DeviceArray
            else [member]
        )
    return found


class Record(DeviceArray):
    """One record, which a kernel sees as such and not as an array of rank 0."""


class OnDevice:
    """Some values, with a `DeviceArray` for each array in them. Host arrays are copied."""

    def __init__(self, given: Sequence[Any], queue: Queue) -> None:
        self.host: list[Any] = []
        self.queue, self.was_given_any = queue, False  # Whether any was on the device.
        self.values = [self._described(value) for value in given]
        if self.host:
            self.uploads = Uploads(self.host, queue)
            self.origins: dict[int, Any] = {}
            self.values = [map_leaves(self._uploaded, value) for value in self.values]

    def _described(self, value: Any) -> Any:
        if value is None or isinstance(value, _NUMBERS):
            return value
        if found := known_array(value):
            self.was_given_any = True
            return found
        if isinstance(value, np.ndarray | np.void):
            self.host.append(np.asarray(value))
            return value
        if isinstance(value, tuple) and not isinstance(value, DeviceArray):
            return map_leaves(self._described, value)
        value = getattr(value, "value", value) if hasattr(value, "to_device") else value
        found = (
            self._described(value)
            if isinstance(value, np.ndarray)
            else device_array(value, self.queue)
        )
        self.was_given_any |= isinstance(found, DeviceArray)
        if found is None:
            return value
        is_record = hasattr(value, "__cuda_ndarray__") and not hasattr(value, "shape")
        return Record(*found) if is_record else found

    def _uploaded(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray | np.void):
            return value
        copy = self.uploads[np.asarray(value)]
        copy = Record(*copy) if isinstance(value, np.void) else copy
        self.origins[id(copy)] = np.asarray(value)
        return copy

    def announce(self, written: Sequence[DeviceArray]) -> None:
        for watcher in WATCHERS:
            watcher(self.values, written, self.queue)

    def copy_back(self, written: Sequence[DeviceArray]) -> None:
        for array in written if self.host else ():
            if id(array) in self.origins:
                self.uploads.copy_back(self.origins[id(array)])


def type_of(value: Any, like: Any = None, exact: bool = False) -> NumbaType:
    """With `like`, a type that both have, if they differ only in the order of their axes.

    Only an `exact` type says that an array is read-only.
    """
    if isinstance(value, DeviceArray):
        layout = value.layout
        order = layout.order if like is None or like.layout.order == layout.order else "A"
        array = _array_type(layout.dtype, len(layout.shape), order, exact and value.readonly)
        return array.dtype if isinstance(value, Record) else array
    if isinstance(value, tuple):
        members = [type_of(x, y, exact) for x, y in zip(value, like or [None] * len(value))]
        return types.BaseTuple.from_types(members, type(value))
    kind: Any = type(value)
    return _scalar_type(kind) or typeof(value)


@cache
def _scalar_type(kind: type) -> NumbaType:
    return typeof(kind(0)) if issubclass(kind, float | np.number | np.bool_ | complex) else None


@cache
def _array_type(dtype: np.dtype[Any], ndim: int, order: str, readonly: bool) -> NumbaType:
    if not dtype.isnative or dtype == np.float16 or dtype.kind not in "biufcV":
        raise UnsupportedError(
            f"arrays of {dtype} are not supported on the GPU.\nConvert them first."
        )
    type_ = types.Array(from_dtype(dtype), ndim, order, readonly)
    if not (is_number(type_.dtype) or fields_of(type_)):
        raise UnsupportedError(
            f"the fields of {dtype} are not aligned.\nMake it with `align=True`."
        )
    return type_


def parts_of(value: Any, type_: NumbaType, queue: Queue) -> Sequence[Any]:
    if isinstance(type_, types.BaseTuple):
        return [part for pair in zip(value, type_) for part in parts_of(*pair, queue)]
    return feeder_for(value, type_)(value, queue)


def feeder_for(leaf: Any, type_: NumbaType) -> Callable[[Any, Queue], Sequence[Any]]:
    """What gives the parts of any value of this type, and with this layout."""
    if isinstance(leaf, DeviceArray):
        return partial(_buffers, _array_parts(leaf.layout, getattr(type_, "layout", "A")))
    if is_number(type_):
        kind = _scalar_class(type_)
        if isinstance(type_, types.Complex):
            return lambda value, queue: (kind(value).real, kind(value).imag)
        return lambda value, queue: (kind(value),)
    if is_singleton(type_):
        return lambda value, queue: ()
    raise TypeError(f"the GPU cannot take {type_}. Pass numbers, arrays, or tuples of them.")


def _buffers(fields: Sequence[Any], array: DeviceArray, queue: Queue) -> list[Any]:
    parts = []
    for start, dtype, size, rest in fields:
        if (address := array.address + start) % dtype.itemsize:
            raise UnsupportedError(_MISALIGNED)
        parts.append(queue.buffer_at(address, dtype, size, array.owner))
        parts += rest
    return parts


_MISALIGNED = (
    "an array's elements are not aligned, as in a field of a packed record.\n"
    "Pass a copy made with `np.ascontiguousarray`."
)


@cache
def _scalar_class(type_: NumbaType) -> Any:
    return as_dtype(type_).type


@lru_cache(maxsize=4096)
def _array_parts(layout: Layout, order: str) -> list[tuple[int, Any, int, tuple[Any, ...]]]:
    """For each field: where its buffer starts, its type and size, and the parts that follow it."""
    shape, strides, dtype = layout.shape, layout.strides, layout.dtype
    if dtype.names and dtype.fields:
        return [
            (start + offset, stored, size, rest)
            for field, offset, *_ in map(dtype.fields.__getitem__, dtype.names)
            for inner in [layout_of(field.shape, None, field.base)]
            for whole in [layout_of(shape + inner.shape, strides + inner.strides, field.base)]
            for start, stored, size, rest in _array_parts(whole, "A")
        ]
    if order == "F":
        shape, strides = shape[::-1], strides[::-1]
    if dtype.kind == "c":
        dtype = np.finfo(dtype).dtype
        shape, strides = (*shape, 2), (*strides, dtype.itemsize)
    item = dtype.itemsize
    if any(stride % item for length, stride in zip(shape, strides) if length > 1):
        raise UnsupportedError(_MISALIGNED)
    numbers = -layout.low // item, *shape, *(stride // item for stride in strides)
    stored = np.dtype(np.uint8) if dtype.kind == "b" else dtype
    return [(layout.low, stored, (layout.high - layout.low) // item, tuple(map(np.int64, numbers)))]
