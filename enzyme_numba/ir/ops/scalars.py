"""Ops on numbers, and across their lanes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..core import Op, Value
from ..primitives import PRIMITIVES
from ..types import BOOL, I64, ScalarType, Type, fits, join


def has_type(value: Value, type_: ScalarType) -> bool:
    return isinstance(value.type, ScalarType) and value.type.with_lanes(1) == type_


@dataclass(eq=False)
class Apply(Op):
    """One of the primitives."""

    mnemonic = "apply"
    pure = True
    name: str
    args: tuple[Value, ...]

    def result_types(self) -> Sequence[Type]:
        type_ = BOOL if PRIMITIVES[self.name].compares else self.args[0].scalar_type
        return [type_.with_lanes(max(arg.lanes for arg in self.args))]

    def verify(self) -> None:
        primitive, type_ = PRIMITIVES[self.name], self.args[0].scalar_type.with_lanes(1)
        self.require(len(self.args) == primitive.arity, f"{self.name} has the wrong arity")
        self.require(all(has_type(arg, type_) for arg in self.args), f"{self.name} mixes types")
        self.require(type_.kind in primitive.kinds, f"{self.name} does not take {type_}")


@dataclass(eq=False)
class Cast(Op):
    """A numeric conversion, as in C."""

    mnemonic = "cast"
    pure = True
    value: Value
    type: ScalarType
    exact: bool = False  # The value is known to fit.

    def result_types(self) -> Sequence[Type]:
        return [self.type.with_lanes(self.value.lanes)]


@dataclass(eq=False)
class Bitcast(Cast):
    """The same bits under another type."""

    mnemonic = "bitcast"

    def verify(self) -> None:
        self.require(self.value.scalar_type.bits == self.type.bits, "cannot change the size")


@dataclass(eq=False)
class Select(Op):
    """One of two scalars, or of two arrays."""

    mnemonic = "select"
    pure = True
    condition: Value
    if_true: Value
    if_false: Value

    def result_types(self) -> Sequence[Type]:
        type_ = join(self.if_true.type, self.if_false.type)
        return [join(type_, self.condition.type) if isinstance(type_, ScalarType) else type_]

    def verify(self) -> None:
        self.require(has_type(self.condition, BOOL), "needs a boolean condition")
        self.require(fits(self.if_false.type, self.result.type), "needs arms of one type")


@dataclass(eq=False)
class LaneNumbers(Op):
    """0, 1, 2, ... across the lanes."""

    mnemonic = "lane_numbers"
    pure = True
    lanes: int

    def result_types(self) -> Sequence[Type]:
        return [I64.with_lanes(self.lanes)]


@dataclass(eq=False)
class Extract(Op):
    """The number in one lane."""

    mnemonic = "extract"
    pure = True
    value: Value
    lane: Value

    def result_types(self) -> Sequence[Type]:
        return [self.value.scalar_type.with_lanes(1)]


@dataclass(eq=False)
class Permute(Op):
    """The lanes that `order` picks from those of `first` and then `second`, `lanes` from each."""

    mnemonic = "permute"
    pure = True
    first: Value
    second: Value
    order: tuple[int, ...]
    lanes: int

    def result_types(self) -> Sequence[Type]:
        return [self.first.scalar_type.with_lanes(len(self.order))]


@dataclass(eq=False)
class Reduce(Op):
    """All lanes combined, in any order, by `add`, `or` or `max`."""

    mnemonic = "reduce"
    pure = True
    value: Value
    combine: str
    lanes: int

    def result_types(self) -> Sequence[Type]:
        return [self.value.scalar_type.with_lanes(1)]
