"""Buffers in LLVM: their reference counts, and access to their elements."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from llvmlite import ir as ll
from numba.core import cgutils

from ..analysis.costs import CACHE_LINE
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
# The first fields of a MemInfo. The last is the destructor's argument, and free if there is none.
_COUNT, _DTOR, _MARK = range(3)


def value_type(context: Any, type_: Type) -> LLVM:
    if isinstance(type_, ScalarType):
        return llvm_type(type_)
    return context.get_value_type(type_.handle) if isinstance(type_, ObjectType) else BUFFER


def stored_type(element: Type) -> LLVM:
    if not isinstance(element, ScalarType):
        return BUFFER
    return BYTE if element.kind == "b" else llvm_type(element)


def size_of(element: Type) -> int:
    return element.bits // 8 if isinstance(element, ScalarType) else 16


def make_buffer(builder: LLVM, meminfo: LLVM, data: LLVM) -> LLVM:
    pointers = [builder.bitcast(pointer, POINTER) for pointer in (meminfo, data)]
    return cgutils.make_anonymous_struct(builder, pointers, BUFFER)


def address(builder: LLVM, buffer: LLVM, element: Type, index: LLVM) -> LLVM:
    data = builder.bitcast(builder.extract_value(buffer, 1), stored_type(element).as_pointer())
    return builder.gep(data, [index])


# Reference counts


def helper(
    module: LLVM, name: str, result: LLVM, arguments: list[LLVM], body: Callable[..., LLVM]
) -> LLVM:
    """A function that is never inlined, which also hides its counting from Numba's pruning."""
    if name not in module.globals:
        function = ll.Function(module, ll.FunctionType(result, arguments), name)
        function.linkage = "internal"
        function.attributes.add("noinline")
        builder = ll.IRBuilder(function.append_basic_block())
        found = body(builder, *function.args)
        builder.ret_void() if found is None else builder.ret(found)
    return module.globals[name]


def _field(builder: LLVM, meminfo: LLVM, number: int) -> LLVM:
    return builder.gep(builder.bitcast(meminfo, INDEX.as_pointer()), [INDEX(number)])


def references_to(builder: LLVM, meminfo: LLVM) -> LLVM:
    return builder.load(_field(builder, meminfo, _COUNT))


def mark_private(builder: LLVM, meminfo: LLVM) -> None:
    """Only one thread will use it, so counting its references needs no atomics."""
    with builder.if_then(cgutils.is_null(builder, builder.load(_field(builder, meminfo, _DTOR)))):
        builder.store(builder.ptrtoint(meminfo, INDEX), _field(builder, meminfo, _MARK))


def count_reference(builder: LLVM, change: str, meminfo: LLVM) -> None:
    """`change` is `incref` or `decref`. Both accept null."""

    def body(inner: LLVM, pointer: LLVM) -> None:
        with inner.if_then(cgutils.is_not_null(inner, pointer)):
            counter = _field(inner, pointer, _COUNT)
            step = INDEX(1 if change == "incref" else -1)
            is_private = inner.icmp_unsigned(
                "==", inner.load(_field(inner, pointer, _MARK)), inner.ptrtoint(pointer, INDEX)
            )
            with inner.if_then(is_private):
                count = inner.add(inner.load(counter), step)
                with inner.if_then(cgutils.is_not_null(inner, count)):
                    inner.store(count, counter)
                    inner.ret_void()
            call(inner, f"NRT_{change}", ll.VoidType(), [pointer])

    function = helper(builder.module, f"enzyme_numba.{change}", ll.VoidType(), [POINTER], body)
    builder.call(function, [builder.bitcast(meminfo, POINTER)])


def release_all(module: LLVM, spacing: int) -> LLVM:
    """A destructor for memory that holds a MemInfo in every `spacing` pointers."""

    def body(builder: LLVM, memory: LLVM, size: LLVM, _: LLVM) -> None:
        pointers = builder.bitcast(memory, POINTER.as_pointer())
        with cgutils.for_range(builder, builder.udiv(size, INDEX(8 * spacing))) as loop:
            place = builder.gep(pointers, [builder.mul(loop.index, INDEX(spacing))])
            count_reference(builder, "decref", builder.load(place))

    return helper(
        module, f"enzyme_numba.release.{spacing}", ll.VoidType(), [POINTER, INDEX, POINTER], body
    )


def meminfos(context: Any, builder: LLVM, type_: Type, value: LLVM) -> list[LLVM]:
    if isinstance(type_, BufferType):
        return [builder.extract_value(value, 0)]
    if isinstance(type_, ObjectType):
        found = context.nrt.get_meminfos(builder, type_.handle, value)
        return [builder.bitcast(meminfo, POINTER) for _, meminfo in found]
    return []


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
        vector = ll.VectorType(stored_type(self.element), self.lanes)
        pointer = address(builder, self.buffer, self.element, index)
        return builder.bitcast(pointer, vector.as_pointer())

    @property
    def lanes_agree(self) -> bool:
        """Whether all lanes count, or none does."""
        return self.mask is None or lanes_of(self.mask) == 1

    def whole(self, builder: LLVM) -> LLVM:
        """For adjacent lanes that agree: where they are, or spare zeros if they are off."""
        pointer = self.lowest(builder)
        if self.mask is None:
            return pointer
        spare = cgutils.alloca_once(builder, pointer.type.pointee)  # Zeroed on entry.
        return builder.select(self.mask, pointer, spare)

    def pointers(self, builder: LLVM) -> Iterator[LLVM]:
        """One per lane. Those that are off point at a spare zero, which costs no branch."""
        stored = stored_type(self.element)
        spare = None if self.mask is None else cgutils.alloca_once_value(builder, stored(None))
        if spare and lanes_of(self.index) > 1:  # One choice for all lanes costs less.
            yield from self._chosen_together(builder, spare)
            return
        for lane in range(self.lanes):
            index = builder.add(
                _lane(builder, self.index, lane), builder.mul(self.step, INDEX(lane))
            )
            pointer = address(builder, self.buffer, self.element, index)
            yield (
                builder.select(_lane(builder, self.mask, lane), pointer, spare)
                if spare
                else pointer
            )

    def _chosen_together(self, builder: LLVM, spare: LLVM) -> Iterator[LLVM]:
        def wide(value: LLVM) -> LLVM:
            return spread(builder, value, self.lanes)

        numbers = self.index.type(list(range(self.lanes)))
        index = builder.add(self.index, builder.mul(wide(self.step), numbers))
        start = builder.ptrtoint(builder.extract_value(self.buffer, 1), INDEX)
        offsets = builder.mul(index, filled(index.type, size_of(self.element)))
        wanted, unused = builder.add(wide(start), offsets), wide(builder.ptrtoint(spare, INDEX))
        chosen = builder.select(self.mask, wanted, unused)
        for lane in range(self.lanes):
            yield builder.inttoptr(_lane(builder, chosen, lane), spare.type)

    def masked(self, builder: LLVM, stores: bool, vector: LLVM) -> LLVM:
        """For adjacent lanes: a store of `vector`, or a load that takes its other lanes from it."""
        name = f"llvm.masked.{'store' if stores else 'load'}.{mangled(vector.type)}.p0"
        args = [self.lowest(builder), LANE(size_of(self.element)), self.ordered(builder, self.mask)]
        if stores:
            return call(builder, name, ll.VoidType(), [vector, *args])
        return call(builder, name, vector.type, [*args, vector])


def _lane(builder: LLVM, value: LLVM, lane: int) -> LLVM:
    return builder.extract_element(value, LANE(lane)) if lanes_of(value) > 1 else value


def _like(value: LLVM, one: LLVM) -> LLVM:
    return ll.VectorType(one, lanes_of(value)) if lanes_of(value) > 1 else one


def load(builder: LLVM, place: Place) -> LLVM:
    if not place.direction():
        values = [builder.load(pointer) for pointer in place.pointers(builder)]
        value = from_lanes(builder, values) if place.lanes > 1 else values[0]
    elif place.lanes_agree:
        vector = builder.load(place.whole(builder), align=size_of(place.element))
        value = place.ordered(builder, vector)
    else:
        zeros = filled(ll.VectorType(stored_type(place.element), place.lanes), 0)
        value = place.ordered(builder, place.masked(builder, False, zeros))
    if isinstance(place.element, ScalarType) and place.element.kind == "b":
        return builder.icmp_unsigned("!=", value, filled(value.type, 0))
    return value


def prefetch(builder: LLVM, place: Place, distance: LLVM) -> None:
    start = builder.gep(builder.bitcast(place.lowest(builder), POINTER), [distance])
    for offset in range(0, place.lanes * size_of(place.element), CACHE_LINE):
        wanted = builder.gep(start, [INDEX(offset)])
        for_reading, keep_close, is_data = LANE(0), LANE(3), LANE(1)
        call(builder, "llvm.prefetch.p0", ll.VoidType(), [wanted, for_reading, keep_close, is_data])


def store(builder: LLVM, place: Place, value: LLVM) -> None:
    if isinstance(place.element, ScalarType) and place.element.kind == "b":
        value = builder.zext(value, _like(value, BYTE))
    if not place.direction():
        for lane, pointer in enumerate(place.pointers(builder)):
            if isinstance(place.element, BufferType):
                count_reference(builder, "incref", builder.extract_value(value, 0))
                count_reference(builder, "decref", builder.extract_value(builder.load(pointer), 0))
            builder.store(_lane(builder, value, lane), pointer)
    elif place.lanes_agree:
        vector = place.ordered(builder, value)
        builder.store(vector, place.whole(builder), align=size_of(place.element))
    else:
        place.masked(builder, True, place.ordered(builder, value))


def stream(builder: LLVM, place: Place, value: LLVM, wanted: LLVM) -> None:
    """A store of whole lines that bypasses the caches, if that is `wanted` and it starts a line."""
    pointer, vector = place.lowest(builder), place.ordered(builder, value)
    offset = builder.and_(builder.ptrtoint(pointer, INDEX), INDEX(CACHE_LINE - 1))
    with builder.if_else(builder.and_(wanted, cgutils.is_null(builder, offset))) as arms:
        with arms[0]:
            hint = builder.module.add_metadata([LANE(1)])
            builder.store(vector, pointer, align=CACHE_LINE).set_metadata("nontemporal", hint)
            builder.fence("seq_cst", "singlethread")  # Or LLVM would merge the two stores.
        with arms[1]:
            builder.store(vector, pointer, align=size_of(place.element))
