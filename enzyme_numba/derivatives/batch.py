"""A function applied along an axis of its arguments."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numba import types

from ..frontend.translate import Frame
from ..frontend.values import NumbaType, Typed, is_array, is_singleton, part_types
from ..ir import builder as b
from ..ir.core import ZERO, Value
from ..ir.rewrite import Rewriter
from ..ir.types import I64
from ..primal import Primal
from ..structures import leaves_of, map_leaves, unpacked
from . import stacks
from .call import Call
from .linear_maps import over_batch
from .outlines import outlines_of

Axes = Any  # An axis, None, or a tuple of those with the structure of the value.


def without_defaults(own: inspect.Signature) -> inspect.Signature:
    """`...` marks an argument that was left out, whose default all the items share."""
    given = own.parameters.values()
    return own.replace(
        parameters=[p if p.default is p.empty else p.replace(default=...) for p in given]
    )


@dataclass(frozen=True)
class Batch(Primal):
    """The request behind `vmap`. The items run in order, as far as anything can tell."""

    in_axes: Axes
    out_axes: Axes

    def promoted(self, arg_types: Sequence[NumbaType]) -> list[NumbaType]:
        return list(arg_types)

    def stage(self, args: Sequence[Typed]) -> Typed:
        call = Call(self, args, [])
        result, _ = call.run(call.checked(call.function), strong_zero=True)
        return unpacked(result, call.result_type)

    def _with_defaults(self, given: Sequence[Typed]) -> tuple[Typed, Axes]:
        """The arguments in one tuple, and their axes."""
        args = list(given)
        axes = list(self.in_axes) if isinstance(self.in_axes, tuple) else [self.in_axes] * len(args)
        for k, parameter in enumerate(self.signature.parameters.values()):
            if parameter.default is not parameter.empty and args[k].type == types.ellipsis:
                args[k], axes[k : k + 1] = Frame.detached().constant(parameter.default), [None]
        return Typed.tuple_of(args), tuple(axes)

    def inline(self, args: Sequence[Typed]) -> Typed:
        whole, in_axes = self._with_defaults(args)
        leaves, axes = leaves_of(whole), _axis_of_each_leaf(whole.type, in_axes, "in_axes")
        for leaf, axis in zip(leaves, axes):
            if axis is not None and not _has_axis(leaf.type, axis):
                raise TypeError(
                    f"vmap cannot map over axis {axis} of {leaf.type}. Give it None in `in_axes`."
                )
        axes = [axis and axis % leaf.type.ndim for leaf, axis in zip(leaves, axes)]
        if not (lengths := [_length(x, axis) for x, axis in zip(leaves, axes) if axis is not None]):
            raise TypeError("vmap needs an argument to map over")
        b.require(
            b.all_of(map(lengths[0].equals, lengths)),
            ValueError,
            "vmap got axes of different lengths",
        )
        item = _Item(Primal(self.callee, self.source), whole, axes)
        return _stacked(item, lengths[0], _axis_of_each_leaf(item.type, self.out_axes, "out_axes"))


def _has_axis(type_: NumbaType, axis: int) -> bool:
    """Arrays of records, dates and the like are mapped by rows only."""
    has_it = isinstance(type_, types.Array) and -type_.ndim <= axis < type_.ndim
    return has_it and (is_array(type_) or axis % type_.ndim == 0)


def _length(array: Typed, axis: int) -> Value:
    return array.shape[axis] if is_array(array.type) else Frame.detached().call(len, array).value


def _item_of(array: Typed, axis: int, index: Value) -> Typed:
    if is_array(array.type):
        return stacks.item_of(array, axis, index)
    return Frame.detached().call(operator.getitem, array, Typed.index(index))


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
                return leaf if (axis := next(rest)) is None else _item_of(leaf, axis, index)

            result = primal.inline(map_leaves(sliced, args.type, Typed(args.type, parts)).members())
            self.type = result.type
            return result.parts

        self.parts = args.parts
        self.function = b.function(primal.name, [I64, *part_types(args.type)], body)

    def at(self, index: Value) -> list[Typed]:
        return self._leaves(Rewriter().inline(self.function.body, [index, *self.parts]))

    def outline(self) -> list[Typed] | None:
        found = outlines_of(self.function, dict(enumerate(self.parts, 1)))
        return None if found is None else self._leaves(found)

    def _leaves(self, parts: Sequence[Value]) -> list[Typed]:
        return leaves_of(Typed(self.type, tuple(parts)))


def _stacked(item: _Item, count: Value, axes: Sequence[int | None]) -> Typed:
    like = item.outline()
    is_ahead = like is not None
    if like is None:
        b.require(count > 0, ValueError, "vmap needs an item to find the shape of this result")
        like = item.at(ZERO)
    wholes = [_new_stack(leaf, axis, count) for leaf, axis in zip(like, axes)]

    def keep(index: Value, leaves: Sequence[Typed]) -> None:
        for whole, axis, leaf, model in zip(wholes, axes, leaves, like):
            if axis is not None:
                same = b.all_of(map(Value.equals, *map(stacks.shape_of, (leaf, model))))
                b.require(same, ValueError, "vmap got results of different shapes")
                stacks.set_item(whole, axis % whole.type.ndim, index, leaf)

    if done := int(not is_ahead):
        keep(ZERO, like)
    over_batch(count - done, lambda index: keep(index + done, item.at(index + done)))
    found = iter(wholes)
    return map_leaves(lambda _: next(found), item.type)


def _new_stack(like: Typed, axis: int | None, count: Value) -> Typed:
    if is_singleton(like.type):
        return like
    shape = list(stacks.shape_of(like))
    if axis is None or not (
        stacks.is_stackable(like.type) and -len(shape) - 1 <= axis <= len(shape)
    ):
        raise TypeError(f"vmap cannot stack results of {like.type} along axis {axis}")
    shape.insert(axis % (len(shape) + 1), count)
    return stacks.new_stack(stacks.dtype_of(like.type), shape)
