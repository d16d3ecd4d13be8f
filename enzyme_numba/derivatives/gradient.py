"""The gradient of one number."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from numba import types

from ..differentiate.reverse import with_gradient
from ..frontend.values import Typed
from ..ir.core import Function
from ..passes import pipeline
from ..passes.extremes import isolate_extremes
from ..structures import (
    unpacked,
)
from .call import Call, WithRespectTo


@dataclass(frozen=True)
class Gradient(WithRespectTo):
    """The request behind `grad` and `value_and_grad`."""

    with_value: bool

    def stage(self, args: Sequence[Typed]) -> Typed:
        call = Call(self.primal, args, self.chosen(len(args)))
        if not isinstance(value := self.without_aux(call.result_type), types.Float):
            raise TypeError(
                f"a gradient needs one real floating-point result, but `{self.primal.name}` returns"
                f" {value}. Return a float, or use `jacobian`, `vjp` or `jvp` for other results."
            )
        result, floats = call.run(gradient_function(call), self.strong_zero)
        result = unpacked(result, call.result_type)
        gradient = self.in_order(call.gradients(floats), len(args))
        if self.with_value:
            return Typed.tuple_of([result, gradient])
        return Typed.tuple_of([gradient, result.members()[1]]) if self.has_aux else gradient


def gradient_function(call: Call) -> Function:
    def differentiate(function: Function) -> Function:
        function = with_gradient(isolate_extremes(function, call.inputs), call.inputs)
        return pipeline.run(pipeline.AFTER_DIFFERENTIATION, function)

    return call.differentiated(call.inputs, slice(1), differentiate)
