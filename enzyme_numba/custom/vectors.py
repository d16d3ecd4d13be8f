"""Numbers, arrays and tuples of them, seen as one vector of doubles."""

from __future__ import annotations

from collections.abc import Iterator

from numba import types

from ..frontend.values import NumbaType, Typed, is_array
from ..ir import builder as b
from ..ir.core import ONE, ZERO, AffineMap, Value
from ..ir.types import F64, is_float
from ..library import arrays
from ..structures import leaves_of, map_leaves

VECTOR = types.float64[::1]


def _pieces(value: Typed) -> Iterator[Value]:
    for leaf in leaves_of(value):
        yield from [leaf.array] if is_array(leaf.type) else leaf.parts


def _shape(piece: Value) -> tuple[Value, ...]:
    return () if is_float(piece.type) else b.shape_of(piece)


def size_of(value: Typed) -> Value:
    return sum((b.product(_shape(piece)) for piece in _pieces(value)), ZERO)


def _places(vector: Value, like: Typed) -> Iterator[Value]:
    """For each piece of `like`, the view of the vector that holds it."""
    start: Value = ZERO
    for shape in map(_shape, _pieces(like)):
        size = b.product(shape)
        yield b.reshape(b.view(vector, [size], AffineMap(1, ((start, ONE),)), True), shape)
        start += size


def _fill(target: Value, source: Value) -> None:
    def element(*_: Value) -> None:
        b.assign(target, b.cast(b.element(source), target.element_type))

    b.generic(b.shape_of(target), element)


def as_vector(value: Typed) -> Typed:
    vector = b.alloc(F64, [size_of(value)])
    for place, piece in zip(_places(vector, value), _pieces(value)):
        if is_float(piece.type):
            b.store(place, [], b.cast(piece, F64))
        else:
            _fill(place, piece)
    return Typed.of(VECTOR, vector)


def from_vector(vector: Typed, like: Typed) -> Typed:
    places = _places(vector.value, like)

    def leaf(kind: NumbaType, own: Typed) -> Typed:
        if not is_array(kind):
            return Typed(kind, tuple(b.cast(b.load(next(places)), x.type) for x in own.parts))
        found = arrays.allocate(kind, own.shape)
        _fill(found.array, next(places))
        return found

    return map_leaves(leaf, like.type, like)
