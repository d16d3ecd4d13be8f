"""Arrays on the device, whichever library they come from."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from .devices import Queue

_ALIGNMENT = 16
_NOTE, _NOTHING = "_enzyme_numba", dict[str, Any]()


class Layout(NamedTuple):
    """Strides are in bytes. The elements lie from `low` up to `high` bytes past the first."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    order: str  # Numba's "C", "F" or "A".
    low: int
    high: int


@lru_cache(maxsize=4096)
def layout_of(
    shape: tuple[int, ...], strides: tuple[int, ...] | None, dtype: np.dtype[Any]
) -> Layout:
    described = {
        "shape": shape,
        "strides": strides,
        "typestr": f"|V{dtype.itemsize}",
        "data": (_ALIGNMENT, True),
    }
    phantom = np.asarray(SimpleNamespace(__array_interface__=described))
    order = "C" if phantom.flags.c_contiguous else "F" if phantom.flags.f_contiguous else "A"
    reaches = [(length - 1) * stride for length, stride in zip(shape, phantom.strides)]
    low, high = sum(min(x, 0) for x in reaches), sum(max(x, 0) for x in reaches) + dtype.itemsize
    return Layout(shape, phantom.strides, dtype, order, *((low, high) if phantom.size else (0, 0)))


class DeviceArray(NamedTuple):
    address: int
    layout: Layout
    owner: Any  # Keeps the memory alive.
    readonly: bool = False

    @property
    def span(self) -> tuple[int, int]:
        return self.address + self.layout.low, self.address + self.layout.high

    def interface(self) -> dict[str, Any]:
        shape, strides, dtype, *_ = self.layout
        data = self.address, self.readonly
        return {
            "shape": shape,
            "strides": strides,
            "typestr": dtype.str,
            "descr": dtype.descr,
            "data": data,
            "version": 3,
        }

    def for_user(self, queue: Queue) -> Any:
        return queue.as_device_array(self.interface(), self.owner)


def _as_it_lies(array: Any, owner: Any) -> DeviceArray:
    layout = layout_of(array.shape, array.strides, array.dtype)
    return DeviceArray(array.ctypes.data, layout, owner, not array.flags.writeable)


def known_array(value: Any) -> DeviceArray | None:
    """One of Numba's that was seen before, and has no stream to wait for. Those never move."""
    known = getattr(value, "__dict__", _NOTHING).get(_NOTE)
    return DeviceArray(known[0], known[1], value, known[2]) if known and not value.stream else None


def device_array(value: Any, queue: Queue) -> DeviceArray | None:
    """The array, once the queue may use it, or None if `value` is not on the device."""
    if isinstance(value, DeviceArray):
        return value
    if found := known_array(value):
        return found
    if isinstance(simulated := getattr(value, "_ary", None), np.ndarray):
        return _as_it_lies(simulated, value)
    if (interface := getattr(value, "__cuda_array_interface__", None)) is None:
        return None
    if interface.get("mask") is not None:
        raise TypeError("masked device arrays are not supported")
    if interface.get("stream") is not None:
        queue.wait_for(interface["stream"])
    dtype = getattr(value, "dtype", None)
    dtype = dtype if isinstance(dtype, np.dtype) else np.dtype(interface["typestr"])
    strides, (address, readonly) = interface.get("strides"), interface["data"]
    layout = layout_of(tuple(interface["shape"]), strides and tuple(strides), dtype)
    if type(value).__name__ == "DeviceNDArray":
        vars(value)[_NOTE] = address or 0, layout, readonly
    return DeviceArray(address or 0, layout, value, readonly)


def merged(spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Ranges of bytes, with those that overlap joined."""
    found: list[tuple[int, int]] = []
    for low, high in sorted(spans):
        if found and low < found[-1][1]:
            found[-1] = found[-1][0], max(high, found[-1][1])
        else:
            found.append((low, high))
    return found


class Mirror:
    """New memory for some ranges of bytes, in which arrays overlap just as they do there."""

    def __init__(
        self, spans: Iterable[tuple[int, int]], queue: Queue, zeroed: bool = False
    ) -> None:
        self.queue, self.spans = queue, merged(spans)
        sizes = (high - low + _ALIGNMENT for low, high in self.spans)
        self.buffers = [queue.allocate(np.uint8(0), size, zeroed) for size in sizes]
        self.shifts = [
            int(queue.address_of(buffer)) - (low - low % _ALIGNMENT)
            for buffer, (low, _) in zip(self.buffers, self.spans)
        ]

    def filled(self) -> Mirror:
        for (low, high), shift in zip(self.spans, self.shifts):
            self.queue.copy(low + shift, low, high - low)
        return self

    def __getitem__(self, array: DeviceArray) -> DeviceArray:
        k = bisect_right(self.spans, array.span[0], key=lambda span: span[0]) - 1
        return array._replace(address=array.address + self.shifts[k], owner=self.buffers[k])


def to_host(array: DeviceArray, queue: Queue) -> Any:
    shape, strides, dtype, _, low, high = array.layout
    memory = np.empty(high - low, np.uint8)
    queue.copy(memory.ctypes.data, array.address + low, high - low)
    queue.finish()
    return np.ndarray(shape, dtype, memory, -low, strides)


class Uploads:
    """Copies of host arrays on the device, for the length of one call."""

    def __init__(self, arrays: Sequence[Any], queue: Queue) -> None:
        self.queue = queue
        self.mirror = Mirror((_as_it_lies(x, x).span for x in arrays), queue).filled()
        queue.finish()  # A copy from pinned memory would still be reading it when we return.

    def __getitem__(self, array: Any) -> DeviceArray:
        return self.mirror[_as_it_lies(array, array)]

    def copy_back(self, array: Any) -> None:
        copy = self[array]
        if copy.layout.order == "A":
            array[...] = to_host(copy, self.queue)
        else:
            self.queue.copy(array.ctypes.data, copy.address, array.nbytes)
            self.queue.finish()


class Downloads:
    """Copies of device arrays on the host, which overlap just as those do."""

    def __init__(self, arrays: Sequence[DeviceArray], queue: Queue) -> None:
        self.arrays, self.queue = arrays, queue
        self.copies = {
            low: np.empty(high - low, np.uint8) for low, high in merged(x.span for x in arrays)
        }
        for low, memory in self.copies.items():
            queue.copy(memory.ctypes.data, low, memory.size)
        queue.finish()

    def _start_of(self, array: DeviceArray) -> int:
        return max(low for low in self.copies if low <= array.span[0])

    def __getitem__(self, array: DeviceArray) -> Any:
        (shape, strides, dtype, *_), low = array.layout, self._start_of(array)
        if array.layout.high == 0:
            return np.empty(shape, dtype)
        return np.ndarray(shape, dtype, self.copies[low], array.address - low, strides)

    def copy_back(self, written: Sequence[DeviceArray]) -> None:
        for low in set(map(self._start_of, written)):
            self.queue.copy(low, self.copies[low].ctypes.data, self.copies[low].size)

    def on_device(self, values: Sequence[Any]) -> list[Any]:
        """A view of one of the copies becomes one of its original. Other arrays are uploaded."""
        views = [self._original(x) if isinstance(x, np.ndarray) else x for x in values]
        uploads = Uploads([x for x in views if isinstance(x, np.ndarray)], self.queue)
        return [uploads[x] if isinstance(x, np.ndarray) else x for x in views]

    def _original(self, array: Any) -> Any:
        for low, memory in self.copies.items():
            if array.size and 0 <= (offset := array.ctypes.data - memory.ctypes.data) < memory.size:
                return _as_it_lies(array, self.arrays)._replace(address=low + offset)
        return array
