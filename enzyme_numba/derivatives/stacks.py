"""Numbers and arrays, seen as the slices of arrays that have more axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from numba import types

from ..frontend.values import NumbaType, Typed, is_array, is_number
from ..ir import builder as b
from ..ir.core import ZERO, AffineMap, Value
from ..library import arrays


def is_stackable(type_: NumbaType) -> bool:
    return is_number(type_) or is_array(type_)


def shape_of(value: Typed) -> tuple[Value, ...]:
    return value.shape if is_array(value.type) else ()


def dtype_of(type_: NumbaType) -> NumbaType:
    return type_.dtype if is_array(type_) else types.unliteral(type_)


def new_stack(dtype: NumbaType, shape: Sequence[Value]) -> Typed:
    return arrays.allocate(types.Array(dtype, len(shape), "C"), shape)


def slice_of(stack: Typed, axis: int, index: Value) -> Typed:
    """A view without that axis."""
    shape = [length for k, length in enumerate(stack.shape) if k != axis]
    rows = [*AffineMap.identity(len(shape)).rows]
    rows.insert(axis, (index, *[ZERO] * len(shape)))
    is_whole = not shape or (stack.type.layout, axis) in (("C", 0), ("F", len(shape)))
    layout = "A" if not is_whole else "C" if len(shape) < 2 else stack.type.layout
    type_ = stack.type.copy(ndim=len(shape), layout=layout)
    return arrays.viewed(stack, type_, shape, AffineMap(len(shape), tuple(rows)))


def item_of(stack: Typed, axis: int, index: Value) -> Typed:
    """The same, but a number where no axis is left."""
    return slice_of(stack, axis, index) if stack.type.ndim > 1 else arrays.get(stack, [index])


def set_item(stack: Typed, axis: int, index: Value, value: Typed) -> None:
    if is_array(value.type):
        arrays.fill_by(slice_of(stack, axis, index), lambda *_: arrays.element(value))
    else:
        arrays.put(stack, [index], value)


def reshaped(stack: Typed, shape: Sequence[Value]) -> Typed:
    """Of a contiguous array. Where no axis is left, its one number."""
    pairs = b.shape_of(stack.value)[stack.type.ndim :]
    found = Typed.of(stack.type.copy(ndim=len(shape)), b.reshape(stack.value, [*shape, *pairs]))
    return found if shape else arrays.get(found, ())


def filled_in_order(like: Typed, element: Callable[[Value], Typed]) -> Typed:
    """A new number or array, from each element's place in row-major order."""
    if not is_array(like.type):
        return element(ZERO)

    def at(*point: Value) -> Typed:
        place: Value = ZERO
        for index, length in zip(point, like.shape):
            place = place * length + index
        return element(place)

    type_ = types.Array(like.type.dtype, like.type.ndim, "F" if like.type.layout == "F" else "C")
    return arrays.fill_by(arrays.allocate(type_, like.shape), at)
