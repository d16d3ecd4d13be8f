"""The types of values."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal


@dataclass(frozen=True)
class ScalarType:
    """A number, or one number per lane. A scalar may stand wherever lanes are expected."""

    kind: Literal["b", "i", "u", "f"]
    bits: int
    lanes: int = 1

    def with_lanes(self, lanes: int) -> ScalarType:
        return self if lanes == self.lanes else ScalarType(self.kind, self.bits, lanes)

    def __str__(self) -> str:
        name = "bool" if self.kind == "b" else f"{self.kind}{self.bits}"
        return name if self.lanes == 1 else f"{name}x{self.lanes}"


@dataclass(frozen=True)
class ArrayType:
    """A strided view of memory. `contiguous` promises row-major order with no gaps."""

    element: Type
    ndim: int
    contiguous: bool = True

    def __str__(self) -> str:
        axes = [":"] * self.ndim
        if axes and self.contiguous:
            axes[-1] = "::1"
        return f"{self.element}[{', '.join(axes)}]"


@dataclass(frozen=True)
class BufferType:
    """What flattening leaves of an array: storage with one linear index and no shape."""

    element: Type

    def __str__(self) -> str:
        return f"{self.element}[*]"


@dataclass(frozen=True)
class ObjectType:
    """A value that only opaque ops look into. `handle` is its type in the host compiler."""

    handle: Any
    opened: ArrayType | None = None  # What a list becomes if a derivative flows through it.

    def __str__(self) -> str:
        return "object"


Type = ScalarType | ArrayType | BufferType | ObjectType

BOOL = ScalarType("b", 8)
I32 = ScalarType("i", 32)
I64 = ScalarType("i", 64)
U64 = ScalarType("u", 64)
F32 = ScalarType("f", 32)
F64 = ScalarType("f", 64)


def is_float(type_: Type) -> bool:
    return isinstance(type_, ScalarType) and type_.kind == "f"


def is_reference(type_: Type) -> bool:
    return not isinstance(type_, ScalarType)


def holds_floats(type_: Type) -> bool:
    """Whether a value of this type can have a tangent or a shadow."""
    return holds_floats(type_.element) if isinstance(type_, ArrayType) else is_float(type_)


def join(a: Type, b: Type) -> Type:
    """The type of a value that is sometimes an `a` and sometimes a `b`."""
    if isinstance(a, ScalarType) and isinstance(b, ScalarType):
        return a.with_lanes(max(a.lanes, b.lanes))
    if isinstance(a, ArrayType) and isinstance(b, ArrayType):
        return replace(a, contiguous=a.contiguous and b.contiguous)
    return a


def fits(given: Type, wanted: Type) -> bool:
    """Whether a `given` may be used as a `wanted`."""
    return join(given, wanted) == wanted
