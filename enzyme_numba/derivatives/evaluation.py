"""The value alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..frontend.values import NumbaType, Typed
from ..primal import Primal
from ..structures import (
    unpacked,
)
from .call import Call


@dataclass(frozen=True)
class Evaluation:
    """The request for the value alone, where Numba cannot compile it."""

    primal: Primal

    def promoted(self, arg_types: Sequence[NumbaType]) -> list[NumbaType]:
        return list(arg_types)

    def stage(self, args: Sequence[Typed]) -> Typed:
        call = Call(self.primal, args, [])
        result, _ = call.run(call.prepared([], slice(0)), strong_zero=True)
        return unpacked(result, call.result_type)
