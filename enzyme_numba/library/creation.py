"""New arrays: empty, filled or copied. The type of the result already says its dtype and layout."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numba import njit, types

from ..errors import UnsupportedError
from ..frontend.casts import convert
from ..frontend.models import Call, model
from ..frontend.values import NONE, NotModelled, Typed, is_array, is_number
from ..ir import builder as b
from ..ir import ops
from ..ir.core import ZERO, Value, constant
from ..ir.types import F64
from .arrays import Shape, allocate, as_indices, copy, fill_by, put, require_arrays
from .views import with_rank

_MOST_ELEMENTS = 2.0**60
_ALREADY_CONTIGUOUS = (
    "a contiguous part of a strided argument is not copied by `np.ascontiguousarray` or"
    " `np.asfortranarray`, but its derivative may have to be.\nUse `.copy()`."
)
_is_contiguous = njit(lambda a: a.flags.c_contiguous)
_is_fortran_contiguous = njit(lambda a: a.flags.f_contiguous)


def _checked(shape: Typed) -> list[Value]:
    lengths = as_indices(shape)
    size: Value = constant(1, F64)
    for length in lengths:
        b.require(length >= 0, ValueError, "negative dimensions not allowed")
        size = size * b.cast(length, F64)
    if len(lengths) > 1:
        b.require(size < _MOST_ELEMENTS, ValueError, "array is too big")
    return lengths


def _new(call: Call, shape: Shape, value: Typed | None = None) -> Typed:
    kind = call.callee.__name__.removesuffix("_like")
    array = allocate(call.result, shape, zeroed=kind == "zeros")
    value = call.frame.constant(1) if kind == "ones" else value
    if value and not is_number(value.type):
        raise NotModelled
    return fill_by(array, lambda *_: value) if value else array


@model(np.empty, np.zeros, np.ones)
def with_shape(call: Call, shape: Typed, dtype: Typed = NONE) -> Typed:
    return _new(call, _checked(shape))


@model(np.empty_like, np.zeros_like, np.ones_like)
def like(call: Call, a: Typed, dtype: Typed = NONE) -> Typed:
    return _new(call, a.shape)


@model(np.full)
def full(call: Call, shape: Typed, fill_value: Typed, dtype: Typed = NONE) -> Typed:
    return _new(call, _checked(shape), fill_value)


@model(np.full_like)
def full_like(call: Call, a: Typed, fill_value: Typed, dtype: Typed = NONE) -> Typed:
    return _new(call, a.shape, fill_value)


@model(np.eye, np.identity)
def identity(call: Call, n: Typed, *rest: Typed, dtype: Typed = NONE, **named: Typed) -> Typed:
    if rest or named or not isinstance(n.type, types.Integer):
        raise NotModelled
    square = allocate(call.result, _checked(Typed.tuple_of([n, n])))
    return fill_by(square, lambda i, j: Typed.of(types.boolean, i.equals(j)))


@model(".fill")
def fill(call: Call, array: Typed, value: Typed) -> Typed:
    require_arrays(array)
    fill_by(array, lambda *_: value)
    return NONE


@model(np.copy, ".copy", ".astype", np.array)
def copied(call: Call, a: Typed, dtype: Typed = NONE) -> Typed:
    require_arrays(a)
    return copy(a, call.result)


def _strides(array: Value) -> list[Value] | None:
    """In elements, if the program itself shows them. They are then those of the shadow too."""
    view, shape = array.owner, b.shape_of(array)
    if array.array_type.contiguous:
        return [b.product(shape[axis + 1 :]) for axis in range(len(shape))]
    if not isinstance(view, ops.View) or (outer := _strides(view.base)) is None:
        return None
    columns = list(zip(*view.map.rows))[1:] or [()] * len(shape)
    return [sum(map(Value.__mul__, column, outer), ZERO) for column in columns]


def _copied_unless_contiguous(call: Call, a: Typed) -> Typed:
    """Numba decides at run time, and a later write shows what it decided."""
    if not call.lifting:
        raise NotModelled
    strides, same = _strides(a.array), Typed.of_array(call.result, a.array)
    if strides is None:
        contiguous = _is_contiguous if call.result.layout == "C" else _is_fortran_contiguous
        b.require(~call.frame.call(contiguous, a).value, UnsupportedError, _ALREADY_CONTIGUOUS)
        return copy(a, call.result)
    order = -1 if call.result.layout == "F" else 1
    stored = strides[: a.type.ndim][::order] + strides[a.type.ndim :]
    packed = zip(b.shape_of(same.value), stored, _strides(same.value) or ())
    tight = b.all_of((length <= 1) | stride.equals(wanted) for length, stride, wanted in packed)
    return Typed(
        call.result, b.if_else(tight, lambda: same.parts, lambda: copy(a, same.type).parts)
    )


@model(np.asarray, np.ascontiguousarray, np.asfortranarray)
def as_array(call: Call, a: Typed, dtype: Typed = NONE) -> Typed:
    require_arrays(a)
    source, target = a.type, call.result
    if source.ndim != target.ndim:
        return Typed.of_array(target, with_rank(a, target.ndim).array)
    if source.layout == "A" != target.layout and source.dtype == target.dtype:
        return _copied_unless_contiguous(call, a)
    same = source.dtype == target.dtype and (source.layout == target.layout or source.ndim < 2)
    return convert(a, target) if same else copy(a, target)


def _leaves(value: Typed, point: tuple[int, ...] = ()) -> Iterator[tuple[tuple[int, ...], Typed]]:
    if is_number(value.type):
        yield point, value
    elif isinstance(value.type, types.BaseTuple) and len(value.type):
        for k, member in enumerate(value.members()):
            yield from _leaves(member, (*point, k))
    else:
        raise NotModelled


@model(np.array, np.asarray)
def from_tuples(call: Call, object: Typed, dtype: Typed = NONE) -> Typed:
    leaves = list(_leaves(object))
    if not is_array(call.result):
        raise NotModelled
    array = allocate(call.result, [constant(last + 1) for last in leaves[-1][0]])
    for point, number in leaves:
        put(array, [constant(k) for k in point], number)
    return array
