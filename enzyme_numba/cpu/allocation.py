"""Where buffers live: on the stack, in a block that is used again, in a pool, or on the heap."""

from __future__ import annotations

import mmap
import sys
from typing import Any, Literal, NamedTuple

from llvmlite import ir as ll
from numba.core import cgutils

from ..analysis.aliasing import Aliases
from ..analysis.costs import CACHE_LINE
from ..analysis.escapes import escaping_arrays
from ..ir import ops
from ..ir.core import Function, Op, number_of
from ..ir.types import ScalarType, Type
from .memory import (
    BUFFER,
    INDEX,
    POINTER,
    count_reference,
    helper,
    make_buffer,
    mark_private,
    references_to,
    release_all,
    size_of,
    stored_type,
)
from .scalars import LANE, LLVM, call

OUT_OF_MEMORY = "Allocation failed (probably too large)."
Home = Literal["stack", "reused", "pool", "shared pool", "arena", "heap"]

_MOST_ON_STACK = 256  # Elements in one buffer.
_MOST_ELEMENTS = 1 << 56
_HUGE_PAGE = 2 << 20
_SMALLEST_POOL, _LARGEST_POOL = 1 << 10, 16 << 20
_FEW_USERS = 4
_STATE = ll.ArrayType(INDEX, 2)
_POOL = POINTER.as_pointer(), _STATE.as_pointer()
_ARENA, _MOST_IN_ARENA = 16 << 10, 6 << 10  # Bytes.
_PAGE, _STAGGER = 4096, 25 * CACHE_LINE


def homes_of_buffers(function: Function) -> dict[Op, Home]:
    """A pool stays whole while any part is in use, so no part may reach a user or a snapshot."""
    escaping, aliases = escaping_arrays(function), Aliases(function)
    opaque = function.body.find(ops.Opaque)
    public = aliases.reach(
        [*function.body.yields, *(arg for op in opaque if op.code.aliases for arg in op.args)]
    )
    public |= aliases.reach(op.value for op in function.body.find(ops.SnapshotStore))
    pool: Home = "shared pool" if function.body.find(ops.Parallel) else "pool"

    def home(op: ops.AllocBuffer) -> Home:
        count, repeated = (
            number_of(op.shape[0]),
            any(isinstance(x, ops.Loop) for x in op.ancestors()),
        )
        if not isinstance(op.element, ScalarType):
            return "heap"
        if count is not None and 0 <= count <= _MOST_ON_STACK and op.result not in escaping:
            return "stack"
        if repeated and op.result not in escaping:
            return "reused"
        if op.result in public:
            return "heap"
        return pool if repeated else "arena" if pool == "pool" else "heap"

    return {op: home(op) for op in function.body.find(ops.AllocBuffer)}


def on_stack(builder: LLVM, element: Type, count: int, zeroed: bool) -> LLVM:
    with builder.goto_entry_block():
        data = builder.alloca(ll.ArrayType(stored_type(element), count))
        data.align = CACHE_LINE
    if zeroed:
        cgutils.memset(builder, data, INDEX(count * size_of(element)), 0)
    return make_buffer(builder, POINTER(None), data)


def _bytes(builder: LLVM, element: Type, count: LLVM) -> LLVM:
    absurd = builder.icmp_unsigned(">", count, INDEX(_MOST_ELEMENTS))
    return builder.select(absurd, INDEX(1 << 62), builder.mul(count, INDEX(size_of(element))))


def reused(
    context: Any, builder: LLVM, element: Type, count: LLVM, zeroed: bool, slot: LLVM
) -> LLVM:
    """For a buffer that is dead by the next iteration. `slot` owns the largest block so far."""
    size = _bytes(builder, element, count)
    capacity, data = cgutils.alloca_once(builder, INDEX), cgutils.alloca_once(builder, POINTER)
    with cgutils.if_unlikely(builder, builder.icmp_unsigned(">=", size, builder.load(capacity))):
        spare = call(builder, "llvm.umin.i64", INDEX, [size, INDEX(_HUGE_PAGE)])
        builder.store(builder.add(builder.add(size, spare), INDEX(CACHE_LINE)), capacity)
        count_reference(builder, "decref", builder.load(slot))
        meminfo = builder.call(_new_block(context, builder.module), [builder.load(capacity)])
        builder.store(meminfo, slot)
        cgutils.guard_memory_error(context, builder, meminfo, OUT_OF_MEMORY)
        builder.store(context.nrt.meminfo_data(builder, meminfo), data)
    if zeroed:
        cgutils.memset(builder, builder.load(data), size, 0)
    return make_buffer(builder, POINTER(None), builder.load(data))


class Pool(NamedTuple):
    """`slot` owns its current block. `state` is the bytes used and the bytes in all."""

    slot: LLVM
    state: LLVM

    @staticmethod
    def owned_by(builder: LLVM, slot: LLVM) -> Pool:
        return Pool(slot, cgutils.alloca_once(builder, _STATE))  # Zeroed on entry.


def on_heap(
    context: Any,
    builder: LLVM,
    element: Type,
    count: LLVM,
    zeroed: bool,
    home: Home,
    pool: Pool | None,
    number: int,
) -> LLVM:
    """The arena is one pool for the small buffers that are made once. `number` counts buffers."""
    size, module = _bytes(builder, element, count), builder.module
    gap = INDEX((_PAGE // 2 + number * _STAGGER) % _PAGE)
    if not isinstance(element, ScalarType):
        meminfo = context.nrt.meminfo_alloc_dtor_unchecked(builder, size, release_all(module, 2))
        cgutils.guard_memory_error(context, builder, meminfo, OUT_OF_MEMORY)
        buffer, zeroed = (
            make_buffer(builder, meminfo, context.nrt.meminfo_data(builder, meminfo)),
            True,
        )
    elif pool is None:
        buffer = builder.call(_staggered_block(context, module), [size, gap])
    elif home == "arena":
        buffer = builder.call(_take_from_arena(context, module), [*pool, size, gap])
    else:
        take = _take_from_pool(context, module, is_private=home == "pool")
        buffer = builder.call(take, [*pool, _rounded_up(builder, size, 32), INDEX(_SMALLEST_POOL)])
    cgutils.guard_memory_error(context, builder, builder.extract_value(buffer, 0), OUT_OF_MEMORY)
    if zeroed:
        cgutils.memset(builder, builder.extract_value(buffer, 1), size, 0)
    return buffer


def _rounded_up(builder: LLVM, size: LLVM, unit: int) -> LLVM:
    return builder.and_(builder.add(size, INDEX(unit - 1)), INDEX(-unit))


def _staggered_block(context: Any, module: LLVM) -> LLVM:
    """Large blocks tend to start at the same place in their pages, and a processor then takes a
    load from one for a load of what it has just stored in another. So they start after a gap.
    """

    def body(builder: LLVM, size: LLVM, gap: LLVM) -> LLVM:
        gap = builder.select(builder.icmp_unsigned(">", size, INDEX(_MOST_IN_ARENA)), gap, INDEX(0))
        meminfo = builder.call(_new_block(context, module), [builder.add(size, gap)])
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, meminfo)):
            builder.ret(BUFFER(None))
        data = builder.gep(context.nrt.meminfo_data(builder, meminfo), [gap])
        return make_buffer(builder, meminfo, data)

    return helper(module, "enzyme_numba.staggered_block", BUFFER, [INDEX, INDEX], body)


def _take_from_arena(context: Any, module: LLVM) -> LLVM:
    def body(builder: LLVM, slot: LLVM, state: LLVM, size: LLVM, gap: LLVM) -> LLVM:
        with builder.if_then(builder.icmp_unsigned(">", size, INDEX(_MOST_IN_ARENA))):
            builder.ret(builder.call(_staggered_block(context, module), [size, gap]))
        args = [slot, state, _rounded_up(builder, size, CACHE_LINE), INDEX(_ARENA)]
        return builder.call(_take_from_pool(context, module, is_private=True), args)

    return helper(module, "enzyme_numba.take_from_arena", BUFFER, [*_POOL, INDEX, INDEX], body)


def _new_block(context: Any, module: LLVM) -> LLVM:
    """Asks for huge pages, as NumPy does. Faults on a fresh tape cost more than filling it."""

    def body(builder: LLVM, size: LLVM) -> LLVM:
        meminfo = context.nrt.meminfo_alloc_aligned_unchecked(builder, size, CACHE_LINE)
        large = builder.icmp_unsigned(">=", size, INDEX(2 * _HUGE_PAGE))
        if sys.platform == "linux":
            with builder.if_then(builder.and_(large, cgutils.is_not_null(builder, meminfo))):
                data = builder.ptrtoint(context.nrt.meminfo_data(builder, meminfo), INDEX)
                start = builder.inttoptr(builder.and_(data, INDEX(-mmap.PAGESIZE)), POINTER)
                call(builder, "madvise", LANE, [start, size, LANE(mmap.MADV_HUGEPAGE)])
        return meminfo

    return helper(module, "enzyme_numba.new_block", POINTER, [INDEX], body)


def _take_from_pool(context: Any, module: LLVM, is_private: bool) -> LLVM:
    """Returns the next free bytes of a block, and adds a reference to it. A block that has no users
    starts again, and one with many is followed by one twice its size.
    """

    def body(builder: LLVM, slot: LLVM, state: LLVM, size: LLVM, smallest: LLVM) -> LLVM:
        used, capacity = (cgutils.gep_inbounds(builder, state, 0, k) for k in range(2))
        users = cgutils.alloca_once_value(builder, INDEX(0))
        with builder.if_then(cgutils.is_not_null(builder, builder.load(slot))):
            # The pool holds one reference itself.
            builder.store(builder.sub(references_to(builder, builder.load(slot)), INDEX(1)), users)
        idle = cgutils.is_null(builder, builder.load(users))
        builder.store(builder.select(idle, INDEX(0), builder.load(used)), used)
        end = builder.add(builder.load(used), size)
        with cgutils.if_unlikely(builder, builder.icmp_unsigned(">=", end, builder.load(capacity))):
            busy = builder.zext(
                builder.icmp_unsigned(">", builder.load(users), INDEX(_FEW_USERS)), INDEX
            )
            next_size = call(
                builder,
                "llvm.umin.i64",
                INDEX,
                [builder.shl(builder.load(capacity), busy), INDEX(_LARGEST_POOL)],
            )
            several = call(
                builder, "llvm.umin.i64", INDEX, [builder.mul(size, INDEX(7)), INDEX(_LARGEST_POOL)]
            )
            least = call(builder, "llvm.umax.i64", INDEX, [builder.add(size, several), smallest])
            builder.store(call(builder, "llvm.umax.i64", INDEX, [next_size, least]), capacity)
            count_reference(builder, "decref", builder.load(slot))
            builder.store(builder.call(_new_block(context, module), [builder.load(capacity)]), slot)
            builder.store(INDEX(0), used)
            with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(slot))):
                builder.ret(BUFFER(None))
            if is_private:
                mark_private(builder, builder.load(slot))
        count_reference(builder, "incref", builder.load(slot))
        start = builder.load(used)
        builder.store(builder.add(start, size), used)
        data = builder.gep(context.nrt.meminfo_data(builder, builder.load(slot)), [start])
        return make_buffer(builder, builder.load(slot), data)

    name = f"enzyme_numba.take_from_pool.{is_private}"
    return helper(module, name, BUFFER, [*_POOL, INDEX, INDEX], body)
