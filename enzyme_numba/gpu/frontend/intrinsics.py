"""What the indices, arrays, barriers, atomics and warp functions of `numba.cuda` do."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
from numba import from_dtype, types

from ...frontend.casts import convert
from ...frontend.models import Call
from ...frontend.values import (
    NONE,
    NotModelled,
    NumbaType,
    Typed,
    fields_of,
    is_array,
    is_real,
    scalar_type,
)
from ...ir import builder as b
from ...ir import ops
from ...ir.core import TRUE, ZERO, Value, constant
from ...ir.types import BOOL, I32, I64
from ...library import arrays
from ...library.indexing import position
from .placeholders import DeclaredArray, Register
from .stand_ins import REGISTERS, stand_in


def _as_result(call: Call, value: Value) -> Typed:
    """Numba widens indices again at once, and then the narrowing folds away."""
    exact = value.type == I64 and call.result == types.int32
    return Typed.of(call.result, b.one(ops.Cast(value, scalar_type(call.result), exact)))


# Where a thread is


def _register(name: str, axis: int) -> Value:
    return b.one(Register(name, axis))


def _lane() -> Value:
    x, y, z = (_register("threadIdx", axis) for axis in range(3))
    width, height = _register("blockDim", 0), _register("blockDim", 1)
    return ((z * height + y) * width + x) & ops.WARP_SIZE - 1


def _define_register(path: str, read: Callable[[], Value]) -> None:
    stand_in(path, lambda: types.int32, REGISTERS)(lambda call: _as_result(call, read()))


for _name, _axis in product(("threadIdx", "blockIdx", "blockDim", "gridDim"), range(3)):
    _define_register(f"cuda.{_name}.{'xyz'[_axis]}", partial(_register, _name, _axis))
_define_register("cuda.laneid", _lane)
_define_register("cuda.warpsize", lambda: constant(ops.WARP_SIZE))


def _grid_type(ndim: NumbaType) -> NumbaType:
    count = getattr(ndim, "literal_value", None)
    return {1: types.int64, **{n: types.UniTuple(types.int64, n) for n in (2, 3)}}.get(count or 0)


@stand_in("cuda.grid", _grid_type)
def grid(call: Call, ndim: Typed) -> Typed:
    def along(axis: int) -> Value:
        start = _register("blockIdx", axis) * _register("blockDim", axis)
        return start + _register("threadIdx", axis)

    return Typed(call.result, tuple(map(along, range(arrays.known(ndim)))))


@stand_in("cuda.gridsize", _grid_type)
def gridsize(call: Call, ndim: Typed) -> Typed:
    axes = range(arrays.known(ndim))
    sizes = (_register("gridDim", axis) * _register("blockDim", axis) for axis in axes)
    return Typed(call.result, tuple(sizes))


# Arrays


def _array_type(shape: NumbaType, dtype: NumbaType, alignment: NumbaType = None) -> NumbaType:
    if isinstance(dtype, types.StringLiteral):
        element = from_dtype(np.dtype(dtype.literal_value))
    elif isinstance(dtype, types.DTypeSpec):
        element = dtype.dtype
    elif isinstance(dtype, types.TypeRef):
        element = dtype.instance_type
    else:
        return None
    return types.Array(element, len(shape) if isinstance(shape, types.BaseTuple) else 1, "C")


def _declare(
    space: str, call: Call, shape: Typed, dtype: Typed, alignment: Typed | None = None
) -> Typed:
    lengths, element = arrays.as_indices(shape), call.result.dtype
    is_dynamic = lengths == [ZERO]
    if not (is_array(call.result) or (fields_of(element) and not is_dynamic)):
        raise NotModelled

    def part(name: str, field: NumbaType) -> Value:
        number, inner = (field.dtype, field.shape) if is_array(field) else (field, ())
        axes = (*lengths, *map(constant, inner + (2,) * isinstance(number, types.Complex)))
        # All dynamic shared arrays start at one address.
        site = element if is_dynamic else (call.site, name)
        return b.one(DeclaredArray(space, site, scalar_type(number), axes))

    fields = element.members if fields_of(element) else [("", element)]
    return Typed(call.result, tuple(part(*field) for field in fields))


for _space in ("shared", "local"):
    stand_in(f"cuda.{_space}.array", _array_type)(partial(_declare, _space))


@stand_in("cuda.const.array_like", lambda ndarray: ndarray)
def constant_array(call: Call, ndarray: Typed) -> Typed:
    return ndarray


def _load(call: Call, array: Typed, i: Typed) -> Typed:
    return call.frame.call(operator.getitem, array, i)


def _store(call: Call, array: Typed, i: Typed, value: Typed) -> Typed:
    return call.frame.call(operator.setitem, array, i, value)


# Their hints to the cache are dropped.
for _name in ("ldca", "ldcg", "ldcs", "ldlu", "ldcv"):
    stand_in(f"cuda.{_name}", lambda array, i: array.dtype)(_load)
for _name in ("stcg", "stcs", "stwb", "stwt"):
    stand_in(f"cuda.{_name}", lambda array, i, value: types.none)(_store)


# Barriers and votes


def _truth(predicate: Typed) -> Value:
    return convert(predicate, types.boolean).value


@stand_in("cuda.syncthreads", lambda: types.none)
@stand_in("cuda.syncwarp", lambda mask=None: types.none)
def barrier(call: Call, mask: Typed | None = None) -> Typed:
    """Every barrier is made to be reached by the whole block, so a warp may wait for the others."""
    b.emit(ops.Barrier())
    return NONE


def _count(predicate: Value) -> Value:
    return b.one(ops.CountingBarrier(predicate))


def _ballot(mask: Typed, predicate: Value) -> Value:
    return b.one(ops.Ballot(predicate)) & arrays.as_index(mask)


def _define_vote(name: str, type_: NumbaType, vote: Callable[..., Value]) -> None:
    typer = (lambda mask, predicate: type_) if name.endswith("sync") else (lambda predicate: type_)

    @stand_in(f"cuda.{name}", typer)
    def rule(call: Call, *args: Typed) -> Typed:
        return Typed.of(type_, b.cast(vote(*args[:-1], _truth(args[-1])), scalar_type(type_)))


_define_vote("syncthreads_count", types.int32, _count)
_define_vote("syncthreads_or", types.int32, lambda p: _count(p) > 0)
_define_vote("syncthreads_and", types.int32, lambda p: _count(~p).equals(0))
_define_vote("ballot_sync", types.int32, _ballot)
_define_vote("any_sync", types.boolean, lambda mask, p: _ballot(mask, p).differs(0))
_define_vote("all_sync", types.boolean, lambda mask, p: _ballot(mask, ~p).equals(0))
_define_vote(
    "eq_sync",
    types.boolean,
    lambda mask, p: _ballot(mask, p).equals(0) | _ballot(mask, ~p).equals(0),
)


@stand_in("cuda.activemask", lambda: types.uint32)
def active_mask(call: Call) -> Typed:
    return _as_result(call, b.one(ops.Ballot(TRUE)))


@stand_in("cuda.lanemask_lt", lambda: types.uint32)
def lanes_below(call: Call) -> Typed:
    return _as_result(call, (constant(1) << _lane()) - 1)


# Shuffles


def _shuffled(value: Value, mode: str, amount: Value) -> Value:
    whole_words = value if value.scalar_type.bits >= 32 else b.cast(value, I32)
    return b.cast(b.one(ops.Shuffle(whole_words, mode, amount)), value.type)


def _shifted(value: Value, amount: Value) -> Value:
    """A lane whose source lies outside the warp keeps its own value."""
    source = _lane() + amount
    inside = (source >= 0) & (source < ops.WARP_SIZE)
    return b.select(inside, _shuffled(value, "rotate", amount), value)


def _define_shuffle(name: str, shuffle: Callable[[Value, Value], Value]) -> None:
    @stand_in(f"cuda.{name}", lambda mask, value, lane: value if is_real(value) else None)
    def rule(call: Call, mask: Typed, value: Typed, lane: Typed) -> Typed:
        return Typed.of(call.result, shuffle(value.value, arrays.as_index(lane)))


_define_shuffle("shfl_sync", lambda value, lane: _shuffled(value, "index", lane))
_define_shuffle("shfl_xor_sync", lambda value, bits: _shuffled(value, "xor", bits))
_define_shuffle("shfl_down_sync", _shifted)
_define_shuffle("shfl_up_sync", lambda value, distance: _shifted(value, -distance))


# Atomics


def _atomic(name: str, call: Call, array: Typed, index: Typed, *given: Typed) -> Typed:
    if not is_array(array.type) or array.type.dtype == types.boolean:
        raise NotModelled
    entries, is_complex = arrays.as_indices(index), arrays.is_complex(array)
    if len(entries) != array.type.ndim or (is_complex and name not in ("add", "sub")):
        raise NotModelled
    indices = tuple(map(position, entries, array.shape))

    def update(part: Value, *args: Value) -> Value:
        kind, args = ("add", (-args[0],)) if name == "sub" else (name.rstrip("_"), args)
        return b.one(ops.Atomic(part, indices, kind, args))

    operands = (convert(arg, array.type.dtype).parts for arg in given)
    return Typed(call.result, tuple(map(update, arrays.components(array), *operands)))


for _name in "add sub and_ or_ xor inc dec exch max min nanmax nanmin".split():  # noqa: SIM905
    stand_in(f"cuda.atomic.{_name}", lambda ary, idx, val: ary.dtype)(partial(_atomic, _name))
stand_in("cuda.atomic.cas", lambda ary, idx, old, val: ary.dtype)(partial(_atomic, "cas"))


@stand_in("cuda.atomic.compare_and_swap", lambda ary, old, val: ary.dtype)
def compare_and_swap(call: Call, ary: Typed, old: Typed, val: Typed) -> Typed:
    return _atomic("cas", call, ary, Typed.index(ZERO), old, val)


@stand_in("cuda.selp", lambda test, a, b: a)
def select(call: Call, test: Typed, first: Typed, second: Typed) -> Typed:
    pairs = zip(first.parts, convert(second, call.result).parts)
    return Typed(call.result, tuple(b.select(b.cast(test.value, BOOL), *pair) for pair in pairs))


@stand_in("cuda.nanosleep", lambda ns: types.none)
def sleep(call: Call, ns: Typed) -> Typed:
    return NONE
