"""Keeps what the backward pass will read, by copying it just before it is overwritten."""

from __future__ import annotations

from dataclasses import dataclass

from ..arrays import DeviceArray, Mirror
from ..devices import Queue
from .footprints import Footprint, may_meet, widen
from .memory_map import MemoryMap, key_of


def copy_of(array: DeviceArray, queue: Queue) -> DeviceArray:
    return Mirror([array.span], queue).filled()[array]


@dataclass
class Version:
    """An array as some launches saw it: the user's own, until that changes where they looked."""

    array: DeviceArray
    footprint: Footprint
    writes_seen: int | None  # PyTorch counts its own.

    def contents(self) -> DeviceArray:
        if _writes_to(self.array) != self.writes_seen:
            raise RuntimeError("PyTorch has changed a tensor that the tape still needs")
        return self.array


def _writes_to(array: DeviceArray) -> int | None:
    return getattr(array.owner, "_version", None)


class Versions:
    def __init__(self) -> None:
        self.current: MemoryMap[Version] = MemoryMap()
        self.saved_bytes = 0

    def needed(self, array: DeviceArray, footprint: Footprint) -> Version:
        if (version := self.current.get(array)) is None:
            self.current[array] = version = Version(array, footprint, _writes_to(array))
        widen(version.footprint, footprint)
        return version

    def before_write(self, array: DeviceArray, footprint: Footprint, queue: Queue) -> None:
        for version in self.current.overlapping(array):
            if key_of(version.array) != key_of(array) or may_meet(version.footprint, footprint):
                del self.current[version.array]
                version.array, version.writes_seen = copy_of(version.contents(), queue), None
                self.saved_bytes += version.array.layout.high - version.array.layout.low
