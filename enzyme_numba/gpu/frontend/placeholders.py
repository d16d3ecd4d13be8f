"""Ops that stand for parts of a launch, while a kernel is translated without knowing of one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...ir.core import Op, Value
from ...ir.types import I64, ArrayType, ScalarType, Type


@dataclass(eq=False)
class Register(Op):
    """An axis of `threadIdx`, `blockIdx`, `blockDim` or `gridDim`."""

    mnemonic = "register"
    pure = True
    name: str
    axis: int

    def result_types(self) -> Sequence[Type]:
        return [I64]


@dataclass(eq=False)
class DeclaredArray(Op):
    """A local or shared array. Every run of one `site` names the same shared array."""

    mnemonic = "declared_array"
    space: str
    site: Any
    element: ScalarType
    shape: tuple[Value, ...]

    def result_types(self) -> Sequence[Type]:
        return [ArrayType(self.element, len(self.shape))]
