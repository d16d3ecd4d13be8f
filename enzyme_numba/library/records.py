"""Structured arrays and records, which are held as one strided array for each field."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import njit, types
from numba.np.numpy_support import as_dtype, from_dtype

from ..frontend.models import Call, attribute, model
from ..frontend.translate import Frame
from ..frontend.values import NONE, Items, NotModelled, NumbaType, Typed, fields_of, is_array
from ..ir import builder as b
from ..ir.core import Value, constant
from ..ir.types import holds_floats
from . import arrays, indexing


def _fields(value: Typed) -> dict[str, Typed]:
    if not (names := fields_of(value.type)):
        raise NotModelled
    return dict(zip(names, value.members()))


def _shape(value: Typed) -> Sequence[Value]:
    return next(iter(_fields(value).values())).shape[: getattr(value.type, "ndim", 0)]


def _new(frame: Frame, like: Typed, shape: Sequence[Value]) -> Typed:
    """Numba allocates it, since the fields have to lie among each other in one piece of memory."""
    record = like.type.dtype if isinstance(like.type, types.Array) else like.type
    lengths = Typed.tuple_of([Typed.index(length) for length in shape])
    return frame.call(np.zeros, lengths, Typed(types.DType(record)))


def _with_fields(
    frame: Frame, like: Typed, fields: dict[str, Typed], shape: Sequence[Value]
) -> Typed:
    made = _new(frame, like, shape)
    for name, source in fields.items():
        arrays.fill_by(_fields(made)[name], lambda *_: arrays.element(source))
    return made


def floats_of(frame: Frame, value: Typed) -> Typed:
    """A structured array, of rank 0 for a record, with the floating-point fields and zeros."""
    floats = {
        name: field for name, field in _fields(value).items() if holds_floats(field.value.type)
    }
    return _with_fields(frame, value, floats, _shape(value))


def padded_type(type_: NumbaType) -> NumbaType:
    """The fields of a packed structured array cannot be seen as arrays until it is padded."""
    record = getattr(type_, "dtype", None)
    if fields_of(type_) or not (isinstance(type_, types.Array) and fields_of(record)):
        return type_
    dtype = as_dtype(record)
    padded = np.dtype([(name, dtype[name]) for name in fields_of(record)], align=True)
    return types.Array(from_dtype(padded), type_.ndim, "C")


def relaid(frame: Frame, value: Typed, like: NumbaType) -> Typed:
    """A copy of a structured array, with its fields where `like` has them."""
    made = frame.call(_zeros, value, Typed(types.DType(like.dtype)))
    for name in fields_of(like.dtype):
        frame.call(_copy_field, made, value, frame.constant(name))
    return made


@njit
def _zeros(like: Any, dtype: Any) -> Any:
    return np.zeros(like.shape, dtype)


@njit
def _copy_field(target: Any, source: Any, name: str) -> None:
    for index in np.ndindex(source.shape):
        target[index][name] = source[index][name]


def _field(call: Call, value: Typed, name: str) -> Typed:
    if (field := _fields(value).get(name)) is None:
        raise NotModelled
    return (
        Typed.of_array(call.result, field.array) if is_array(call.result) else arrays.get(field, ())
    )


@attribute(None)
def field_attribute(call: Call, value: Typed) -> Typed:
    if isinstance(value.type, types.Array) and call.callee in ("shape", "size", "ndim"):
        shape = _shape(value)
        parts = {"shape": shape, "size": [b.product(shape)], "ndim": [constant(len(shape))]}
        return Typed(call.result, tuple(parts[call.callee]))
    if isinstance(value.type, types.Array) and hasattr(np.ndarray, call.callee):
        raise NotModelled
    return _field(call, value, call.callee)


@model(len)
def length(call: Call, value: Typed) -> Typed:
    return Typed.index(_shape(value)[0])


def _selecting(call: Call, index: Typed) -> Typed:
    """The same subscript for a field, which may have more axes, and is to give a view."""
    entries = index.members() if isinstance(index.type, types.BaseTuple) else [index]
    if any(entry.type == types.ellipsis for entry in entries):
        raise NotModelled
    return Typed.tuple_of([*entries, Typed(types.ellipsis)])


@model(operator.getitem)
def get_item(call: Call, value: Typed, index: Typed) -> Typed:
    fields = _fields(value)
    if isinstance(index.type, types.StringLiteral):
        return _field(call, value, index.type.literal_value)
    if isinstance(value.type, types.Record) or not fields_of(call.result):
        raise NotModelled
    index, wanted = _selecting(call, index), Typed.undefined(call.result).members()
    picked = {
        name: indexing.get_item(call._replace(result=like.type), field, index)
        for (name, field), like in zip(fields.items(), wanted)
    }
    found = Typed.joining(call.result, picked.values())
    if not any(is_array(entry.type) for entry in index.members()):
        return found
    return Typed(call.result, _with_fields(call.frame, value, picked, _shape(found)).parts)


@model(operator.setitem, setattr)
def set_item(call: Call, target: Typed, index: Typed, value: Typed) -> Typed:
    fields = _fields(target)
    if isinstance(index.type, types.StringLiteral):
        return indexing.set_item(
            call, fields[index.type.literal_value], Typed(types.ellipsis), value
        )
    if isinstance(target.type, types.Record) or list(_fields(value)) != list(fields):
        raise NotModelled
    for field, source in zip(fields.values(), value.members()):
        indexing.set_item(call, field, _selecting(call, index), source)
    return NONE


@model("getiter")
def each_record(call: Call, value: Typed) -> Items:
    count = _shape(value)[0]
    return Items(count, lambda k: call.frame.call(operator.getitem, value, Typed.index(k)))


@model(np.copy, ".copy", np.zeros_like, np.empty_like)
def copy(call: Call, value: Typed) -> Typed:
    fields = {} if call.callee in (np.zeros_like, np.empty_like) else _fields(value)
    if getattr(call.result, "layout", None) != "C":
        raise NotModelled
    return Typed(call.result, _with_fields(call.frame, value, fields, _shape(value)).parts)
