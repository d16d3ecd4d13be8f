"""What the models of array functions share: allocation, elements and broadcasting."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from numba import types

from ..frontend.casts import convert
from ..frontend.values import NotModelled, NumbaType, Typed, is_array, is_number, scalar_type
from ..ir import builder as b
from ..ir.core import ONE, ZERO, AffineMap, Value, constant, number_of
from ..ir.types import I64

Shape = Sequence[Value]


def require_arrays(*values: Typed) -> None:
    if not all(is_array(value.type) for value in values):
        raise NotModelled


def as_index(value: Typed) -> Value:
    if not isinstance(value.type, types.Integer):
        raise NotModelled
    return b.cast(value.value, I64)


def as_indices(*values: Typed) -> list[Value]:
    """Integers, given one by one or as one tuple."""
    nested = len(values) == 1 and isinstance(values[0].type, types.BaseTuple)
    return list(map(as_index, values[0].members() if nested else values))


def known(value: Typed | None) -> Any:
    """An argument that has to be a constant number, or else None or left out."""
    if value is None or value.type == types.none:
        return None
    if isinstance(value.type, types.Omitted):
        return value.type.value
    if not is_number(value.type) or (number := number_of(value.parts[0])) is None:
        raise NotModelled
    return number


def is_complex(array: Typed) -> bool:
    return isinstance(array.type.dtype, types.Complex)


def allocate(type_: NumbaType, shape: Shape, zeroed: bool = False) -> Typed:
    if not is_array(type_):
        raise NotModelled
    stored = [*shape][:: -1 if type_.layout == "F" else 1]
    stored += [constant(2)] * isinstance(type_.dtype, types.Complex)
    return Typed.of(type_, b.alloc(scalar_type(type_.dtype), stored, zeroed))


def viewed(array: Typed, type_: NumbaType, shape: Shape, map_: AffineMap) -> Typed:
    """A view, described without regard to the last axis that complex arrays have."""
    if is_complex(array):
        map_, shape = map_.with_last_axis(), [*shape, constant(2)]
    return Typed.of_array(type_, b.view(array.array, shape, map_))


def strided(array: Typed, ndim: int) -> NumbaType:
    """The type of any view of `array`."""
    return array.type.copy(ndim=ndim, layout="A")


def components(array: Typed) -> list[Value]:
    """A real array itself, or the real and the imaginary parts of a complex one."""
    if not is_complex(array):
        return [array.array]
    ndim = array.type.ndim
    rows = AffineMap.identity(ndim).rows
    maps = (AffineMap(ndim, (*rows, (part, *[ZERO] * ndim))) for part in (ZERO, ONE))
    return [b.view(array.array, array.shape, map_) for map_ in maps]


def get(array: Typed, indices: Shape) -> Typed:
    return Typed(array.type.dtype, tuple(b.load(part, *indices) for part in components(array)))


def put(array: Typed, indices: Shape, value: Typed) -> None:
    for part, number in zip(components(array), convert(value, array.type.dtype).parts):
        b.store(part, indices, number)


def element(value: Typed) -> Typed:
    """Inside a generic, the element of an array at the current point. A number is its own."""
    if not is_array(value.type):
        return value
    return Typed(value.type.dtype, tuple(map(b.element, components(value))))


def fill_by(out: Typed, compute: Callable[..., Typed], iterators: str = "parallel") -> Typed:
    """Set each element of `out` to `compute(*point)`, which may call `element`."""

    def body(*point: Value) -> None:
        for part, number in zip(components(out), convert(compute(*point), out.type.dtype).parts):
            b.assign(part, number)

    b.generic(out.shape, body, iterators)
    return out


def common_shape(values: Sequence[Typed]) -> list[Value]:
    """The shape that these arrays and numbers broadcast to, if they do."""
    if not all(is_array(value.type) or is_number(value.type) for value in values):
        raise NotModelled
    shapes = [value.shape for value in values if is_array(value.type)]
    shape: list[Value] = [ONE] * max(map(len, shapes), default=0)
    for own in shapes:
        for axis, length in enumerate(own, len(shape) - len(own)):
            shape[axis] = (
                shape[axis]
                if length is ONE
                else b.select(shape[axis].equals(1), length, shape[axis])
            )
    return shape


def broadcast(value: Typed, shape: Shape) -> Typed:
    """A view with this shape. Whether an axis is stretched may be known only at run time."""
    if is_number(value.type):
        return value
    require_arrays(value)
    rows = []
    for axis, length in enumerate(value.shape, len(shape) - value.type.ndim):
        wanted = shape[axis] if axis >= 0 else ONE
        b.require(length.equals(wanted) | length.equals(1), ValueError, "shapes do not broadcast")
        step = ZERO if length is ONE else b.cast(length.equals(wanted), I64)
        rows.append((ZERO, *(step if d == axis else ZERO for d in range(len(shape)))))
    return viewed(value, strided(value, len(shape)), shape, AffineMap(len(shape), tuple(rows)))


def map_elements(type_: NumbaType, function: Callable[..., Typed], *args: Typed) -> Typed:
    """A new array of `function` applied to the elements of `args`, which are broadcast."""
    shape = common_shape(args)
    views = [broadcast(arg, shape) for arg in args]
    return fill_by(allocate(type_, shape), lambda *_: function(*map(element, views)))


def copy(array: Typed, type_: NumbaType = None) -> Typed:
    plain = types.Array(array.type.dtype, array.type.ndim, "C")
    return map_elements(type_ or plain, lambda x: x, array)
