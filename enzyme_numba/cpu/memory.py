"""Buffers in LLVM: their allocation, their reference counts, and access to their elements."""

from __future__ import annotations

import mmap
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any, NamedTuple

from llvmlite import ir as ll
from numba.core import cgutils

from ..ir.types import BufferType, ObjectType, ScalarType, Type
from .scalars import (
    LANE,
    LLVM,
    call,
    filled,
    from_lanes,
    lanes_of,
    llvm_type,
    mangled,
    shuffle,
    spread,
)

POINTER = cgutils.voidptr_t
INDEX = ll.IntType(64)
BYTE = ll.IntType(8)
BUFFER = ll.LiteralStructType([POINTER, POINTER])  # Numba's MemInfo, and the first element.
_CACHE_LINE = 64
_HUGE_PAGE = 2 << 20


def value_type(context: Any, type_: Type) -> LLVM:
    if isinstance(type_, ScalarType):
        return llvm_type(type_)
    return context.get_value_type(type_.handle) if isinstance(type_, ObjectType) else BUFFER


def _stored_type(element: Type) -> LLVM:
    if not isinstance(element, ScalarType):
        return BUFFER
    return BYTE if element.kind == "b" else llvm_type(element)


def _size_of(element: Type) -> int:
    return element.bits // 8 if isinstance(element, ScalarType) else 16


def make_buffer(builder: LLVM, meminfo: LLVM, data: LLVM) -> LLVM:
    pointers = [builder.bitcast(pointer, POINTER) for pointer in (meminfo, data)]
    return cgutils.make_anonymous_struct(builder, pointers, BUFFER)


def address(builder: LLVM, buffer: LLVM, element: Type, index: LLVM) -> LLVM:
    data = builder.bitcast(builder.extract_value(buffer, 1), _stored_type(element).as_pointer())
    return builder.gep(data, [index])


# Reference counts


def _helper(module: LLVM, name: str, arguments: list[LLVM], body: Callable[..., None]) -> LLVM:
    """A function that is never inlined, which hides its counting from Numba's pruning of it."""
    if name not in module.globals:
        function = ll.Function(module, ll.FunctionType(ll.VoidType(), arguments), name)
        function.linkage = "internal"
        function.attributes.add("noinline")
        builder = ll.IRBuilder(function.append_basic_block())
        body(builder, *function.args)
        builder.ret_void()
    return module.globals[name]


def count_reference(builder: LLVM, change: str, meminfo: LLVM) -> None:
    """`change` is `incref` or `decref`. Both accept null."""

    def body(inner: LLVM, pointer: LLVM) -> None:
        call(inner, f"NRT_{change}", ll.VoidType(), [pointer])

    function = _helper(builder.module, f"enzyme_numba.{change}", [POINTER], body)
    builder.call(function, [builder.bitcast(meminfo, POINTER)])


def release_all(module: LLVM, spacing: int) -> LLVM:
    """A destructor for memory that holds a MemInfo in every `spacing` pointers."""

    def body(builder: LLVM, memory: LLVM, size: LLVM, _: LLVM) -> None:
        pointers = builder.bitcast(memory, POINTER.as_pointer())
        with cgutils.for_range(builder, builder.udiv(size, INDEX(8 * spacing))) as loop:
            place = builder.gep(pointers, [builder.mul(loop.index, INDEX(spacing))])
            count_reference(builder, "decref", builder.load(place))

    return _helper(module, f"enzyme_numba.release.{spacing}", [POINTER, INDEX, POINTER], body)


def meminfos(context: Any, builder: LLVM, type_: Type, value: LLVM) -> list[LLVM]:
    if isinstance(type_, BufferType):
        return [builder.extract_value(value, 0)]
    if isinstance(type_, ObjectType):
        found = context.nrt.get_meminfos(builder, type_.handle, value)
        return [builder.bitcast(meminfo, POINTER) for _, meminfo in found]
    return []


# Allocation


def allocate(context: Any, builder: LLVM, element: Type, count: LLVM, zeroed: bool) -> LLVM:
    with cgutils.if_unlikely(builder, builder.icmp_unsigned(">", count, INDEX(1 << 56))):
        context.call_conv.return_user_exc(builder, MemoryError, ("array is too big",))
    size = builder.mul(count, INDEX(_size_of(element)))
    if isinstance(element, ScalarType):
        meminfo = context.nrt.meminfo_alloc_aligned(builder, size, _CACHE_LINE)
    else:
        meminfo = context.nrt.meminfo_alloc_dtor(builder, size, release_all(builder.module, 2))
    data = context.nrt.meminfo_data(builder, meminfo)
    if sys.platform == "linux":
        _ask_for_huge_pages(builder, data, size)
    if zeroed or not isinstance(element, ScalarType):
        cgutils.memset(builder, data, size, 0)
    return make_buffer(builder, meminfo, data)


def _ask_for_huge_pages(builder: LLVM, data: LLVM, size: LLVM) -> None:
    """As NumPy does. With small pages, the faults on a fresh tape cost more than filling it."""
    with cgutils.if_unlikely(builder, builder.icmp_unsigned(">=", size, INDEX(2 * _HUGE_PAGE))):
        start = builder.and_(builder.ptrtoint(data, INDEX), INDEX(-mmap.PAGESIZE))
        call(
            builder,
            "madvise",
            LANE,
            [builder.inttoptr(start, POINTER), size, LANE(mmap.MADV_HUGEPAGE)],
        )


def allocate_on_stack(builder: LLVM, element: Type, count: int, zeroed: bool) -> LLVM:
    with builder.goto_entry_block():
        data = builder.alloca(ll.ArrayType(_stored_type(element), count))
        data.align = _CACHE_LINE
    if zeroed:
        cgutils.memset(builder, data, INDEX(count * _size_of(element)), 0)
    return make_buffer(builder, POINTER(None), data)


# Elements


class Place(NamedTuple):
    """Lane `l` is `buffer[index + l * step]`. `mask` is None if every lane counts."""

    buffer: LLVM
    element: Type
    index: LLVM
    step: LLVM
    lanes: int
    mask: LLVM | None

    def direction(self) -> int:
        """1 or -1 if the lanes are known to be adjacent in memory, and otherwise 0."""
        known = lanes_of(self.index) == 1 and isinstance(self.step, ll.Constant)
        return self.step.constant if known and self.step.constant in (1, -1) else 0

    def ordered(self, builder: LLVM, vector: LLVM) -> LLVM:
        """Between the order of the lanes and that of memory."""
        vector = spread(builder, vector, self.lanes)
        return shuffle(builder, vector, range(self.lanes)[::-1]) if self.direction() < 0 else vector

    def lowest(self, builder: LLVM) -> LLVM:
        index = builder.add(self.index, INDEX(min(0, self.direction() * (self.lanes - 1))))
        vector = ll.VectorType(_stored_type(self.element), self.lanes)
        return builder.bitcast(
            address(builder, self.buffer, self.element, index), vector.as_pointer()
        )

    def pointers(self, builder: LLVM) -> Iterator[LLVM]:
        for lane in range(self.lanes):
            varies = lanes_of(self.index) > 1
            start = builder.extract_element(self.index, LANE(lane)) if varies else self.index
            index = builder.add(start, builder.mul(self.step, INDEX(lane)))
            yield address(builder, self.buffer, self.element, index)

    def masked(self, builder: LLVM, stores: bool, vector: LLVM) -> LLVM:
        """A masked store of `vector`, or a masked load that takes its other lanes from it."""
        if self.direction():
            name, where = "store" if stores else "load", self.lowest(builder)
        else:
            name = "scatter" if stores else "gather"
            where = from_lanes(builder, list(self.pointers(builder)))
        name = f"llvm.masked.{name}.{mangled(vector.type)}.{mangled(where.type)}"
        args = [where, LANE(_size_of(self.element)), self.ordered(builder, self.mask)]
        if stores:
            return call(builder, name, ll.VoidType(), [vector, *args])
        return call(builder, name, vector.type, [*args, vector])


def _like(value: LLVM, one: LLVM) -> LLVM:
    return ll.VectorType(one, lanes_of(value)) if lanes_of(value) > 1 else one


def load(builder: LLVM, place: Place) -> LLVM:
    stored = _stored_type(place.element)
    if place.lanes == 1:
        pointer = address(builder, place.buffer, place.element, place.index)
        if place.mask is not None:
            pointer = builder.select(
                place.mask, pointer, cgutils.alloca_once_value(builder, stored(None))
            )
        value = builder.load(pointer)
    elif place.mask is not None:
        zeros = filled(ll.VectorType(stored, place.lanes), 0)
        value = place.ordered(builder, place.masked(builder, False, zeros))
    elif place.direction():
        vector = builder.load(place.lowest(builder), align=_size_of(place.element))
        value = place.ordered(builder, vector)
    else:
        value = from_lanes(builder, [builder.load(pointer) for pointer in place.pointers(builder)])
    if isinstance(place.element, ScalarType) and place.element.kind == "b":
        return builder.icmp_unsigned("!=", value, filled(value.type, 0))
    return value


def store(builder: LLVM, place: Place, value: LLVM) -> None:
    if isinstance(place.element, ScalarType) and place.element.kind == "b":
        value = builder.zext(value, _like(value, BYTE))
    if place.lanes == 1:
        pointer = address(builder, place.buffer, place.element, place.index)
        with nullcontext() if place.mask is None else builder.if_then(place.mask):
            if isinstance(place.element, BufferType):
                count_reference(builder, "incref", builder.extract_value(value, 0))
                count_reference(builder, "decref", builder.extract_value(builder.load(pointer), 0))
            builder.store(value, pointer)
        return
    vector = place.ordered(builder, value)
    if place.mask is not None:
        place.masked(builder, True, vector)
    elif place.direction():
        builder.store(vector, place.lowest(builder), align=_size_of(place.element))
    else:
        for lane, pointer in enumerate(place.pointers(builder)):
            builder.store(builder.extract_element(vector, LANE(lane)), pointer)
