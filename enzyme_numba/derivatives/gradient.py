"""The gradient of one number."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from numba import types

from ..differentiate.reverse import with_gradient
from ..frontend.values import NumbaType, Typed
from ..ir.types import holds_floats
from ..passes import pipeline
from ..passes.extremes import isolate_extremes
from ..primal import Primal
from ..structures import (
    derivative_of,
    unpacked,
    unpadded,
)
from .call import Call, as_float


@dataclass(frozen=True)
class Gradient:
    """The request behind `grad` and `value_and_grad`."""

    primal: Primal
    argnums: int | tuple[int, ...]
    with_value: bool
    has_aux: bool
    strong_zero: bool

    def chosen(self, count: int) -> list[int]:
        numbers = self.argnums if isinstance(self.argnums, tuple) else (self.argnums,)
        if not all(-count <= k < count for k in numbers):
            raise TypeError(
                f"argnums is {self.argnums}, but `{self.primal.name}` has {count} arguments"
            )
        return [k % count for k in numbers]

    def promoted(self, arg_types: Sequence[NumbaType]) -> list[NumbaType]:
        chosen = self.chosen(len(arg_types))
        return [as_float(type_) if k in chosen else type_ for k, type_ in enumerate(arg_types)]

    def stage(self, args: Sequence[Typed]) -> Typed:
        chosen = self.chosen(len(args))
        call = Call(self.primal, args, chosen)
        self.check_result(call.result_type)
        owners = [(k, part) for k, arg in enumerate(call.args) for part in arg.parts]
        inputs = [at for at, (k, x) in enumerate(owners) if k in chosen and holds_floats(x.type)]
        function = with_gradient(isolate_extremes(call.prepared(inputs, slice(1)), inputs), inputs)
        function = pipeline.run(pipeline.AFTER_DIFFERENTIATION, function)
        result, floats = call.run(function, self.strong_zero)
        result = unpacked(result, call.result_type)
        gradients = {
            k: unpadded(derivative_of(call.args[k], call.arg_types[k], floats), args[k].type)
            for k in call.chosen
        }
        many = isinstance(self.argnums, tuple)
        gradient = Typed.tuple_of([gradients[k] for k in chosen]) if many else gradients[chosen[0]]
        if self.with_value:
            return Typed.tuple_of([result, gradient])
        return Typed.tuple_of([gradient, result.members()[1]]) if self.has_aux else gradient

    def check_result(self, type_: NumbaType) -> None:
        is_pair = isinstance(type_, types.BaseTuple) and len(type_) == 2
        if self.has_aux and not is_pair:
            raise TypeError(
                f"with has_aux=True, `{self.primal.name}` must return a pair, not {type_}"
            )
        value = type_[0] if self.has_aux else type_
        if not isinstance(value, types.Float):
            raise TypeError(
                f"a gradient needs one real floating-point result, but `{self.primal.name}` returns"
                f" {value}. Return a float, or use `jvp` for other results."
            )
