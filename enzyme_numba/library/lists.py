"""Lists and typed lists of floats, or of arrays or tuples that hold floats.

They stay Numba's own unless a derivative flows through them. Then each becomes an array of two
arrays, its items and the storage that they are the start of, and the ops here act on that.
"""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit, types
from numba.core.inline_closurecall import length_of_iterator
from numba.typed import List

from ..frontend.models import Call, Deferred, model
from ..frontend.values import NONE, Items, NotModelled, Typed, is_array, opened_type, part_types
from ..ir import builder as b
from ..ir.core import ONE, ZERO, AffineMap, Value, constant, number_of
from ..ir.types import I64, ArrayType, ScalarType, Type, is_float
from .arrays import as_index
from .creation import from_tuples
from .indexing import position

_ITEMS, _STORAGE = 0, 1


def _stored_as(part: Value, kind: Type) -> Value:
    """A part of an item, in the type that all its parts share. An integer keeps its bits."""
    if isinstance(kind, ScalarType):
        return b.cast(part, kind) if is_float(part.type) else b.bitcast(b.cast(part, I64), kind)
    assert isinstance(kind, ArrayType)
    if isinstance(part.type, ScalarType):
        box = b.alloc(kind.element, [ONE] * kind.ndim)
        b.store(box, [ZERO] * kind.ndim, _stored_as(part, kind.element))
        return box
    extra = kind.ndim - part.array_type.ndim
    map_ = AffineMap.picking(kind.ndim, range(extra, kind.ndim))
    return b.view(part, [*[ONE] * extra, *b.shape_of(part)], map_, kind.contiguous)


def _restored(stored: Value, kind: Type) -> Value:
    """The inverse of `_stored_as`."""
    if isinstance(stored.type, ScalarType):
        return b.cast(stored if is_float(kind) else b.bitcast(stored, I64), kind)
    rank = stored.array_type.ndim
    if not isinstance(kind, ArrayType):
        return _restored(b.load(stored, *[ZERO] * rank), kind)
    map_ = AffineMap.picking(kind.ndim, [*[None] * (rank - kind.ndim), *range(kind.ndim)])
    return b.view(stored, b.shape_of(stored)[rank - kind.ndim :], map_, kind.contiguous)


class _List:
    """An item with several parts takes that many places in a row."""

    def __init__(self, value: Typed) -> None:
        if opened_type(value.type) is None:
            raise NotModelled
        self.cell, self.item_type = value.value, value.type.dtype
        self.kinds = part_types(self.item_type)
        self.width, self.is_mixed = len(self.kinds), len(set(self.kinds)) > 1

    def length(self) -> Value:
        return b.shape_of(b.load(self.cell, _ITEMS))[0] // self.width

    def get(self, index: Value) -> Typed:
        items = b.load(self.cell, _ITEMS)
        parts = (b.load(items, index * self.width + k) for k in range(self.width))
        found = map(_restored, parts, self.kinds) if self.is_mixed else parts
        return Typed(self.item_type, tuple(found))

    def set(self, call: Call, index: Value, item: Typed) -> Typed:
        items = b.load(self.cell, _ITEMS)
        for k, part in enumerate(call.frame.cast(item, self.item_type).parts):
            stored = _stored_as(part, items.element_type) if self.is_mixed else part
            b.store(items, [index * self.width + k], stored)
        return NONE

    def resize(self, length: Value) -> Typed:
        size, storage = length * self.width, b.load(self.cell, _STORAGE)
        full = size > b.shape_of(storage)[0]
        b.if_else(full, lambda: b.store(self.cell, [_STORAGE], b.grown(storage, [size * 2])))
        b.store(self.cell, [_ITEMS], b.reshape(b.load(self.cell, _STORAGE), [size]))
        return NONE

    def append(self, call: Call, item: Typed) -> Typed:
        length = self.length()
        self.resize(length + 1)
        return self.set(call, length, item)


@model("build_list", list, ".empty_list")
def new_list(call: Call, *args: Typed, **kwargs: Typed) -> Deferred:
    opened = opened_type(call.result)
    if opened is None or (call.callee is list and args):
        raise NotModelled

    def emit() -> Typed:
        assert isinstance(opened.element, ArrayType)
        made = Typed.of(call.result, b.alloc(opened.element, [2]))
        empty = b.alloc(opened.element.element, [ZERO])
        for place in (_ITEMS, _STORAGE):
            b.store(made.value, [place], empty)
        for item in args if call.callee == "build_list" else ():
            _List(made).append(call, item)
        return made

    return Deferred(emit, writes=False, raises=False)


@model(types.TypeRef)
def new_typed_list(call: Call, _: Typed, source: Typed | None = None) -> Typed | Deferred:
    if source is None or opened_type(call.result) is None:
        return new_list(call)
    return _version(_as_typed_list)(call, source, call.frame.constant(call.result.dtype))


@model(len)
def length(call: Call, value: Typed) -> Deferred:
    items = _List(value)
    return Deferred(lambda: Typed.index(items.length()), writes=False, raises=False)


@model(operator.getitem)
def get_item(call: Call, value: Typed, index: Typed) -> Deferred:
    items, place = _List(value), as_index(index)
    return Deferred(lambda: items.get(position(place, items.length())), writes=False)


@model(operator.setitem)
def set_item(call: Call, value: Typed, index: Typed, item: Typed) -> Deferred:
    items, place = _List(value), as_index(index)
    return Deferred(lambda: items.set(call, position(place, items.length()), item))


@model(".append")
def append(call: Call, value: Typed, item: Typed) -> Deferred:
    items = _List(value)
    return Deferred(lambda: items.append(call, item))


@model(".clear")
def clear(call: Call, value: Typed) -> Deferred:
    items = _List(value)
    return Deferred(lambda: items.resize(ZERO))


@model(".pop")
def pop(call: Call, value: Typed) -> Deferred:
    items = _List(value)

    def emit() -> Typed:
        last = items.length() - 1
        b.require(last >= 0, IndexError, "pop from empty list")
        item = items.get(last)
        items.resize(last)
        return item

    return Deferred(emit)


def list_items(call: Call, value: Typed) -> Items:
    if not isinstance(value.type, types.List | types.ListType):
        raise NotModelled
    count = call.frame.call(len, value).value

    def recount() -> Value:
        now = call.frame.call(len, value).value
        if isinstance(value.type, types.ListType):
            b.require(now.equals(count), RuntimeError, "list was mutated during iteration")
        return now

    return Items(count, lambda k: call.frame.call(operator.getitem, value, Typed.index(k)), recount)


@model(length_of_iterator)
def comprehension_length(call: Call, iterator: Typed) -> Typed:
    """Numba asks this when it turns `np.array([... for ...])` into a loop."""
    if iterator.items is None:
        raise NotModelled
    return Typed.index(b.apply("max", iterator.items.count, 0))


# Everything else, in terms of the above.


def _version(function: Any) -> Callable[..., Typed]:
    jitted = njit(function)

    def rule(call: Call, *args: Typed) -> Typed:
        if not (call.lifting and any(map(opened_type, (call.result, *(x.type for x in args))))):
            raise NotModelled
        return call.frame.cast(call.frame.call(jitted, *args), call.result)

    return rule


def _on_lists(*callees: Any) -> Callable[[Any], Any]:
    return lambda function: model(*callees)(_version(function))


def _as_typed_list(source: Any, item_type: Any) -> Any:
    made = List.empty_list(item_type)
    for item in source:
        made.append(item)
    return made


@_on_lists(list)
def _as_list(source: Any) -> Any:
    return [item for item in source]  # noqa: C416


@_on_lists(bool, operator.truth)
def _has_items(items: Any) -> bool:
    return len(items) > 0


@_on_lists(operator.not_)
def _is_empty(items: Any) -> bool:
    return len(items) == 0


@_on_lists(operator.contains)
def _contains(items: Any, wanted: Any) -> bool:
    found = False
    for item in items:
        found |= item == wanted
    return found


@njit
def _extended(items: Any, source: Any) -> Any:
    for k in range(len(source)):
        items.append(source[k])
    return items


@_on_lists(".extend")
def _extend(items: Any, source: Any) -> None:
    _extended(items, source)


_on_lists(operator.iadd)(inspect.unwrap(_extended))


@_on_lists(operator.add)
def _concatenated(first: Any, second: Any) -> Any:
    return _extended(first[:], second)


@_on_lists(operator.mul)
def _repeated(items: Any, count: int) -> Any:
    return [items[k % len(items)] for k in range(count * len(items))]


@_on_lists(".copy")
def _copy(items: Any) -> Any:
    return items[:]


@model(operator.getitem)
def _slice(call: Call, value: Typed, index: Typed) -> Typed:
    if not (call.lifting and isinstance(index.type, types.SliceType)):
        raise NotModelled
    _List(value)
    count = call.frame.call(len, value)
    places = call.frame.call(operator.getitem, call.frame.call(np.arange, count), index)
    pick = _picked if isinstance(value.type, types.List) else _picked_typed
    return call.frame.cast(call.frame.call(pick, value, places), call.result)


@njit
def _picked(items: Any, places: Any) -> Any:
    return [items[k] for k in places]


@njit
def _picked_typed(items: Any, places: Any) -> Any:
    return List(_picked(items, places))


@_on_lists(".pop")
def _pop_at(items: Any, index: int) -> Any:
    item = items[index]
    for k in range(index % len(items), len(items) - 1):
        items[k] = items[k + 1]
    items.pop()
    return item


@_on_lists(operator.delitem)
def _delete(items: Any, index: int) -> None:
    items.pop(index)


@_on_lists(operator.delitem)
def _delete_slice(items: Any, index: slice) -> None:
    stays, kept = np.ones(len(items), np.bool_), 0
    stays[index] = False
    for k in range(len(stays)):
        if stays[k]:
            items[kept] = items[k]
            kept += 1
    for _ in range(kept, len(stays)):
        items.pop()


@_on_lists(operator.setitem)
def _set_slice(items: Any, index: slice, source: Any) -> None:
    start, stop, step = index.indices(len(items))
    new, count = source[:], len(range(start, stop, step))
    if len(new) == count:
        for k in range(count):
            items[start + k * step] = new[k]
    elif step == 1:
        tail = items[start + count :]
        for _ in range(start, len(items)):
            items.pop()
        _extended(_extended(items, new), tail)
    else:
        raise ValueError("cannot resize extended list slice with step != 1")


@_on_lists(".index")
def _index(items: Any, wanted: Any) -> int:
    for k in range(len(items)):
        if items[k] == wanted:
            return k
    raise ValueError("value not in list")


@_on_lists(".count")
def _count(items: Any, wanted: Any) -> int:
    found = 0
    for item in items:
        found += item == wanted
    return found


@_on_lists(".remove")
def _remove(items: Any, wanted: Any) -> None:
    items.pop(items.index(wanted))


@_on_lists(".insert")
def _insert(items: Any, index: int, item: Any) -> None:
    place = min(max(index + len(items) * (index < 0), 0), len(items))
    items.append(item)
    for k in range(len(items) - 1, place, -1):
        items[k] = items[k - 1]
    items[place] = item


@_on_lists(".reverse")
def _reverse(items: Any) -> None:
    for k in range(len(items) // 2):
        items[k], items[-1 - k] = items[-1 - k], items[k]


@_on_lists(".sort")
def _sort(items: Any) -> None:
    """For floats. Tuples do not fit in `values`, and take Numba's own version."""
    values = np.empty(len(items))
    for k in range(len(values)):
        values[k] = items[k]
    for k, source in enumerate(np.argsort(values, kind="mergesort")):
        items[k] = values[source]


def _as_tuple(value: Typed) -> Typed:
    if not isinstance(value.type, types.List):
        return value
    if value.items is None:
        raise NotModelled
    rows = [_as_tuple(value.items.item(constant(k))) for k in range(number_of(value.items.count))]
    if len({len(row.parts) for row in rows}) > 1:
        raise NotModelled
    return Typed.tuple_of(rows)


@model(np.array, np.asarray)
def _literal_as_array(call: Call, value: Typed, dtype: Typed = NONE) -> Typed:
    if not isinstance(value.type, types.List):
        raise NotModelled
    return from_tuples(call, _as_tuple(value))


@model(np.array, np.asarray)
def _as_array(call: Call, value: Typed, dtype: Typed = NONE) -> Typed:
    _List(value)
    if not (call.lifting and is_array(call.result)) or call.result.ndim > 2:
        raise NotModelled
    count = call.frame.call(len, value)
    row = (
        [call.frame.call(len, call.frame.call(operator.getitem, value, Typed.index(ZERO)))]
        if call.result.ndim > 1
        else []
    )
    shape, item_type = Typed.tuple_of([count, *row]), call.frame.constant(call.result.dtype)
    return call.frame.call(_filled, call.frame.call(np.empty, shape, item_type), value)


@njit
def _filled(array: Any, items: Any) -> Any:
    for k in range(len(array)):
        array[k] = items[k]
    return array
