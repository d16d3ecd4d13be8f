"""Tuples and named tuples."""

from __future__ import annotations

import operator
from functools import partial

from numba import literal_unroll, types

from ..frontend.models import Call, model
from ..frontend.values import NotModelled, NumbaType, Typed
from ..ir import builder as b
from ..ir.core import FALSE, Value, constant
from ..ir.types import BOOL
from .arrays import as_index
from .indexing import position


def _members(value: Typed) -> list[Typed]:
    if not isinstance(value.type, types.BaseTuple):
        raise NotModelled
    return value.members()


@model(len)
def length(call: Call, value: Typed) -> Typed:
    return Typed.index(constant(len(_members(value))))


@model(operator.getitem)
def get_item(call: Call, value: Typed, index: Typed) -> Typed:
    if isinstance(index.type, types.IntegerLiteral) and isinstance(value.type, types.Tuple):
        return value.members()[index.type.literal_value]
    if not isinstance(value.type, types.UniTuple | types.NamedUniTuple):
        raise NotModelled
    return _member_at(value, index, value.type.dtype)


@model(literal_unroll)
def to_be_unrolled(call: Call, container: Typed) -> Typed:
    return Typed.joining(call.result, _members(container))


@model("typed_getitem")
def unrolled_item(call: Call, value: Typed, index: Typed) -> Typed:
    """`literal_unroll` copies a loop's body for each type in the tuple, and each copy asks this."""
    return _member_at(value, index, call.result)


def _member_at(value: Typed, index: Typed, type_: NumbaType) -> Typed:
    place = position(as_index(index), constant(len(value.type)))
    alike = (
        (k, member.parts)
        for k, member in enumerate(value.members())
        if type_ in (member.type, types.unliteral(member.type))
    )
    _, chosen = next(alike)
    for k, parts in alike:
        chosen = tuple(b.select(place.equals(k), *pair) for pair in zip(parts, chosen))
    return Typed(type_, chosen)


@model(tuple)
def as_tuple(call: Call, value: Typed) -> Typed:
    return Typed.joining(call.result, _members(value))


@model(operator.add)
def concatenate(call: Call, first: Typed, second: Typed) -> Typed:
    return Typed.tuple_of(_members(first) + _members(second))


def _equal(call: Call, x: Typed, y: Typed) -> Value:
    return call.frame.call(operator.eq, x, y).value


@model(operator.contains)
def contains(call: Call, value: Typed, wanted: Typed) -> Typed:
    return Typed.of(call.result, b.any_of(_equal(call, x, wanted) for x in _members(value)))


@model(operator.eq, operator.ne)
def compare(call: Call, first: Typed, second: Typed) -> Typed:
    xs, ys = _members(first), _members(second)
    same = b.all_of(map(partial(_equal, call), xs, ys)) if len(xs) == len(ys) else FALSE
    return Typed.of(call.result, same if call.callee is operator.eq else ~same)


@model(operator.lt, operator.le, operator.gt, operator.ge)
def order(call: Call, first: Typed, second: Typed) -> Typed:
    """The first members that differ decide. Numba's library compares versions in this way."""
    xs, ys = _members(first), _members(second)
    holds = constant(call.callee(len(xs), len(ys)), BOOL)
    for x, y in reversed([*zip(xs, ys)]):
        holds = b.select(_equal(call, x, y), holds, call.frame.call(call.callee, x, y).value)
    return Typed.of(call.result, holds)


@model(types.NamedTupleClass)
def named_tuple(call: Call, /, *args: Typed, **kwargs: Typed) -> Typed:
    fields = call.result.fields
    defaults = call.result.instance_class._field_defaults
    given = dict(zip(fields, args)) | kwargs
    values = (given.get(name) or call.frame.constant(defaults[name]) for name in fields)
    return Typed.joining(call.result, map(call.frame.cast, values, call.result))
