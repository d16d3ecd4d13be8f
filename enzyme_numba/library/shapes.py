"""The shapes of arrays, and views of them under other shapes."""

from __future__ import annotations

import numpy as np
from numba import types
from numba.np.numpy_support import as_dtype

from ..frontend.models import Call, attribute, model
from ..frontend.values import NotModelled, NumbaType, Typed, is_array, scalar_type
from ..ir import builder as b
from ..ir.core import ONE, ZERO, Value, constant
from .arrays import Shape, allocate, as_indices, components, copy, get, is_complex, require_arrays


@attribute("shape")
@model(np.shape)
def shape(call: Call, a: Typed) -> Typed:
    return Typed(call.result, a.shape)


@attribute("size")
@model(np.size)
def size(call: Call, a: Typed) -> Typed:
    return Typed.index(b.product(a.shape))


@attribute("ndim")
@model(np.ndim)
def ndim(call: Call, a: Typed) -> Typed:
    return Typed.index(constant(len(a.shape)))


@attribute("itemsize")
def item_size(call: Call, a: Typed) -> Typed:
    require_arrays(a)
    return Typed.index(constant(as_dtype(a.type.dtype).itemsize))


@model(len)
def length(call: Call, a: Typed) -> Typed:
    return Typed.index(a.shape[0])


@attribute("real", "imag")
def complex_part(call: Call, a: Typed) -> Typed:
    require_arrays(a)
    if not is_complex(a) and call.callee == "imag":
        return allocate(call.result, a.shape, zeroed=True)
    return Typed.of_array(call.result, components(a)[call.callee == "imag"])


def reshaped(a: Typed, type_: NumbaType, lengths: Shape) -> Typed:
    """A view of the same elements in row-major order, or a copy if the type allows no view."""
    if a.type.layout == "A" or (a.type.layout == "F" and a.type.ndim > 1):
        a = copy(a)
    return Typed.of_array(type_, b.reshape(a.value, [*lengths, *[constant(2)] * is_complex(a)]))


def flat(a: Typed) -> Typed:
    """The elements in row-major order, for reading."""
    lengths = a.shape
    if len(lengths) == 1:
        return a
    return reshaped(a, types.Array(a.type.dtype, 1, "C"), [b.product(lengths)])


@model(np.reshape, ".reshape")
def reshape(call: Call, a: Typed, *new_shape: Typed) -> Typed:
    total, given = b.product(a.shape), as_indices(*new_shape)
    if a.type.layout != "C":
        raise NotModelled
    unknown: list[Value] = [b.cast(length < 0, ONE.type) for length in given]
    b.require(sum(unknown, constant(0)) <= 1, ValueError, "multiple negative shape values")
    rest = b.product(b.select(length < 0, ONE, length) for length in given)
    lengths = [b.select(length < 0, total // rest, length) for length in given]
    unchanged = b.product(lengths).equals(total)
    b.require(unchanged, ValueError, "total size of new array must be unchanged")
    return reshaped(a, call.result, lengths)


@model(np.ravel, ".ravel", ".flatten")
def ravel(call: Call, a: Typed) -> Typed:
    total = b.product(a.shape)
    return reshaped(copy(a) if call.callee == ".flatten" else a, call.result, [total])


@model(".item")
def only_element(call: Call, a: Typed) -> Typed:
    complaint = "item(): can only convert an array of size 1 to a Python scalar"
    b.require(b.product(a.shape).equals(1), ValueError, complaint)
    return get(a, [ZERO] * len(a.shape))


@model(".view")
def same_numbers(call: Call, a: Typed, dtype: Typed) -> Typed:
    """A view under the same dtype, or of complex numbers as pairs of reals, or the reverse."""
    require_arrays(a)
    if a.type.dtype == call.result.dtype:
        return Typed(call.result, a.parts)
    if not is_array(call.result) or scalar_type(a.type.dtype) != scalar_type(call.result.dtype):
        raise NotModelled
    if a.type.layout != "C" or a.type.ndim == 0:
        raise NotModelled
    *outer, last = a.shape
    if is_complex(a):
        return Typed.of(call.result, b.reshape(a.value, [*outer, last * 2]))
    b.require((last % 2).equals(0), ValueError, "new type not compatible with array")
    return Typed.of(call.result, b.reshape(a.value, [*outer, last // 2, 2]))
