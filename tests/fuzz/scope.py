"""What a generated statement may read and write."""

from copy import copy
from dataclasses import dataclass, field
from typing import NamedTuple


class Index(NamedTuple):
    """An integer variable in `range(length)`. An `interior` one keeps off both ends."""

    name: str
    length: str
    interior: bool = False


@dataclass
class Scope:
    """Shapes are tuples of source text, such as `("n", "3")`."""

    floats: list[str]
    assignable: list[str]
    arrays: dict[str, tuple[str, ...]]
    writable: list[str]
    sums: list[str] = field(default_factory=list)  # These may only be added to.
    outputs: list[tuple[str, tuple[str, ...]]] = field(default_factory=list)  # At `[lane, ...]`.
    indices: list[Index] = field(default_factory=list)
    lane: Index | None = None  # That of the nearest loop that is meant to be independent.
    loops: int = 0
    depth: int = 0

    def nested(self):
        inner = Scope(**{name: copy(value) for name, value in vars(self).items()})
        inner.depth += 1
        return inner

    def looping(self, *indices):
        inner = self.nested()
        inner.loops += 1
        inner.indices += indices
        return inner

    def add_float(self, name):
        self.floats.append(name)
        self.assignable.append(name)

    def add_array(self, name, shape, writable=True):
        self.arrays[name] = shape
        self.writable += [name] * writable

    def shaped(self, shape):
        return [name for name, own in self.arrays.items() if own == shape]
