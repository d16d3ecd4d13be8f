"""Constants, and Numba's implicit conversions."""

from __future__ import annotations

from typing import Any

from numba import types

from ..ir import builder as b
from ..ir.core import FALSE, TRUE, constant
from .values import (
    NotModelled,
    NumbaType,
    Typed,
    is_array,
    is_number,
    is_real,
    is_singleton,
    part_types,
    permuted,
    scalar_type,
)

LARGEST = 2**63 - 1  # Numba's stand-in for the missing end of a slice.


def typed_constant(type_: NumbaType, value: Any) -> Typed:
    if is_real(type_):
        return Typed.of(type_, constant(value, scalar_type(type_)))
    if isinstance(type_, types.Complex):
        return Typed(
            type_, tuple(constant(x, scalar_type(type_)) for x in (value.real, value.imag))
        )
    if isinstance(type_, types.BaseTuple):
        return Typed.joining(type_, map(typed_constant, type_, value))
    if isinstance(type_, types.Optional) and value is None:
        return convert(Typed(types.none), type_)
    if isinstance(type_, types.Optional):
        return convert(typed_constant(type_.type, value), type_)
    if isinstance(type_, types.SliceType):
        step = 1 if value.step is None else value.step
        start = (0 if step > 0 else LARGEST) if value.start is None else value.start
        stop = (LARGEST if step > 0 else -LARGEST - 1) if value.stop is None else value.stop
        return Typed(type_, tuple(map(constant, (start, stop, step))))
    if is_singleton(type_):
        return Typed(type_)
    raise NotModelled


def convert(value: Typed, target: NumbaType) -> Typed:
    source = value.type
    if source == target:
        return value
    if is_singleton(source) and is_singleton(target):
        return Typed(target)
    if isinstance(source, types.Omitted):
        return typed_constant(target, source.value)
    if isinstance(target, types.Optional):
        if isinstance(source, types.NoneType):
            return Typed(target, (FALSE, *Typed.undefined(target.type).parts))
        there, content = value.members() if isinstance(source, types.Optional) else (None, value)
        return Typed(target, (there.value if there else TRUE, *convert(content, target.type).parts))
    if isinstance(source, types.Optional):
        there, content = value.members()
        if isinstance(target, types.Boolean):
            return Typed.of(target, there.value & convert(content, target).value)
        b.require(there.value, TypeError, f"expected {source.type}, got None")
        return convert(content, target)
    if is_number(source) and is_number(target):
        return _convert_number(value, target)
    if is_array(source) and is_array(target) and source.dtype == target.dtype:
        return _convert_layout(value, target)
    if isinstance(source, types.BaseTuple) and isinstance(target, types.BaseTuple):
        return Typed.joining(target, map(convert, value.members(), target))
    if isinstance(source, types.List) and part_types(source) == part_types(target):
        return Typed(target, value.parts)
    if isinstance(source, types.SliceType) and isinstance(target, types.SliceType):
        return Typed(target, value.parts)
    raise NotModelled


def _convert_number(value: Typed, target: NumbaType) -> Typed:
    parts = tuple(b.cast(part, scalar_type(target)) for part in value.parts)
    if isinstance(target, types.Complex):
        return Typed(target, (*parts, constant(0, scalar_type(target)))[:2])
    if isinstance(value.type, types.Complex) and not isinstance(target, types.Boolean):
        raise NotModelled
    return Typed.of(target, b.any_of(parts) if len(parts) > 1 else parts[0])


def _convert_layout(value: Typed, target: NumbaType) -> Typed:
    """Only a model can ask for a stricter layout, for a result that is its own to copy."""
    if target.layout in ("A", value.type.layout) or (target.ndim < 2 and value.type.layout != "A"):
        return Typed.of_array(target, value.array)
    order = range(target.ndim)[:: -1 if target.layout == "F" else 1]
    return Typed.of(target, b.copy_of(permuted(value.array, order)))
