"""A function applied along an axis of its arguments."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numba import types

from ..frontend.values import NumbaType, Typed, is_array, is_singleton, part_types, split
from ..ir import builder as b
from ..ir.core import ZERO, Constant, Value
from ..ir.rewrite import Recomputer, Rewriter
from ..ir.types import I64
from ..passes.shapes import propagate_shapes
from ..primal import Primal
from ..structures import leaves_of, map_leaves
from . import stacks
from .linear_maps import over_batch

Axes = Any  # An axis, None, or a tuple of those with the structure of the value.


@dataclass(frozen=True)
class Batch:
    """The request behind `vmap`. The items run in order, as far as anything can tell."""

    primal: Primal
    in_axes: Axes
    out_axes: Axes

    def promoted(self, arg_types: Sequence[NumbaType]) -> list[NumbaType]:
        return list(arg_types)

    def stage(self, args: Sequence[Typed]) -> Typed:
        whole = Typed.tuple_of(args)
        leaves, axes = leaves_of(whole), _axis_of_each_leaf(whole.type, self.in_axes, "in_axes")
        for leaf, axis in zip(leaves, axes):
            if axis is not None and not (
                is_array(leaf.type) and -leaf.type.ndim <= axis < leaf.type.ndim
            ):
                raise TypeError(
                    f"vmap cannot map over axis {axis} of {leaf.type}. Give it None in `in_axes`."
                )
        axes = [axis and axis % leaf.type.ndim for leaf, axis in zip(leaves, axes)]
        if not (lengths := [x.shape[axis] for x, axis in zip(leaves, axes) if axis is not None]):
            raise TypeError("vmap needs an argument to map over")
        b.require(
            b.all_of(map(lengths[0].equals, lengths)),
            ValueError,
            "vmap got axes of different lengths",
        )
        item = _Item(self.primal, whole, axes)
        return _stacked(item, lengths[0], _axis_of_each_leaf(item.type, self.out_axes, "out_axes"))


def _axis_of_each_leaf(type_: NumbaType, axes: Axes, name: str) -> list[int | None]:
    is_tuple = isinstance(type_, types.BaseTuple)
    if isinstance(axes, tuple) and not (is_tuple and len(axes) == len(type_)):
        raise TypeError(f"{name} has {axes} for {type_}")
    if not is_tuple:
        return [None if is_singleton(type_) else axes]
    each = axes if isinstance(axes, tuple) else [axes] * len(type_)
    return [axis for pair in zip(type_, each) for axis in _axis_of_each_leaf(*pair, name)]


class _Item:
    """The result for one index, as a function of that and the parts of the arguments."""

    def __init__(self, primal: Primal, args: Typed, axes: Sequence[int | None]) -> None:
        def body(index: Value, *parts: Value) -> Sequence[Value]:
            rest = iter(axes)

            def sliced(_: NumbaType, leaf: Typed) -> Typed:
                return leaf if (axis := next(rest)) is None else stacks.item_of(leaf, axis, index)

            result = primal.inline(map_leaves(sliced, args.type, Typed(args.type, parts)).members())
            self.type = result.type
            self.ranks = [len(stacks.shape_of(leaf)) for leaf in leaves_of(result)]
            return [
                *result.parts,
                *(n for leaf in leaves_of(result) for n in stacks.shape_of(leaf)),
            ]

        self.parts = args.parts
        self.function = propagate_shapes(
            b.function(primal.name, [I64, *part_types(args.type)], body)
        )

    def at(self, index: Value) -> tuple[Sequence[Value], Sequence[Value]]:
        """The parts of the result, and the lengths of its arrays."""
        found = Rewriter().inline(self.function.body, [index, *self.parts])
        return found[: len(part_types(self.type))], found[len(part_types(self.type)) :]

    def lengths_ahead(self) -> Sequence[Value] | None:
        body, remade = self.function.body, Recomputer(lambda value: isinstance(value, Constant))
        remade.copies.update(zip(body.args[1:], self.parts))
        lengths = body.yields[len(part_types(self.type)) :]
        return remade.all(lengths) if all(map(remade.can_make, lengths)) else None


def _stacked(item: _Item, count: Value, axes: Sequence[int | None]) -> Typed:
    kinds = [leaf.type for leaf in leaves_of(Typed.undefined(item.type))]
    for kind, axis, rank in zip(kinds, axes, item.ranks):
        if not (
            is_singleton(kind)
            or (stacks.is_stackable(kind) and axis is not None and -rank - 1 <= axis <= rank)
        ):
            raise TypeError(f"vmap cannot stack results of {kind} along axis {axis}")
    places = [axis and axis % (rank + 1) for axis, rank in zip(axes, item.ranks)]
    first = None
    if (lengths := item.lengths_ahead()) is None:
        b.require(
            count > 0, ValueError, "vmap needs one item at least, to find the shape of the result"
        )
        first, lengths = item.at(ZERO)
    rest, wholes = iter(lengths), []
    for kind, axis, rank in zip(kinds, places, item.ranks):
        shape = [next(rest) for _ in range(rank)]
        wholes.append(
            Typed(kind)
            if axis is None
            else stacks.new_stack(stacks.dtype_of(kind), [*shape[:axis], count, *shape[axis:]])
        )

    def keep(index: Value, parts: Sequence[Value]) -> None:
        for whole, axis, leaf in zip(wholes, places, split(kinds, parts)):
            if axis is not None:
                stacks.set_item(whole, axis, index, leaf)

    def run(index: Value) -> None:
        parts, own = item.at(index)
        same = b.all_of(map(Value.equals, own, lengths))
        b.require(same, ValueError, "vmap got results of different shapes")
        keep(index, parts)

    if first is not None:
        keep(ZERO, first)
    skipped = int(first is not None)
    over_batch(count - skipped, lambda index: run(index + skipped))
    found = iter(wholes)
    return map_leaves(lambda _: next(found), item.type)
