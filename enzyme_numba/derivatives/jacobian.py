"""All the partial derivatives, by columns or by rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from numba import types

from ..activities import Forward, Mode, Reverse
from ..frontend.inference import typing_context
from ..frontend.values import NONE, NumbaType, Typed, is_number, scalar_type, split
from ..ir import builder as b
from ..ir.core import ZERO, AffineMap, Value, constant, zero
from ..ir.types import holds_floats
from ..library import arrays
from ..library.packed_lists import is_packable
from ..structures import has_floats, leaf_types, leaves_of, map_leaves, unpacked
from . import stacks
from .call import Call, WithRespectTo
from .gradient import gradient_function
from .linear_maps import Linearised, Problem, can_run_again, over_batch, pullback, pushforward

Blocks = list[list[Typed]]  # By output, then by input.


@dataclass(frozen=True)
class Jacobian(WithRespectTo):
    """With no `mode`, it goes by columns where it can tell that they are no more than the rows."""

    mode: Mode | None

    def stage(self, args: Sequence[Typed]) -> Typed:
        call = Call(self.primal, args, self.chosen(len(args)))
        value_type = _with_vectors(self.without_aux(call.result_type))
        arg_types = {k: _with_vectors(call.given_types[k]) for k in call.chosen}
        self._require_matrix(value_type, [*arg_types.values()])
        has_lists = any(type_ != call.given_types[k] for k, type_ in arg_types.items())
        if isinstance(value_type, types.Float) and self.mode is not Forward and not has_lists:
            result, floats = call.run(gradient_function(call), self.strong_zero)
            found = self.in_order(call.gradients(floats), len(args))
        else:
            result, blocks = _Matrix(self, call, value_type).computed(self.mode)
            rows = iter(blocks)

            def for_output(kind: NumbaType) -> Typed:
                if not has_floats(kind):
                    return NONE
                row = iter(next(rows))
                pick = lambda kind: next(row) if has_floats(kind) else NONE  # noqa: E731
                by_argument = {k: map_leaves(pick, type_) for k, type_ in arg_types.items()}
                return self.in_order(by_argument, len(args))

            found = map_leaves(for_output, value_type)
        aux = unpacked(result, call.result_type).members()[1:] if self.has_aux else []
        return Typed.tuple_of([found, *aux]) if aux else found

    def _require_matrix(self, value_type: NumbaType, arg_types: Sequence[NumbaType]) -> None:
        outputs = list(filter(has_floats, leaf_types(value_type)))
        inputs = [leaf for type_ in arg_types for leaf in leaf_types(type_) if has_floats(leaf)]
        name = self.primal.name
        if not outputs:
            raise TypeError(f"`{name}` returns {value_type}, which has no derivative")
        if not inputs:
            raise TypeError("a Jacobian needs at least one argument in `argnums`")
        if odd := [leaf for leaf in (*outputs, *inputs) if not stacks.is_stackable(leaf)]:
            raise TypeError(
                f"a Jacobian needs numbers, arrays or tuples, but `{name}` has {odd[0]}"
            )
        if any(map(_is_complex, inputs)) and any(map(_is_complex, outputs)):
            raise TypeError(
                f"`{name}` takes and returns complex numbers, so each entry of its Jacobian would"
                " be four reals. Return the real and imaginary parts as a tuple."
            )


def _with_vectors(type_: NumbaType) -> NumbaType:
    """A list of numbers counts as the array that it is packed into."""

    def leaf(kind: NumbaType) -> Typed:
        return Typed(kind.dtype[::1] if is_packable(kind) and is_number(kind.dtype) else kind)

    return map_leaves(leaf, type_).type


def _is_complex(type_: NumbaType) -> bool:
    return isinstance(stacks.dtype_of(type_), types.Complex)


def _float_leaves(value: Typed) -> list[Typed]:
    return [leaf for leaf in leaves_of(value) if has_floats(leaf.type)]


def _size(leaves: Sequence[Typed]) -> Value:
    return sum((b.product(stacks.shape_of(leaf)) for leaf in leaves), ZERO)


class _Matrix:
    def __init__(self, request: Jacobian, call: Call, value_type: NumbaType) -> None:
        self.call, self.value_type = call, value_type
        self.inputs = [leaf for k in call.chosen for leaf in _float_leaves(call.args[k])]
        parts = Typed.undefined(value_type).parts
        outputs = [k for k, part in enumerate(parts) if holds_floats(part.type)]
        function = call.prepared(call.inputs, slice(len(parts)))
        self.problem = Problem(
            function, call.parts, call.inputs, outputs, request.strong_zero, request.has_aux
        )

    def outputs_in(self, results: Sequence[Value]) -> list[Typed]:
        return _float_leaves(split([self.value_type], results)[0])

    def computed(self, mode: Mode | None) -> tuple[Typed, Blocks]:
        """Seeds are real, so complex numbers have to be on the side that is not seeded."""
        if any(_is_complex(leaf.type) for leaf in self.inputs):
            mode = Reverse
        elif any(map(_is_complex, filter(has_floats, leaf_types(self.value_type)))):
            mode = Forward
        if mode is None and can_run_again(self.problem.function):
            outlines = self.problem.outlines()
            if outlines is None:
                return self.by_rows()
            return self._by_size(_size(self.outputs_in(outlines)))
        found = mode is Forward and self.by_columns()
        return found or self.by_rows()

    def _by_size(self, output_size: Value) -> tuple[Typed, Blocks]:
        kinds: list[NumbaType] = []

        def arm(way: Callable[[], tuple[Typed, Blocks] | None]) -> Sequence[Value]:
            found = way()
            assert found
            whole = Typed.tuple_of([found[0], *map(Typed.tuple_of, found[1])])
            kinds.append(whole.type)
            return whole.parts

        is_tall = _size(self.inputs) <= output_size
        parts = b.if_else(is_tall, lambda: arm(self.by_columns), lambda: arm(self.by_rows))
        result, *rows = Typed(kinds[0], parts).members()
        return result, [row.members() for row in rows]

    def by_columns(self) -> tuple[Typed, Blocks] | None:
        if (linear := pushforward(self.problem)) is None:
            if any(map(_is_complex, filter(has_floats, leaf_types(self.value_type)))):
                raise TypeError("return the real and imaginary parts of the result as a tuple")
            return None
        outputs = self.outputs_in(linear.results)
        columns = self._sweep(linear, self.inputs, outputs, last=True)
        return Typed(self.call.packed_type, tuple(linear.results)), [*map(list, zip(*columns))]

    def by_rows(self) -> tuple[Typed, Blocks]:
        linear = pullback(self.problem)
        rows = self._sweep(linear, self.outputs_in(linear.results), self.inputs, last=False)
        return Typed(self.call.packed_type, tuple(linear.results)), rows

    def _sweep(
        self, linear: Linearised, seeded: list[Typed], others: list[Typed], last: bool
    ) -> Blocks:
        """By seeded leaf, then by the others. The seeded leaf's axes come `last`, or else first."""
        bounds = list(accumulate((_size([leaf]) for leaf in seeded), initial=ZERO))
        dtypes = (stacks.dtype_of(leaf.type) for leaf in others)

        def placed(own: Sequence[Value], other: Typed) -> list[Value]:
            return [*stacks.shape_of(other), *own] if last else [*own, *stacks.shape_of(other)]

        wholes = [
            stacks.new_stack(dtype, placed(bounds[-1:], x)) for dtype, x in zip(dtypes, others)
        ]
        axes = [whole.type.ndim - 1 if last else 0 for whole in wholes]

        def direction(index: Value) -> None:
            seeds = [_one_hot(leaf, index - start).value for leaf, start in zip(seeded, bounds)]
            found = split([leaf.type for leaf in others], linear.apply(seeds))
            for whole, axis, value in zip(wholes, axes, found):
                stacks.set_item(whole, axis, index, value)

        def block(leaf: Typed, start: Value, stop: Value, k: int) -> Typed:
            output, input_ = (others[k], leaf) if last else (leaf, others[k])
            dtype = _entry_type(output.type, input_.type)
            whole = wholes[k]
            if len(seeded) > 1 or dtype != whole.type.dtype:
                part = _between(whole, axes[k], start, stop)
                whole = arrays.copy(part, types.Array(dtype, part.type.ndim, "C"))
            return stacks.reshaped(whole, placed(stacks.shape_of(leaf), others[k]))

        over_batch(bounds[-1], direction)
        spans = zip(seeded, pairwise(bounds))
        return [[block(leaf, *span, k) for k in range(len(others))] for leaf, span in spans]


def _entry_type(output: NumbaType, input_: NumbaType) -> NumbaType:
    """The same in both modes."""
    return typing_context.unify_types(*map(stacks.dtype_of, (output, input_)))


def _between(stack: Typed, axis: int, start: Value, stop: Value) -> Typed:
    shape, rows = list(stack.shape), list(AffineMap.identity(stack.type.ndim).rows)
    shape[axis], rows[axis] = stop - start, (start, *rows[axis][1:])
    map_ = AffineMap(len(shape), tuple(rows))
    return arrays.viewed(stack, arrays.strided(stack, len(shape)), shape, map_)


def _one_hot(like: Typed, index: Value) -> Typed:
    """With a 1 at this place in row-major order, if it has that place."""
    dtype = stacks.dtype_of(like.type)
    one, nothing = constant(1, scalar_type(dtype)), zero(scalar_type(dtype))
    return stacks.filled_in_order(
        like, lambda place: Typed.of(dtype, b.select(place.equals(index), one, nothing))
    )
