"""Arguments and results, seen as the floats and arrays of floats that derivatives are made of."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from numba import types

from .frontend.casts import convert
from .frontend.translate import Frame
from .frontend.values import (
    NONE,
    NotModelled,
    NumbaType,
    Typed,
    fields_of,
    is_array,
    is_number,
    is_singleton,
    members,
    part_types,
)
from .ir import builder as b
from .ir.core import Value
from .ir.types import holds_floats
from .library import arrays, records
from .library.packed_lists import is_packable, pack, unpack


def leaf_types(type_: NumbaType) -> Iterator[NumbaType]:
    if isinstance(type_, types.BaseTuple):
        for member in type_:
            yield from leaf_types(member)
    else:
        yield type_


def is_transparent(type_: NumbaType) -> bool:
    """Whether every float inside a value of this type can be given a derivative."""
    kinds: tuple[Callable[[Any], Any], ...] = (
        is_number,
        is_array,
        is_singleton,
        is_packable,
        fields_of,
    )
    harmless = (types.UnicodeType, types.EnumMember)
    return all(isinstance(x, harmless) or any(kind(x) for kind in kinds) for x in leaf_types(type_))


def has_floats(type_: NumbaType) -> bool:
    return any(is_packable(x) or any(map(holds_floats, part_types(x))) for x in leaf_types(type_))


def map_leaves(function: Callable[..., Typed], type_: NumbaType, *values: Typed) -> Typed:
    """Call `function(leaf_type, *leaves)` wherever `type_` is no tuple, and keep the structure."""
    if not isinstance(type_, types.BaseTuple):
        return function(type_, *values)
    groups = zip(type_, *(value.members() for value in values))
    leaves = [map_leaves(function, *group) for group in groups]
    if all(leaf.type == member for leaf, member in zip(leaves, type_)):
        return Typed.joining(type_, leaves)
    kind = getattr(type_, "instance_class", None)
    return Typed.joining(types.BaseTuple.from_types([leaf.type for leaf in leaves], kind), leaves)


def leaves_of(value: Typed) -> list[Typed]:
    if isinstance(value.type, types.BaseTuple):
        return [leaf for member in value.members() for leaf in leaves_of(member)]
    return [value]


def lists_in(value: Typed) -> list[Typed]:
    return [leaf for leaf in leaves_of(value) if is_packable(leaf.type)]


def overlap_groups(type_: NumbaType) -> list[int]:
    """The sizes of the runs of parts that cannot overlap each other, as the fields of a record."""
    return [len(part_types(leaf)) for leaf in leaf_types(type_)]


def packed(value: Typed) -> Typed:
    """With arrays in place of lists of floats, which cannot enter or leave a derivative."""
    return map_leaves(lambda kind, x: pack(x) if is_packable(kind) else x, value.type, value)


def unpacked(value: Typed, original: NumbaType) -> Typed:
    return map_leaves(lambda kind, x: unpack(x, kind) if is_packable(kind) else x, original, value)


def padded(value: Typed) -> Typed:
    """With padded copies in place of packed structured arrays."""

    def leaf(kind: NumbaType, x: Typed) -> Typed:
        wanted = records.padded_type(kind)
        return x if wanted == kind else records.relaid(Frame.detached(), x, wanted)

    return map_leaves(leaf, value.type, value)


def unpadded(value: Typed, original: NumbaType) -> Typed:
    def leaf(kind: NumbaType, x: Typed) -> Typed:
        return x if records.padded_type(kind) == kind else records.relaid(Frame.detached(), x, kind)

    return map_leaves(leaf, original, value)


def derivative_of(value: Typed, original: NumbaType, floats: Iterator[Value]) -> Typed:
    """The derivative of a packed value, from one of `floats` for each of its floating-point parts.

    What has no derivative becomes None, and in a record, zero.
    """

    def leaf(kind: NumbaType, primal: Typed) -> Typed:
        parts = [next(floats) if holds_floats(part.type) else part for part in primal.parts]
        if is_packable(kind):
            return unpack(Typed(primal.type, tuple(parts)), kind)
        if not has_floats(kind):
            return NONE
        found = Typed(kind.copy(readonly=False) if is_array(kind) else kind, tuple(parts))
        return records.floats_of(Frame.detached(), found) if fields_of(kind) else found

    return map_leaves(leaf, original, value)


def seeds_from(value: Typed, tangent: Typed, name: str) -> list[Value | None]:
    """For each part of a packed value, that of its tangent, in the value's own type.

    `name` is what errors call the tangent.
    """
    if tangent.type == types.none or not has_floats(value.type):
        return [None] * len(value.parts)
    mismatch = TypeError(f"{name} is {tangent.type}, which is not like {value.type}")
    if is_packable(tangent.type):  # A list of numbers will also do for a vector.
        is_vector = is_array(value.type) and is_number(tangent.type.dtype)
        tangent = pack(tangent).members()[0] if is_vector else pack(tangent)
    if isinstance(value.type, types.BaseTuple) or fields_of(value.type):
        same_fields = list(fields_of(value.type) or ()) == list(fields_of(tangent.type) or ())
        if not same_fields or len(members(tangent.type) or ()) != len(value.members()):
            raise mismatch
        pairs = zip(value.members(), tangent.members())
        return [seed for pair in pairs for seed in seeds_from(*pair, name)]
    try:
        if not is_array(value.type):
            return list(convert(tangent, value.type).parts)
        if len(tangent.shape) != value.type.ndim:
            raise mismatch
        same = b.all_of(map(Value.equals, value.shape, tangent.shape))
        b.require(same, ValueError, f"{name} has the wrong shape")
        alike = (tangent.type.dtype, tangent.type.layout) == (value.type.dtype, value.type.layout)
        return list((tangent if alike else arrays.copy(tangent, value.type)).parts)
    except NotModelled:
        raise mismatch from None
