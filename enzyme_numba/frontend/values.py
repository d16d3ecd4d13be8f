"""How values of Numba's types are held in our IR.

| Numba type                    | Parts                                              |
| ----------------------------- | -------------------------------------------------- |
| real number                   | itself                                             |
| complex number                | real and imaginary part                            |
| array of real numbers         | itself, or its transpose if it is in Fortran order |
| array of complex numbers      | the same, with a last axis of length 2             |
| tuple, pair                   | those of its items                                 |
| record, structured array      | an array for each field                            |
| optional                      | whether it is there, then those of its content     |
| slice, range                  | start, stop and step                               |
| bound method                  | those of its receiver                              |
| pullback                      | what its reverse sweep needs                       |
| function, module, None, dtype | none, since the type says everything               |
| anything else                 | one object                                         |
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

from numba import types

from ..ir import builder as b
from ..ir.core import AffineMap, Value, undef
from ..ir.types import (
    BOOL,
    F64,
    I64,
    ArrayType,
    ObjectType,
    ScalarType,
    Type,
    holds_floats,
    is_float,
)

NumbaType = Any
_SINGLETONS = (
    types.NoneType,
    types.EllipsisType,
    types.Omitted,
    types.Module,
    types.BaseFunction,
    types.Dispatcher,
    types.RecursiveCall,
    types.DTypeSpec,
    types.TypeRef,
    types.ExceptionClass,
    types.ExceptionInstance,
    types.StringLiteral,
)


class NotModelled(Exception):
    """A model does not cover this use, so the statement is left to Numba."""


def is_real(type_: NumbaType) -> bool:
    return isinstance(type_, types.Boolean | types.Integer | types.Float)


def is_number(type_: NumbaType) -> bool:
    return is_real(type_) or isinstance(type_, types.Complex)


def is_array(type_: NumbaType) -> bool:
    """Whether it is a plain array of numbers."""
    return type(type_) in (types.Array, types.NestedArray) and is_number(type_.dtype)


def is_numbered_member(type_: NumbaType) -> bool:
    return isinstance(type_, types.EnumMember) and isinstance(type_.dtype, types.Integer)


def is_singleton(type_: NumbaType) -> bool:
    has_value = isinstance(type_, types.EnumClass | types.ExternalFunctionPointer)
    return isinstance(type_, _SINGLETONS) and not has_value


def scalar_type(type_: NumbaType) -> ScalarType:
    """The IR type of a real number, or of each part of a complex one."""
    if isinstance(type_, types.Boolean):
        return BOOL
    if isinstance(type_, types.Integer):
        return ScalarType("i" if type_.signed else "u", type_.bitwidth)
    real = type_.underlying_float if isinstance(type_, types.Complex) else type_
    return ScalarType("f", real.bitwidth)


@cache
def fields_of(type_: NumbaType) -> dict[str, NumbaType]:
    """For a record or a structured array whose fields can all be seen as arrays, their types."""
    is_structured = type(type_) is types.Array and isinstance(type_.dtype, types.Record)
    record, ndim = (type_.dtype, type_.ndim) if is_structured else (type_, 0)
    found = {}
    for name, field in record.members if isinstance(record, types.Record) else ():
        number, extra = (field.dtype, field.ndim) if is_array(field) else (field, 0)
        if not is_number(number) or (ndim and record.size % (scalar_type(number).bits // 8)):
            return {}
        found[name] = types.Array(number, ndim + extra, "A")
    return found


def members(type_: NumbaType) -> Sequence[NumbaType] | None:
    """The types whose parts, in a row, are this one's; None if it has exactly one part."""
    if isinstance(type_, types.Complex):
        return [type_.underlying_float] * 2
    if isinstance(type_, types.BaseTuple):
        return list(type_)
    if fields := fields_of(type_):
        return list(fields.values())
    if isinstance(type_, types.Pair):
        return [type_.first_type, type_.second_type]
    if isinstance(type_, types.Optional):
        return [types.boolean, type_.type]
    if isinstance(type_, types.SliceType):
        return [types.intp] * 3
    if isinstance(type_, types.RangeType):
        return [type_.dtype] * 3
    if isinstance(type_, types.BoundFunction):
        return [type_.this]
    return [] if is_singleton(type_) else None


@cache
def part_types(type_: NumbaType) -> tuple[Type, ...]:
    if (inner := members(type_)) is not None:
        return tuple(part for member in inner for part in part_types(member))
    if hasattr(type_, "residuals"):
        return type_.residuals
    if is_real(type_):
        return (scalar_type(type_),)
    if is_numbered_member(type_):
        return (scalar_type(type_.dtype),)
    if is_array(type_):
        ndim = type_.ndim + isinstance(type_.dtype, types.Complex)
        return (ArrayType(scalar_type(type_.dtype), ndim, type_.layout != "A" or ndim == 0),)
    # Whether a list is reflected, and what it started with, make no difference to how it is held.
    plain = types.List(type_.dtype) if isinstance(type_, types.List) else type_
    return (ObjectType(plain, opened_type(type_)),)


def opened_type(type_: NumbaType) -> ArrayType | None:
    """What a list becomes if a derivative flows through it, if it is one that can."""
    is_list = isinstance(type_, types.List | types.ListType)
    parts = part_types(type_.dtype) if is_list else ()
    kinds = {getattr(part, "opened", None) or part for part in parts}
    kind = _holding_each(kinds) if any(map(holds_floats, kinds)) else None
    return ArrayType(ArrayType(kind, 1), 1) if kind else None


def _holding_each(kinds: set[Type]) -> Type | None:
    """Any number fits in a float64, and a number or an array in an array of higher rank."""
    if len(kinds) == 1:
        return next(iter(kinds))
    arrays = [kind for kind in kinds if isinstance(kind, ArrayType)]
    elements = {F64 if isinstance(x, ScalarType) else getattr(x, "element", x) for x in kinds}
    if len(elements) > 1 or not is_float(element := elements.pop()):
        return None
    if not arrays:
        return element
    return ArrayType(element, max(x.ndim for x in arrays), all(x.contiguous for x in arrays))


def permuted(array: Value, axes: Sequence[int], contiguous: bool = False) -> Value:
    """The view whose leading axes are `axes` of `array`."""
    shape = b.shape_of(array)
    order = [*axes, *range(len(axes), len(shape))]
    map_ = AffineMap.picking(len(shape), map(order.index, range(len(shape))))
    return b.view(array, [shape[axis] for axis in order], map_, contiguous)


def _stored_order(type_: NumbaType) -> range:
    return range(type_.ndim)[:: -1 if type_.layout == "F" else 1]


class Items(NamedTuple):
    """An iterator whose length is known before it starts."""

    count: Value  # type: ignore[assignment]
    item: Callable[[Value], Typed]
    recount: Callable[[], Value] | None = None  # The length now, if a loop's body can change it.

    def count_now(self) -> Value:
        return self.recount() if self.recount else self.count


class ParallelItems(Items):
    """Those of a `prange`."""


class CheckpointedItems(Items):
    """Those of `checkpointed`."""

    snapshots: Value


@dataclass(frozen=True)
class Typed:
    """A value of the user's program. A fresh iterator that we model also has `items`."""

    type: NumbaType
    parts: tuple[Value, ...] = ()
    items: Items | None = None

    @staticmethod
    def of(type_: NumbaType, *parts: Value) -> Typed:
        return Typed(type_, parts)

    @staticmethod
    def joining(type_: NumbaType, values: Iterable[Typed]) -> Typed:
        """The value whose members are `values`."""
        return Typed(type_, tuple(part for value in values for part in value.parts))

    @staticmethod
    def tuple_of(values: Sequence[Typed]) -> Typed:
        return Typed.joining(types.BaseTuple.from_types([v.type for v in values]), values)

    @staticmethod
    def index(value: Value) -> Typed:
        assert value.type == I64
        return Typed(types.intp, (value,))

    @staticmethod
    def undefined(type_: NumbaType) -> Typed:
        return Typed(type_, tuple(map(undef, part_types(type_))))

    @staticmethod
    def of_array(type_: NumbaType, array: Value) -> Typed:
        """The value whose `array` is this, which must really have the layout of `type_`."""
        if type_.layout == "A":
            return Typed(type_, (array,))
        return Typed(type_, (permuted(array, _stored_order(type_), contiguous=True),))

    @property
    def value(self) -> Value:
        (only,) = self.parts
        return only

    @property
    def array(self) -> Value:
        """An array with its axes in the user's order."""
        if not is_array(self.type):
            raise NotModelled
        return permuted(self.value, _stored_order(self.type))

    @property
    def shape(self) -> tuple[Value, ...]:
        return b.shape_of(self.array)[: self.type.ndim]

    def members(self) -> list[Typed]:
        return split(members(self.type) or (), self.parts)


NONE = Typed(types.none)


def split(numba_types: Iterable[NumbaType], parts: Sequence[Value]) -> list[Typed]:
    """Values of these types, from their parts in a row."""
    rest = iter(parts)
    return [Typed(type_, tuple(islice(rest, len(part_types(type_))))) for type_ in numba_types]
