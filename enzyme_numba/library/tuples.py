"""Tuples and named tuples."""

from __future__ import annotations

import operator

from numba import types

from ..frontend.models import Call, model
from ..frontend.values import NotModelled, Typed
from ..ir import builder as b
from ..ir.core import constant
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
    if not isinstance(value.type, types.UniTuple | types.NamedUniTuple):
        raise NotModelled
    chosen, *others = (member.parts for member in value.members())
    place = position(as_index(index), constant(len(value.type)))
    for k, parts in enumerate(others, 1):
        chosen = tuple(b.select(place.equals(k), *pair) for pair in zip(parts, chosen))
    return Typed(value.type.dtype, chosen)


@model(tuple)
def as_tuple(call: Call, value: Typed) -> Typed:
    return Typed.joining(call.result, _members(value))


@model(operator.add)
def concatenate(call: Call, first: Typed, second: Typed) -> Typed:
    return Typed.tuple_of(_members(first) + _members(second))


@model(types.NamedTupleClass)
def named_tuple(call: Call, /, *args: Typed, **kwargs: Typed) -> Typed:
    fields = call.result.fields
    defaults = call.result.instance_class._field_defaults
    given = dict(zip(fields, args)) | kwargs
    values = (given.get(name) or call.frame.constant(defaults[name]) for name in fields)
    return Typed.joining(call.result, map(call.frame.cast, values, call.result))
