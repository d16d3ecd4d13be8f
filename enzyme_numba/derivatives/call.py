"""A call of the user's function, translated and made ready to be differentiated."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations, product

from numba import TypingError, types

from .. import library  # noqa: F401
from ..analysis.aliasing import Aliases
from ..errors import UnsupportedError, refusal
from ..frontend.values import NumbaType, Typed, part_types, split
from ..ir import builder as b
from ..ir.core import Function, Op, Value
from ..ir.rewrite import Rewriter
from ..ir.types import ArrayType, holds_floats
from ..library.packed_lists import differ, for_each_array
from ..passes import pipeline
from ..passes.expand_calls import expand_active_calls
from ..passes.lower_try import lower_try
from ..passes.overlap_guard import guard_against_overlap, require_disjoint, writers_in
from ..passes.points import Transform, with_version_for_points
from ..passes.weak_zero import weaken_zeros
from ..primal import Primal
from ..structures import (
    derivative_of,
    lists_in,
    overlap_groups,
    packed,
    padded,
    unpacked,
    unpadded,
)

_ALIGN = "Make its dtype with `align=True`."


def _optimised(function: Function) -> Function:
    return pipeline.run(pipeline.BEFORE_DIFFERENTIATION, function)


def as_float(type_: NumbaType) -> NumbaType:
    return types.float64 if isinstance(type_, types.Integer) else type_


@dataclass(frozen=True)
class WithRespectTo:
    """What requests that take `argnums` have in common."""

    primal: Primal
    argnums: int | tuple[int, ...]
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

    def in_order(self, derivatives: Mapping[int, Typed], count: int) -> Typed:
        """A tuple of them if `argnums` is one."""
        found = [derivatives[k] for k in self.chosen(count)]
        return Typed.tuple_of(found) if isinstance(self.argnums, tuple) else found[0]

    def without_aux(self, result: NumbaType) -> NumbaType:
        if self.has_aux and not (isinstance(result, types.BaseTuple) and len(result) == 2):
            raise TypeError(
                f"with has_aux=True, `{self.primal.name}` must return a pair, not {result}"
            )
        return result[0] if self.has_aux else result


class Call:
    """A call of the primal, as a function of the parts of its arguments, `chosen` ones packed."""

    def __init__(self, primal: Primal, args: Sequence[Typed], chosen: Sequence[int]) -> None:
        given, args = args, [padded(x) if k in chosen else x for k, x in enumerate(args)]
        self.given_types = [arg.type for arg in given]
        self.is_padded = any(args[k].type != given[k].type for k in chosen)
        for k in chosen:
            primal.require_differentiable(k, args[k].type)
        self.primal, self.chosen, self.arg_types = (
            primal,
            sorted({*chosen}),
            [arg.type for arg in args],
        )
        self.lists = [(k, items) for k, arg in enumerate(args) for items in lists_in(arg)]
        self.args = [packed(arg) if k in chosen else arg for k, arg in enumerate(args)]
        self.parts = [part for arg in self.args for part in arg.parts]
        try:
            self.function = b.function(primal.name, [part.type for part in self.parts], self._body)
        except TypingError as error:
            if not self.is_padded:
                raise
            reason = f"`{primal.name}` does not take a padded copy of its packed structured array."
            raise refusal(primal.location, reason, _ALIGN) from error

    def _body(self, *parts: Value) -> Sequence[Value]:
        args = split([arg.type for arg in self.args], parts)
        for k in self.chosen:
            args[k] = unpacked(args[k], self.arg_types[k])
        lists = [(k, items) for k in self.chosen for items in lists_in(args[k])]
        before = [packed(items) for _, items in lists]
        result = self.primal.inline(args)
        for (k, items), old in zip(lists, before):
            b.require(~differ(old, packed(items)), UnsupportedError, self.primal.changes_list(k))
        self.result_type, result = result.type, packed(result)
        self.packed_type = result.type
        return result.parts

    def expand(self, outputs: slice) -> Function:
        """Open up now the calls that these results need, for a look at what is inside."""
        self.function = expand_active_calls(self.function, self.inputs, outputs)
        return self.function

    def prepared(self, inputs: Sequence[int], outputs: slice) -> Function:
        return _optimised(self._opened(inputs, outputs))

    def differentiated(self, inputs: Sequence[int], outputs: slice, how: Transform) -> Function:
        return with_version_for_points(self._opened(inputs, outputs), _optimised, how)

    def _opened(self, inputs: Sequence[int], outputs: slice) -> Function:
        return self.checked(lower_try(expand_active_calls(self.function, inputs, outputs)))

    def checked(self, function: Function) -> Function:
        """With every check that what it writes overlaps nothing."""
        if self.lists or self.is_padded:
            written = writers_in(function, Aliases(function))
            writers = [written.get(arg) for arg in function.body.args]
            self._guard_copies(writers)
            self._guard_lists(dict(zip(self.parts, writers)))
        return self.guarded(function)

    def guarded(self, function: Function, more: Sequence[tuple[str, int]] = ()) -> Function:
        """For a function of the arguments' parts, and then of `more` named groups of parts."""
        groups = [
            (self.primal.parameter_name(k), size)
            for k, arg in enumerate(self.args)
            for size in overlap_groups(arg.type)
        ]
        return guard_against_overlap(function, [*groups, *more])

    def places_of(self, positions: Container[int]) -> list[int]:
        """Where the parts of some arguments are, among those of all."""
        owners = (k for k, arg in enumerate(self.args) for _ in arg.parts)
        return [at for at, k in enumerate(owners) if k in positions]

    @property
    def inputs(self) -> list[int]:
        return [at for at in self.places_of(self.chosen) if holds_floats(self.parts[at].type)]

    def gradients(
        self, floats: Iterator[Value], like: Mapping[int, Typed] | None = None
    ) -> dict[int, Typed]:
        """For each chosen argument, or a value `like` it, from one of `floats` for each input."""
        found = {
            k: derivative_of((like or self.args)[k], self.arg_types[k], floats) for k in self.chosen
        }
        return {k: unpadded(gradient, self.given_types[k]) for k, gradient in found.items()}

    def _guard_copies(self, writers: Sequence[Op | None]) -> None:
        """A write to any argument may have been meant for an array that we have copied."""
        if self.is_padded and (write := next(filter(None, writers), None)):
            reason = "this writes to an argument, and a packed structured array is differentiated."
            raise refusal(write.location, reason, _ALIGN)

    def _guard_lists(self, writer: dict[Value, Op | None]) -> None:
        """The arrays in a list can overlap an argument too, but are no parameters in the IR."""
        arrays = [
            (k, part)
            for k, arg in enumerate(self.args)
            for part in arg.parts
            if isinstance(part.type, ArrayType)
        ]

        def keep_apart(k: int, j: int, items: Typed, write: Op, array: Value) -> None:
            name, other = map(self.primal.parameter_name, (k, j))
            for_each_array(items, lambda x: require_disjoint(array, x, write, name, other))

        for (k, array), (j, items) in product(arrays, self.lists):
            if op := writer[array] or writer.get(items.value):
                keep_apart(k, j, items, op, array)
        for (k, first), (j, items) in combinations(self.lists, 2):
            if op := writer.get(first.value) or writer.get(items.value):
                for_each_array(first, partial(keep_apart, k, j, items, op))

    def run(
        self, derivative: Function, strong_zero: bool, *extra: Value
    ) -> tuple[Typed, Iterator[Value]]:
        """Emit a derivative of the function. Returns the packed result, and the parts after it."""
        derivative = derivative if strong_zero else weaken_zeros(derivative)
        parts = Rewriter().inline(derivative.body, [*self.parts, *extra])
        size = len(part_types(self.packed_type))
        return Typed(self.packed_type, parts[:size]), iter(parts[size:])
