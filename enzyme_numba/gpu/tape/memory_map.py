"""Finds, among many arrays, those that may share memory with a given one."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from types import SimpleNamespace
from typing import Any, Generic, TypeVar

import numpy as np

from ..arrays import DeviceArray

Item = TypeVar("Item")
_EFFORT = 10_000


def key_of(array: DeviceArray) -> Any:
    return array.address, array.layout


def overlap(first: DeviceArray, second: DeviceArray) -> bool:
    """NumPy works that out from addresses and strides, without touching the memory."""
    if key_of(first) == key_of(second):
        return True
    x, y = (np.asarray(SimpleNamespace(__array_interface__=z.interface())) for z in (first, second))
    return np.may_share_memory(x, y, max_work=_EFFORT)  # type: ignore[arg-type]


class MemoryMap(Generic[Item]):
    """An item for each of some arrays, which are kept in groups whose ranges of bytes are apart."""

    def __init__(self) -> None:
        self.items: dict[Any, Item] = {}
        self.lows: list[int] = []
        self.highs: list[int] = []
        self.groups: list[dict[Any, DeviceArray]] = []

    def _near(self, array: DeviceArray) -> slice:
        low, high = array.span
        start = bisect_right(self.highs, low)
        return slice(start, max(bisect_left(self.lows, high), start) if low < high else start)

    def get(self, array: DeviceArray) -> Item | None:
        return self.items.get(key_of(array))

    def __setitem__(self, array: DeviceArray, item: Item) -> None:
        near, (low, high) = self._near(array), array.span
        if low == high:
            return
        self.items[key_of(array)] = item
        merged, *others = self.groups[near] or [{}]
        for group in others:
            merged |= group
        merged[key_of(array)] = array
        self.lows[near], self.highs[near] = (
            [min([low, *self.lows[near]])],
            [max([high, *self.highs[near]])],
        )
        self.groups[near] = [merged]

    def __delitem__(self, array: DeviceArray) -> None:
        del self.items[key_of(array)]
        for group in self.groups[self._near(array)]:
            del group[key_of(array)]

    def overlapping(self, array: DeviceArray) -> list[Item]:
        groups = self.groups[self._near(array)]
        return [
            self.items[k] for group in groups for k, other in group.items() if overlap(array, other)
        ]

    def __contains__(self, array: DeviceArray) -> bool:
        """Whether it shares memory with any of the arrays."""
        return self.get(array) is not None or bool(self.overlapping(array))

    def add(self, array: DeviceArray, item: Item) -> None:
        if key_of(array) not in self.items:
            self[array] = item

    def spans(self) -> list[tuple[int, int]]:
        return list(zip(self.lows, self.highs))
