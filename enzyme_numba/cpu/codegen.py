"""Emits LLVM IR for a function that `passes.pipeline.lower` has left with buffers and loops only.

Each reference that an op produces is owned by its block and released after its last use. While
it is owned it sits in a slot, and the caller releases what is left in the slots: pools, and
whatever was in use when an exception was raised.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, singledispatchmethod
from typing import Any

from llvmlite import ir as ll
from numba import types
from numba.core import cgutils

from ..analysis.costs import CACHE_LINE
from ..frontend.statements import NumbaCode
from ..ir import ops
from ..ir.core import FALSE, TRUE, Block, Constant, Function, Op, Value, is_undef, number_of
from ..ir.types import ScalarType, Type, is_reference
from ..passes.outline import outline_long_blocks
from . import allocation, blas, boundary, memory, overflow, scalars, thread_pool, threads
from .memory import INDEX, POINTER
from .scalars import LLVM
from .target import vector_bits


def emit_call(
    context: Any, builder: LLVM, function: Function, signature: Any, args: Sequence[LLVM]
) -> LLVM:
    """Define `function` in the builder's module, and call it on Numba's values."""
    convention, result_type = context.call_conv, signature.return_type

    def body(emitter: _Emitter, *values: LLVM) -> None:
        inner, parameters = emitter.builder, emitter.unpacked(signature.args, values)
        parts = emitter.block(function.body, parameters, owns_args=False)
        result = boundary.pack(context, inner, result_type, iter(parts))
        context.nrt.incref(inner, result_type, result)
        for value, part in zip(function.body.yields, parts):
            emitter.count(value.type, part, "decref")
        if isinstance(result_type, types.Optional):
            convention.return_optional_value(inner, result_type, result_type, result)
        else:
            convention.return_value(inner, context.get_return_value(inner, result_type, result))

    homes = allocation.homes_of_buffers(outline_long_blocks(function))
    status, result = _call_outlined(context, builder, homes, signature, args, body)
    if function.body.find(ops.CheckTape):
        status, result = overflow.start_again(context, builder, signature, args, status, result)
    with cgutils.if_unlikely(builder, status.is_error):
        # Numba's code after this call is skipped, and with it the release of the arguments.
        for type_, value in zip(signature.args, args):
            context.nrt.decref(builder, type_, value)
        convention.return_status_propagate(builder, status)
    if isinstance(result_type, types.Optional):
        absent = context.make_optional_none(builder, result_type.type)
        present = context.make_optional_value(builder, result_type.type, result)
        return builder.select(status.is_none, absent, present)
    return result


def _call_outlined(
    context: Any,
    builder: LLVM,
    homes: dict[Op, allocation.Home],
    signature: Any,
    args: Sequence[LLVM],
    body: Callable[..., None],
) -> tuple[Any, LLVM]:
    """Call a new function that `body(emitter, *args)` fills, and release what it leaves behind."""
    convention, result_type = context.call_conv, signature.return_type
    arg_types = (types.voidptr, *signature.args)
    name = builder.module.get_unique_name("enzyme_numba.body")
    callee = ll.Function(builder.module, convention.get_function_type(result_type, arg_types), name)
    callee.linkage = "internal"
    # Or spilled vectors would straddle cache lines, and in some processes a page.
    callee.attributes.alignstack = CACHE_LINE
    callee.attributes.add("noinline")
    inner = ll.IRBuilder(callee.append_basic_block())
    slots, *values = convention.decode_arguments(inner, arg_types, callee)
    with inner.goto_entry_block():
        slots = inner.bitcast(slots, POINTER.as_pointer())
    emitter = _Emitter(context, inner, homes, slots)
    body(emitter, *values)

    table = cgutils.alloca_once(builder, ll.ArrayType(POINTER, emitter.slot_count), zfill=True)
    table = builder.bitcast(table, POINTER)
    status, result = convention.call_function(
        builder, callee, result_type, arg_types, [table, *args]
    )
    if emitter.slot_count:
        size = INDEX(8 * emitter.slot_count)
        builder.call(memory.release_all(builder.module, 1), [table, size, POINTER(None)])
    return status, result


class _Emitter:
    def __init__(
        self, context: Any, builder: LLVM, homes: dict[Op, allocation.Home], slots: LLVM
    ) -> None:
        self.context, self.builder, self.slots = context, builder, slots
        self.values: dict[Value, LLVM] = {}
        self.owned: dict[Value, list[LLVM]] = {}
        self.slot_count = 0
        self.homes, self.buffer_numbers = homes, itertools.count()

    def get(self, value: Value, lanes: int = 1) -> LLVM:
        if isinstance(value, Constant):
            type_ = memory.value_type(self.context, value.type)
            found = type_(None if is_undef(value) else value.number)
        else:
            found = self.values[value]
        return scalars.spread(self.builder, found, lanes) if lanes > 1 else found

    def unpacked(self, numba_types: Iterable[Any], values: Iterable[LLVM]) -> list[LLVM]:
        pairs = zip(numba_types, values)
        return [
            part for pair in pairs for part in boundary.unpack(self.context, self.builder, *pair)
        ]

    # Ownership

    def count(self, type_: Type, value: LLVM, change: str) -> LLVM:
        for meminfo in memory.meminfos(self.context, self.builder, type_, value):
            memory.count_reference(self.builder, change, meminfo)
        return value

    def retained(self, type_: Type, value: LLVM) -> LLVM:
        return self.count(type_, value, "incref")

    def handed_over(
        self, values: Iterable[Value], like: Iterable[Value], spent: list[Value]
    ) -> list[LLVM]:
        """References to `values`, in the types of `like`. Those in `spent` give up their own."""
        found = []
        for value, other in zip(values, like):
            found.append(self.get(value, other.lanes))
            if value in spent:
                spent.remove(value)
                self.release(value, counted=False)
            else:
                self.retained(value.type, found[-1])
        return found

    def new_slot(self) -> LLVM:
        self.slot_count += 1
        return self.builder.gep(self.slots, [INDEX(self.slot_count - 1)])

    def own(self, value: Value) -> None:
        meminfos = memory.meminfos(self.context, self.builder, value.type, self.values[value])
        self.owned[value] = [self.new_slot() for _ in meminfos]
        for meminfo, slot in zip(meminfos, self.owned[value]):
            self.builder.store(meminfo, slot)

    def release(self, value: Value, counted: bool = True) -> None:
        for slot in self.owned.pop(value):
            if counted:
                memory.count_reference(self.builder, "decref", self.builder.load(slot))
            self.builder.store(POINTER(None), slot)

    def borrows(self, op: Op) -> bool:
        """Whether its result needs no reference: a cache from outside the block outlives it."""
        taped = isinstance(op, ops.CacheLoad) and op.array.block is not op.parent
        return taped or self.homes.get(op) in ("stack", "reused")

    def block(
        self, block: Block, args: Sequence[LLVM], like: Sequence[Value] = (), owns_args: bool = True
    ) -> list[LLVM]:
        """Emit a block in place. It returns new references to what the block yields."""
        self.values.update(zip(block.args, args, strict=True))
        held = [arg for arg in block.args if owns_args and is_reference(arg.type)]
        for arg in held:
            self.own(arg)
        last_user: dict[Value, Op | None] = {}
        for op in block.ops:
            last_user |= dict.fromkeys((*op.results, *op.uses()), op)
        last_user |= dict.fromkeys(block.yields)
        for op in block.ops:
            self.values.update(zip(op.results, self.emit(op) or (), strict=True))
            for result in () if self.borrows(op) else op.results:
                if is_reference(result.type):
                    self.own(result)
                    held.append(result)
            for value in [value for value in held if last_user.get(value) is op]:
                self.release(value)
                held.remove(value)
        yielded = self.handed_over(block.yields, (*like, *block.yields[len(like) :]), held)
        for value in held:
            self.release(value)
        return yielded

    # Scalars

    @singledispatchmethod
    def emit(self, op: Op) -> Sequence[LLVM] | None:
        raise NotImplementedError(f"`{op.mnemonic}` was not lowered")

    @emit.register
    def _(self, op: ops.Apply) -> Sequence[LLVM]:
        args = [self.get(arg, op.result.lanes) for arg in op.args]
        return [scalars.primitive(self.builder, op.name, op.args[0].scalar_type, args)]

    @emit.register
    def _(self, op: ops.Cast) -> Sequence[LLVM]:
        value, target = self.get(op.value), op.result.scalar_type
        if isinstance(op, ops.Bitcast):
            return [self.builder.bitcast(value, scalars.llvm_type(target))]
        return [scalars.convert(self.builder, value, op.value.scalar_type, target)]

    @emit.register
    def _(self, op: ops.Select) -> Sequence[LLVM]:
        arms = [self.get(arm, op.result.lanes) for arm in (op.if_true, op.if_false)]
        return [self.retained(op.result.type, self.builder.select(self.get(op.condition), *arms))]

    @emit.register
    def _(self, op: ops.LaneNumbers) -> Sequence[LLVM]:
        return [ll.VectorType(INDEX, op.lanes)(list(range(op.lanes)))]

    @emit.register
    def _(self, op: ops.Extract) -> Sequence[LLVM]:
        return [self.builder.extract_element(self.get(op.value), self.get(op.lane))]

    @emit.register
    def _(self, op: ops.Permute) -> Sequence[LLVM]:
        both = [self.get(value, op.lanes) for value in (op.first, op.second)]
        order = ll.VectorType(scalars.LANE, len(op.order))(list(op.order))
        return [self.builder.shuffle_vector(*both, order)]

    @emit.register
    def _(self, op: ops.Reduce) -> Sequence[LLVM]:
        return [scalars.reduce(self.builder, op.combine, op.value.scalar_type, self.get(op.value))]

    # Memory

    @emit.register
    def _(self, op: ops.AllocBuffer) -> Sequence[LLVM]:
        (count,), home = op.shape, self.homes[op]
        if home == "stack":
            return [allocation.on_stack(self.builder, op.element, number_of(count), op.zeroed)]
        what = self.context, self.builder, op.element, self.get(count), op.zeroed
        if home == "reused":
            return [allocation.reused(*what, self.new_slot())]
        pool = self.arena if home == "arena" else None if home == "heap" else self.new_pool()
        return [allocation.on_heap(*what, home, pool, next(self.buffer_numbers))]

    def new_pool(self) -> allocation.Pool:
        with self.builder.goto_entry_block():
            slot = self.new_slot()
        return allocation.Pool.owned_by(self.builder, slot)

    @cached_property
    def arena(self) -> allocation.Pool:
        return self.new_pool()

    @emit.register
    def _(self, op: ops.Address) -> Sequence[LLVM]:
        return [self.builder.ptrtoint(self.builder.extract_value(self.get(op.buffer), 1), INDEX)]

    def place(self, op: ops.Access) -> memory.Place:
        step = self.get(op.steps[0]) if op.steps else INDEX(0)
        mask = None if op.mask is TRUE else self.get(op.mask)
        buffer, index = self.get(op.array), self.get(op.indices[0])
        return memory.Place(buffer, op.array.element_type, index, step, op.lanes, mask)

    @emit.register
    def _(self, op: ops.Load) -> Sequence[LLVM]:
        place = self.place(op)
        for distance in op.prefetch if place.direction() else ():
            memory.prefetch(self.builder, place, self.get(distance))
        found = memory.load(self.builder, place)
        return [found if self.borrows(op) else self.retained(op.result.type, found)]

    @emit.register
    def _(self, op: ops.Store) -> None:
        place, value = self.place(op), self.get(op.value)
        if op.streams is FALSE or place.direction() != 1:
            memory.store(self.builder, place, value)
        else:
            memory.stream(self.builder, place, value, self.get(op.streams))

    @emit.register
    def _(self, op: ops.Gemm) -> None:
        element = op.out.element_type
        assert isinstance(element, ScalarType)
        matrices = [
            memory.address(self.builder, self.get(buffer), element, self.get(offset))
            for buffer, offset in zip((op.out, op.a, op.b), op.offsets)
        ]
        sizes = [self.get(size) for size in op.sizes]
        flags = op.transpose_a, op.transpose_b
        blas.add_product(self.builder, element, matrices, sizes, flags, vector_bits(self.context))

    @emit.register
    def _(self, op: ops.Opaque) -> Sequence[LLVM]:
        code, given = op.code, map(self.get, op.args)
        assert isinstance(code, NumbaCode)
        args = [boundary.pack(self.context, self.builder, t, given) for t in code.arg_types]
        if code.catches:
            well, result = self.attempt(code, args)
        else:
            result = code.lower(self.context, self.builder, args)
        # A structured array has one reference but several parts, each of which will be released.
        kinds, parts = (
            op.result_types()[code.catches :],
            self.unpacked([code.result_type], [result]),
        )
        parts = list(map(self.retained, kinds, parts))
        self.context.nrt.decref(self.builder, code.result_type, result)
        return [well, *parts] if code.catches else parts

    def attempt(self, code: NumbaCode, args: Sequence[LLVM]) -> tuple[LLVM, LLVM]:
        """Whether the code went well, and its result, which is zeros if it did not."""
        signature = types.Tuple([code.result_type])(*code.arg_types)

        def body(emitter: _Emitter, *values: LLVM) -> None:
            inner, kind = emitter.builder, signature.return_type
            result = self.context.make_tuple(inner, kind, [code.lower(self.context, inner, values)])
            self.context.call_conv.return_value(
                inner, self.context.get_return_value(inner, kind, result)
            )

        status, result = _call_outlined(self.context, self.builder, {}, signature, args, body)
        return status.is_ok, self.builder.extract_value(result, 0)

    # Control flow

    @emit.register
    def _(self, op: ops.Raise) -> None:
        when = self.get(op.when)
        if op.when.lanes > 1:
            when = scalars.reduce(self.builder, "or", op.when.scalar_type, when)
        with cgutils.if_unlikely(self.builder, when):
            if isinstance(op, ops.CheckTape):
                overflow.ask(self.context, self.builder, op.arguments[0], self.get(op.needed))
            else:
                self.context.call_conv.return_user_exc(self.builder, op.exception, op.arguments)

    def merged(self, incoming: Sequence[tuple[Sequence[LLVM], LLVM]]) -> list[LLVM]:
        """One phi for each position in the lists that arrive from some basic blocks."""
        phis = [self.builder.phi(value.type) for value in incoming[0][0]]
        for values, source in incoming:
            for phi, value in zip(phis, values):
                phi.add_incoming(value, source)
        return phis

    @emit.register
    def _(self, op: ops.If) -> Sequence[LLVM]:
        incoming = []
        with self.builder.if_else(self.get(op.condition), False if op.rare else None) as arms:
            for arm, region in zip(arms, op.regions):
                with arm:
                    if op.rare and region is op.then and region.find(ops.Load):
                        self.builder.fence("seq_cst", "singlethread")  # Load afresh.
                    incoming.append((self.block(region, (), op.results), self.builder.block))
        return self.merged(incoming)

    @emit.register
    def _(self, op: ops.Loop) -> Sequence[LLVM]:
        builder, inits = self.builder, self.handed_over(op.inits, op.carried, [])
        entry = [INDEX(0), *inits], builder.block
        body, done = builder.append_basic_block("loop"), builder.append_basic_block("done")
        if isinstance(op, ops.For):
            count = self.get(op.count)
            builder.cbranch(builder.icmp_signed(">", count, INDEX(0)), body, done)
        else:
            builder.branch(body)

        builder.position_at_end(body)
        trips, *carried = phis = self.merged([entry])
        more_trips = builder.add(trips, INDEX(1), flags=("nuw", "nsw"))
        descending = isinstance(op, ops.For) and op.descending
        index = builder.sub(count, more_trips) if descending else trips
        updates = self.block(op.body, [index, *carried], op.carried)
        again = (
            builder.icmp_signed("<", more_trips, count)
            if isinstance(op, ops.For)
            else updates.pop()
        )
        latch = [more_trips, *updates], builder.block
        builder.cbranch(again, body, done).set_metadata(
            "llvm.loop", _leave_as_it_is(builder.module)
        )
        for phi, value in zip(phis, latch[0]):
            phi.add_incoming(value, builder.block)

        builder.position_at_end(done)
        return (
            self.merged([entry, latch])[1:] if isinstance(op, ops.For) else [*updates, more_trips]
        )

    @emit.register
    def _(self, op: ops.ThreadCount) -> Sequence[LLVM]:
        return [thread_pool.thread_count(self.context, self.builder)]

    @emit.register
    def _(self, op: ops.Parallel) -> None:
        record, run = self.as_function(op, op.body)
        threads.run_chunks(self.context, self.builder, self.get(op.chunks), record, run)

    @emit.register
    def _(self, op: ops.Outlined) -> Sequence[LLVM]:
        record, run = self.as_function(op, op.body)
        status = run(self.builder, INDEX(0), self.builder.bitcast(record, POINTER))
        with cgutils.if_unlikely(self.builder, status.is_error):
            self.context.call_conv.return_status_propagate(self.builder, status)
        return [self.builder.load(_field(self.builder, record, k)) for k in range(len(op.results))]

    def as_function(self, op: Op, block: Block) -> tuple[LLVM, threads.Chunk]:
        """A record of the op's results and then its captures, and a way to run the block on it."""
        captured = dict(enumerate(op.captures(), len(op.results)))
        kinds = [memory.value_type(self.context, result.type) for result in op.results]
        kinds += [self.get(value).type for value in captured.values()]
        with self.builder.goto_entry_block():
            record = self.builder.alloca(ll.LiteralStructType(kinds))
        for k, value in captured.items():
            self.builder.store(self.get(value), _field(self.builder, record, k))

        def body(emitter: _Emitter, chunk: LLVM, shared: LLVM) -> None:
            inner = emitter.builder
            fields = inner.bitcast(shared, record.type)
            emitter.values |= {x: inner.load(_field(inner, fields, k)) for k, x in captured.items()}
            for k, result in enumerate(emitter.block(block, [chunk] * len(block.args))):
                inner.store(result, _field(inner, fields, k))
            self.context.call_conv.return_native_none(inner)

        def run(builder: LLVM, *args: LLVM) -> Any:
            signature = types.none(types.intp, types.voidptr)
            return _call_outlined(self.context, builder, self.homes, signature, args, body)[0]

        return record, run


def _field(builder: LLVM, record: LLVM, position: int) -> LLVM:
    return cgutils.gep_inbounds(builder, record, 0, position)


def _leave_as_it_is(module: LLVM) -> LLVM:
    """Loop metadata that stops LLVM from copying loops which the lanes pass has already shaped."""
    hints = [["llvm.loop.unroll.runtime.disable"], ["llvm.loop.isvectorized", scalars.LANE(1)]]
    hints = [module.add_metadata(hint) for hint in hints]
    node = ll.MDValue(module, hints, name=str(len(module.metadata)))
    node.operands = (node, *hints)  # LLVM identifies a loop's node by its reference to itself.
    return node
