"""Ranges, and iterators whose length is known before they start."""

from __future__ import annotations

import operator
from dataclasses import replace
from functools import partial, reduce

import numba
import numpy as np
from numba import types

from ..frontend.casts import convert
from ..frontend.models import Call, attribute, model
from ..frontend.values import (
    NONE,
    Items,
    NotModelled,
    ParallelItems,
    Typed,
    is_array,
    is_number,
    scalar_type,
)
from ..ir import builder as b
from ..ir import ops
from ..ir.core import ZERO, AffineMap, Value, constant
from . import arrays
from .arrays import Shape, as_index, as_indices
from .indexing import position, steps_between
from .lists import list_items
from .shapes import flat


@model(range, numba.prange)
def make_range(call: Call, *args: Typed) -> Typed:
    given = [convert(arg, call.result.dtype).value for arg in args]
    zero, one = (constant(k, given[0].type) for k in (0, 1))
    start, stop, step = (zero, *given, one) if len(given) == 1 else (*given, one)[:3]
    b.require(step.differs(0), ValueError, "range() arg 3 must not be zero")
    made = Typed.of(call.result, start, stop, step)
    return (
        made if call.callee is range else replace(made, items=ParallelItems(*items_of(call, made)))
    )


def items_of(call: Call, value: Typed) -> Items:
    if value.items:
        return value.items
    if isinstance(value.type, types.RangeType):
        start, stop, step = map(as_index, value.members())
        kind = value.type.dtype

        def number(k: Value) -> Typed:
            return Typed(kind, b.emit(ops.Cast(start + k * step, scalar_type(kind), exact=True)))

        return Items(steps_between(start, stop, step), number)
    if isinstance(value.type, types.Tuple):  # Of literals, which Numba first makes alike.
        value = convert(value, types.unliteral(value.type))
    if is_array(value.type) or isinstance(value.type, types.UniTuple):
        count = call.frame.call(len, value).value
        return Items(count, lambda k: call.frame.call(operator.getitem, value, Typed.index(k)))
    return list_items(call, value)


@model("getiter", iter)
def get_iterator(call: Call, value: Typed) -> Items:
    return items_of(call, value)


@model(len)
def range_length(call: Call, value: Typed) -> Typed:
    if not isinstance(value.type, types.RangeType):
        raise NotModelled
    return Typed.index(b.apply("max", items_of(call, value).count, 0))


@model("exhaust_iter")
def unpack(call: Call, value: Typed) -> Typed:
    if isinstance(value.type, types.Optional):
        value = convert(value, value.type.type)
    if isinstance(value.type, types.BaseTuple):
        return value
    count, item, _ = items_of(call, value)
    b.require(count.equals(len(call.result)), ValueError)
    found = (convert(item(constant(k)), type_) for k, type_ in enumerate(call.result))
    return Typed.joining(call.result, found)


@model(enumerate)
def enumerated(call: Call, iterable: Typed, start: Typed | None = None) -> Items:
    (count, item, recount), first = items_of(call, iterable), as_index(start) if start else ZERO
    return Items(count, lambda k: Typed.tuple_of([Typed.index(k + first), item(k)]), recount)


@model(zip)
def zipped(call: Call, first: Typed, *others: Typed) -> Items:
    sources = [items_of(call, iterable) for iterable in (first, *others)]
    least = partial(reduce, partial(b.apply, "min"))
    return Items(
        least(source.count for source in sources),
        lambda k: Typed.tuple_of([source.item(k) for source in sources]),
        (lambda: least(map(Items.count_now, sources))) if any(x.recount for x in sources) else None,
    )


def _unravel(k: Value, shape: Shape) -> list[Value]:
    point: list[Value] = []
    for length in reversed(shape[1:]):
        k, point = k // length, [k % length, *point]
    return [k, *point][: len(shape)]


def _locate(array: Typed, k: Value) -> tuple[Typed, Shape]:
    """Element `k` in row-major order, found without divisions where the layout allows."""
    return (flat(array), [k]) if array.type.layout == "C" else (array, _unravel(k, array.shape))


def _point(indices: Shape) -> Typed:
    return Typed.tuple_of([Typed.index(index) for index in indices])


@model(np.ndindex)
def all_points(call: Call, *lengths: Typed) -> Items:
    shape = [b.apply("max", length, 0) for length in as_indices(*lengths)]
    return Items(b.product(shape), lambda k: _point(_unravel(k, shape)))


@attribute("flat")
def all_elements(call: Call, array: Typed) -> Items:
    return Items(b.product(array.shape), lambda k: arrays.get(*_locate(array, k)))


def _array_behind(iterator: Typed) -> Typed:
    """The length and the subscripts of `array.flat` do not depend on how far it has run."""
    source = iterator.value.owner if isinstance(iterator.type, types.NumpyFlatType) else None
    if not (isinstance(source, ops.Opaque) and source.code.name.startswith("`.flat`")):
        raise NotModelled
    return Typed(iterator.type.array_type, source.args)


@model(len)
def flat_length(call: Call, iterator: Typed) -> Typed:
    return Typed.index(b.product(_array_behind(iterator).shape))


def _flat_element(iterator: Typed, index: Typed) -> tuple[Typed, Shape]:
    array = _array_behind(iterator)
    return _locate(array, position(as_index(index), b.product(array.shape)))


@model(operator.getitem)
def get_flat_item(call: Call, iterator: Typed, index: Typed) -> Typed:
    return arrays.get(*_flat_element(iterator, index))


@model(operator.setitem)
def set_flat_item(call: Call, iterator: Typed, index: Typed, value: Typed) -> Typed:
    arrays.put(*_flat_element(iterator, index), value)
    return NONE


@model(np.ndenumerate)
def points_and_elements(call: Call, array: Typed) -> Items:
    def item(k: Value) -> Typed:
        return Typed.tuple_of([_point(_unravel(k, array.shape)), arrays.get(*_locate(array, k))])

    return Items(b.product(array.shape), item)


@model(np.nditer)
def element_views(call: Call, op: Typed) -> Items:
    several = isinstance(op.type, types.BaseTuple)
    operands = [
        call.frame.call(np.asarray, given) if is_number(given.type) else given
        for given in (op.members() if several else [op])
    ]
    shape = arrays.common_shape(operands)
    if several:
        operands = [arrays.broadcast(operand, shape) for operand in operands]
    if call.result.layout == "F":
        operands = [call.frame.call(np.transpose, operand) for operand in operands]

    def item(k: Value) -> Typed:
        views = []
        for operand, type_ in zip(operands, call.result.views):
            array, point = _locate(operand, k)
            views.append(arrays.viewed(array, type_, (), AffineMap(0, tuple(zip(point)))))
        return Typed.joining(call.result.yield_type, views)

    return Items(b.product(shape), item)
