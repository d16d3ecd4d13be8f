"""Reads the wrappers around the arguments of `autodiff`, and checks their shadows."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, NamedTuple

from numba import types

from ..activities import Active, BatchDuplicated, Const, Duplicated, DuplicatedNoNeed, Forward, Mode
from ..frontend.casts import convert
from ..frontend.values import (
    NONE,
    NotModelled,
    NumbaType,
    Typed,
    fields_of,
    is_array,
    is_number,
    permuted,
)
from ..ir import builder as b
from ..ir.core import Value, constant
from ..ir.types import holds_floats
from ..structures import has_floats, leaves_of, lists_in
from . import stacks

_WRAPPERS = Const, Active, Duplicated, DuplicatedNoNeed, BatchDuplicated


def _wrapper_of(type_: NumbaType) -> Any:
    return kind if (kind := getattr(type_, "instance_class", None)) in _WRAPPERS else None


def _holds_wrapper(type_: NumbaType) -> bool:
    inner = type_ if isinstance(type_, types.BaseTuple) else ()
    return bool(_wrapper_of(type_)) or any(map(_holds_wrapper, inner))


class Annotated(NamedTuple):
    name: str
    kind: Any
    value: Typed
    shadow: Typed = NONE

    @staticmethod
    def of(name: str, given: Typed) -> Annotated:
        kind = _wrapper_of(given.type)
        found = Annotated(name, kind, *given.members()) if kind else Annotated(name, Const, given)
        if _holds_wrapper(found.value.type):
            raise TypeError(f"put one wrapper around the whole of `{name}`, and none inside it")
        return found

    def require_fit_for(self, mode: Mode) -> None:
        floats = [leaf.type for leaf in leaves_of(self.value) if has_floats(leaf.type)]
        if self.kind is not Const and lists_in(self.value):
            raise TypeError(f"`{self.name}` holds a list. Pass an array, or use `vjp` or `jvp`.")
        if self.kind is Active and mode is Forward:
            raise TypeError(f"in forward mode, give `{self.name}` as `Duplicated(value, tangent)`")
        if self.kind is Active and not all(map(is_number, floats)):
            raise TypeError(
                f"`{self.name}` holds an array, so give it as `Duplicated(value, shadow)`"
            )
        if self.kind not in (Const, Active) and mode is not Forward and any(map(is_number, floats)):
            raise TypeError(
                f"in reverse mode, give the numbers in `{self.name}` as `Active(value)`"
            )

    @property
    def width(self) -> Value:
        """How many shadows a batch has."""
        if isinstance(self.shadow.type, types.UniTuple):
            return constant(len(self.shadow.type))
        if not (is_array(self.shadow.type) and self.shadow.type.ndim):
            raise TypeError(
                f"the shadows of `{self.name}` have to be alike in a tuple, or an array's rows"
            )
        return self.shadow.shape[0]

    def shadow_at(self, index: Value) -> Typed:
        if self.kind is not BatchDuplicated:
            return self.shadow
        if is_array(self.shadow.type):
            is_scalar = is_number(self.value.type)
            return (stacks.item_of if is_scalar else stacks.slice_of)(self.shadow, 0, index)
        found, *others = self.shadow.members()
        for k, other in enumerate(others, 1):
            pairs = zip(other.parts, found.parts)
            found = Typed(found.type, tuple(b.select(index.equals(k), *pair) for pair in pairs))
        return found

    def shadow_parts(self, index: Value) -> list[Value]:
        """One for each floating-point part of the value, with its axes in the same order."""
        own, others = leaves_of(self.value), leaves_of(shadow := self.shadow_at(index))
        if len(own) != len(others):
            raise self._mismatch(self.value.type, shadow.type)
        pairs = ((x, y) for x, y in zip(own, others) if has_floats(x.type))
        return [part for pair in pairs for part in self._aligned(*pair) if holds_floats(part.type)]

    def _aligned(self, value: Typed, shadow: Typed) -> tuple[Value, ...]:
        if is_number(value.type) and is_number(shadow.type):
            with suppress(NotModelled):
                return convert(shadow, types.unliteral(value.type)).parts
        own, other = (
            (getattr(x.type, "dtype", x.type), getattr(x.type, "ndim", None))
            for x in (value, shadow)
        )
        if own != other or not (is_array(value.type) or fields_of(value.type)):
            raise self._mismatch(value.type, shadow.type)
        parts = shadow.parts
        if is_array(value.type) and value.type.layout != shadow.type.layout:
            order = range(value.type.ndim)[:: -1 if value.type.layout == "F" else 1]
            parts = (permuted(shadow.array, order),)
        for part, like in zip(parts, value.parts):
            same = b.all_of(map(Value.equals, b.shape_of(part), b.shape_of(like)))
            b.require(same, ValueError, f"the shadow of `{self.name}` does not have its shape")
        return parts

    def _mismatch(self, own: NumbaType, other: NumbaType) -> TypeError:
        return TypeError(f"the shadow of `{self.name}` is {other}, which is not like {own}")

    def require_writable(self) -> None:
        if not all(
            getattr(leaf.type, "mutable", True)
            for leaf in leaves_of(self.shadow)
            if isinstance(leaf.type, types.Array)
        ):
            raise TypeError(f"the shadow of `{self.name}` is read-only")
