"""The derivative along one direction."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from numba import types

from ..differentiate.forward import with_tangents
from ..frontend.values import NONE, NumbaType, Typed
from ..primal import Primal
from ..structures import derivative_of, padded, seeds_from, unpacked
from .call import Call, as_float


@dataclass(frozen=True)
class Tangent:
    """The request behind `jvp`. Its two arguments are the tuples of values and of tangents."""

    primal: Primal
    strong_zero: bool

    def promoted(self, arg_types: Sequence[NumbaType]) -> list[NumbaType]:
        args, tangents = arg_types
        moving = [tangent != types.none for tangent in tangents] + [False] * len(args)
        return [types.Tuple([as_float(x) if m else x for x, m in zip(args, moving)]), tangents]

    def stage(self, given: Sequence[Typed]) -> Typed:
        if not all(isinstance(value.type, types.BaseTuple) for value in given):
            raise TypeError("jvp got an argument or a tangent that Numba has no type for")
        args, tangents = (value.members() for value in given)
        if len(args) != len(tangents):
            raise TypeError(f"jvp got {len(args)} arguments but {len(tangents)} tangents")
        self.primal.signature.bind_partial(*args)
        chosen = [k for k, tangent in enumerate(tangents) if tangent.type != types.none]
        call = Call(self.primal, args, chosen)
        self.primal.require_plain_result(call.result_type)
        seeds = [
            seed
            for k, (arg, tangent) in enumerate(zip(call.args, tangents))
            for seed in seeds_from(
                arg, padded(tangent), f"the tangent of `{self.primal.parameter_name(k)}`"
            )
        ]
        inputs = [at for at, seed in enumerate(seeds) if seed is not None]
        function = call.differentiated(inputs, slice(None), lambda f: with_tangents(f, inputs))
        result, floats = call.run(function, self.strong_zero, *(x for x in seeds if x is not None))
        tangent = derivative_of(result, call.result_type, floats)
        return Typed.tuple_of([unpacked(result, call.result_type), tangent])


@dataclass(frozen=True)
class TangentOfFirst:
    """The request behind `hvp`. It takes the first argument, its tangent, then the others."""

    tangent: Tangent

    def promoted(self, arg_types: Sequence[NumbaType]) -> list[NumbaType]:
        return [as_float(arg_types[0]), *arg_types[1:]]

    def stage(self, args: Sequence[Typed]) -> Typed:
        first, direction, *rest = args
        given = [first, *rest], [direction, *[NONE] * len(rest)]
        return self.tangent.stage([*map(Typed.tuple_of, given)]).members()[1]
