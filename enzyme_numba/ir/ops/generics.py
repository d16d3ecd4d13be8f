"""Loop nests that stay whole, as in Linalg."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..core import AffineMap, Block, Effects, Op, Value
from ..types import Type
from .arrays import rank_of


@dataclass(eq=False)
class Generic(Op):
    """A loop nest as in Linalg. The body takes the indices and yields terms, as that of `for` does.

    Each array operand appears in the body, with its indexing map, as an `element`, `assign` or
    `add_to`. An iterator is `parallel`, `reduction` (some `add_to` ignores it, or terms are summed
    over it) or `sequential` (an array may be written under one map and read under another).
    """

    mnemonic = "generic"
    extents: tuple[Value, ...]
    iterators: tuple[str, ...]
    body: Block

    def result_types(self) -> Sequence[Type]:
        return [term.type for term in self.body.yields]

    def verify(self) -> None:
        rank = len(self.extents)
        self.require(len(self.iterators) == len(self.body.args) == rank, "has unequal ranks")
        kinds = {"parallel", "reduction", "sequential"}
        self.require(set(self.iterators) <= kinds, "has an unknown kind of iterator")


@dataclass(eq=False)
class GenericAdjoint(Generic):
    """The reverse of a generic, which adds to shadows. Sequential iterators run backwards."""

    mnemonic = "generic_adjoint"


@dataclass(eq=False)
class MappedAccess(Op):
    """A use of `array[map(indices)]`, at the indices of the nearest generic."""

    array: Value
    map: AffineMap

    @property
    def nest(self) -> Generic:
        return next(op for op in self.ancestors() if isinstance(op, Generic))

    def verify(self) -> None:
        self.require(any(isinstance(op, Generic) for op in self.ancestors()), "needs a generic")
        self.require(self.map.dimensions == len(self.nest.extents), "needs its generic's rank")
        self.require(len(self.map.rows) == rank_of(self.array), "needs one row per axis")


@dataclass(eq=False)
class Element(MappedAccess):
    mnemonic = "element"

    def result_types(self) -> Sequence[Type]:
        return [self.array.element_type]

    def effects(self) -> Effects:
        return Effects(reads=(self.array,))


@dataclass(eq=False)
class MappedWrite(MappedAccess):
    value: Value

    def verify(self) -> None:
        super().verify()
        self.require(self.value.type == self.array.element_type, "needs the element type")


@dataclass(eq=False)
class Assign(MappedWrite):
    mnemonic = "assign"

    def effects(self) -> Effects:
        return Effects(writes=(self.array,))


@dataclass(eq=False)
class AddTo(MappedWrite):
    mnemonic = "add_to"

    def effects(self) -> Effects:
        return Effects(reads=(self.array,), writes=(self.array,))
