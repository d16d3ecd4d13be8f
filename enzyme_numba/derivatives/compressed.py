"""A Jacobian times a matrix, from either side."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from numba import types

from ..activities import Forward, Mode
from ..frontend.inference import typing_context
from ..frontend.values import Typed, is_array
from ..ir import builder as b
from ..ir.core import ZERO, Value
from ..library import arrays
from . import stacks
from .call import Call, WithRespectTo
from .linear_maps import Problem, over_batch, pullback, pushforward


@dataclass(frozen=True)
class Compressed(WithRespectTo):
    """It takes the seeds, one in each column, and the shape that the Jacobian has to have, before
    the arguments. It returns a column for each seed, or no columns if `mode` cannot be used.
    """

    mode: Mode

    def stage(self, given: Sequence[Typed]) -> Typed:
        seeds, shape, *args = given
        call = Call(self.primal, args, self.chosen(len(args)))
        argument = call.args[call.chosen[0]]
        for type_ in (argument.type, call.result_type):
            if not (is_array(type_) and isinstance(type_.dtype, types.Float)):
                raise TypeError(
                    f"a sparse Jacobian is that of one real array by another, not {type_}"
                )
        function = call.prepared(call.inputs, slice(1))
        problem = Problem(function, call.parts, call.inputs, [0], self.strong_zero, False)
        if (linear := (pushforward if self.mode is Forward else pullback)(problem)) is None:
            return stacks.new_stack(types.float64, [ZERO, ZERO])
        result = Typed(call.result_type, tuple(linear.results))
        fits = b.all_of(
            b.product(x.shape).equals(n) for x, n in zip((result, argument), shape.parts)
        )
        b.require(
            fits, ValueError, "the pattern needs a row for each result and a column for each input"
        )
        seeded, other = (argument, result) if self.mode is Forward else (result, argument)
        dtype = typing_context.unify_types(seeded.type.dtype, other.type.dtype)
        found = stacks.new_stack(dtype, [*other.shape, seeds.shape[1]])

        def direction(index: Value) -> None:
            seed = stacks.filled_in_order(seeded, lambda place: arrays.get(seeds, [place, index]))
            stacks.set_item(
                found, other.type.ndim, index, Typed(other.type, tuple(linear.apply(seed.parts)))
            )

        over_batch(seeds.shape[1], direction)
        return stacks.reshaped(found, [b.product(other.shape), seeds.shape[1]])
