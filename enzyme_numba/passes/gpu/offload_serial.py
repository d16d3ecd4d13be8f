"""Runs on a single thread the sequential code that needs the device's memory.

The numbers that such code computes stay on the device, in cells, and the host waits for one only if
it decides what to launch or allocate. Ops that merely read and calculate need no launch of their
own: they are repeated by each kernel that wants their results.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from ...analysis.aliasing import Aliases
from ...analysis.flows import flows
from ...ir import builder as b
from ...ir import ops
from ...ir.core import ONE, Block, Function, Op, Value, constant, number_of, zero
from ...ir.rewrite import Rewriter
from ...ir.types import I64, Type, is_reference


def launch_serial_code(function: Function) -> Function:
    return _Serialiser(function).rewrite(function)


def needs_the_host(op: Op) -> bool:
    """A kernel cannot launch another, call a library, or hand an array back."""
    return any(is_reference(result.type) for result in op.results) or any(
        isinstance(inner, ops.Launch)
        or (isinstance(inner, ops.Opaque) and inner.effects().external)
        for inner in op.walk()
    )


class _Placement:
    """Which ops, numbers and roots of memory are the device's."""

    def __init__(self, function: Function, aliases: Aliases) -> None:
        self.ops: set[Op] = set()
        self.numbers: set[Value] = set()
        self.memory = {x for roots in aliases.roots.values() for x in roots if not _is_new(x)}
        self.memory |= aliases.reach(function.body.yields)
        self.aliases, outside = aliases, list(self._outside_kernels(function.body))
        size = -1
        while size < (size := len(self.ops) + len(self.numbers) + len(self.memory)):
            for op, stays in outside:
                self._place(op, stays)

    def _outside_kernels(self, block: Block) -> Iterator[tuple[Op, bool]]:
        for op in block.ops:
            stays = needs_the_host(op) or (
                isinstance(op, ops.Write) and is_reference(op.value.type)
            )
            yield op, stays
            for region in op.regions if stays and not isinstance(op, ops.Launch) else ():
                yield from self._outside_kernels(region)

    def _place(self, op: Op, stays: bool) -> None:
        touched = self.touched_by(op)
        if isinstance(op, ops.Launch):
            self.memory |= touched
        elif stays:
            self.numbers.update(target for source, target in flows(op) if source in self.numbers)
        elif (
            any(isinstance(inner, ops.Loop) for inner in op.walk())
            or not self.memory.isdisjoint(touched)
            or not self.numbers.isdisjoint(op.uses())
        ):
            self.ops.add(op)
            self.numbers.update(op.results)
            self.memory |= touched

    def touched_by(self, op: Op) -> set[Value]:
        return self.aliases.read_by(op) | self.aliases.written_by(op)


def _is_new(root: Value) -> bool:
    return isinstance(root.owner, ops.Alloc | ops.View)


class _Cell(NamedTuple):
    array: Value
    indices: tuple[Value, ...]
    is_sum: bool = False


class _Serialiser(Rewriter):
    """`self[value]` fetches a number from the device if need be, on the host or in a kernel."""

    def __init__(self, function: Function) -> None:
        super().__init__()
        self.aliases, self.uses = Aliases(function), Counter(function.body.uses())
        self.placed = _Placement(function, self.aliases)
        self.waiting: list[Op] = []  # For the next launch.
        self.cells: dict[Value, _Cell] = {}
        self.repeated: dict[Value, Op] = {}
        self.tables: dict[Type, Value] = {}
        self.in_kernel = False

    def rewrite(self, function: Function) -> Function:
        copy = super().rewrite(function)
        with b.appending(copy.body, nested=False):
            self.flush()
        return copy

    def __getitem__(self, value: Value) -> Value:
        if value in self.placed.numbers and value not in self.copies:
            self.flush()
            if value in self.repeated:
                self.copies[value] = b.one(self.repeated[value].mapped(self.__getitem__))
            else:
                self.copies[value] = b.load(self.cells[value].array, *self.cells[value].indices)
        return super().__getitem__(value)

    def run(self, some_ops: Iterable[Op]) -> None:
        for op in some_ops:
            if self.in_kernel or op not in self.placed.ops:
                super().run([op])
                for result in () if self.in_kernel else self.placed.numbers & {*op.results}:
                    del self.copies[result]
            elif self.can_repeat(op):
                self.repeated[op.result] = op
            else:
                self.waiting.append(op)

    def can_repeat(self, op: Op) -> bool:
        if any(x.owner in self.waiting for x in op.operands):
            return False
        later = op.parent.ops[op.parent.ops.index(op) :]
        if isinstance(op, ops.Load):
            return not any(self.aliases.writes_to(other, op.array) for other in later)
        return op.pure

    def visit(self, op: Op) -> Sequence[Value]:
        if self.in_kernel:
            return super().visit(op)
        if isinstance(op, ops.Launch):
            self.flush()
            return b.emit(op.mapped(self.__getitem__, lambda body: self.kernel(body.ops, body)))
        if not (op.regions and needs_the_host(op)):
            if op.effects().external or self.placed.memory & self.placed.touched_by(op):
                self.flush()
            return super().visit(op)
        for result in self.placed.numbers.intersection(op.results):
            is_sum = isinstance(op, ops.For) and result in op.sums
            self.cells[result] = self.sum_for(result) if is_sum else self.cell_for(result)
        if not isinstance(op, ops.Loop):
            self.flush()
            return super().visit(op)
        self.cells |= {x: self.cells[y] for x, y in zip(op.carried, op.results) if y in self.cells}
        loop = op.but(inits=self.handed_over(op.inits, op.carried))
        return b.emit(loop.mapped(self.__getitem__, self.region))

    def region(self, block: Block) -> Block:
        op = block.owner
        if self.in_kernel or not (op and needs_the_host(op)):
            return super().region(block)

        def body(*args: Value) -> Sequence[Value]:
            self.copies.update(x for x in zip(block.args, args) if x[0] not in self.cells)
            self.run(block.ops)
            return self.handed_over(block.yields, op.results)

        with self.scope():
            return b.region([arg.type for arg in block.args], body)

    def handed_over(self, values: Sequence[Value], targets: Sequence[Value]) -> tuple[Value, ...]:
        """Values for the host to pass on. Those with a cell go there, and leave a dead zero."""
        pairs = list(zip(values, targets))
        kept = tuple(zero(x.type) if y in self.cells else self[x] for x, y in pairs)
        self.flush([(x, self.cells[y]) for x, y in pairs if y in self.cells])
        return kept

    def flush(self, moves: Sequence[tuple[Value, _Cell]] = ()) -> None:
        """Launch the ops that are waiting, and then make all `moves` at once."""
        waiting, self.waiting = self.waiting, []
        if not (waiting or moves):
            return
        inside = Counter(value for op in waiting for value in op.uses())
        inside.update(value for value, _ in moves)
        kept = [x for op in waiting for x in op.results if self.uses[x] > inside[x]]
        cells = {value: self.cell_for(value) for value in kept}
        body = self.kernel(waiting, Block([I64] * 6), [*cells.items(), *moves])
        b.emit(ops.Launch((ONE, ONE, ONE), (1, 1, 1), body))
        self.cells |= cells

    def kernel(
        self, some_ops: Sequence[Op], like: Block, moves: Sequence[tuple[Value, _Cell]] = ()
    ) -> Block:
        def thread(*index: Value) -> Sequence[Value]:
            self.copies.update(zip(like.args, index))
            for op in some_ops:
                self.all(op.captures())  # Once, and not inside its loops.
                self.run([op])
            for value, (_, cell) in zip(self.all(x for x, _ in moves), moves):
                kind = ops.Accumulate if cell.is_sum else ops.Store
                b.emit(kind(cell.array, cell.indices, value))
            return self.all(like.yields)

        with self.scope(in_kernel=True):
            return b.region([I64] * 6, thread)

    @contextmanager
    def scope(self, in_kernel: bool = False) -> Iterator[None]:
        """What is fetched in a block cannot be seen after it."""
        outside, self.copies, self.in_kernel = self.copies, dict(self.copies), in_kernel
        yield
        self.copies, self.in_kernel = outside, False

    def cell_for(self, value: Value) -> _Cell:
        """All cells of one type are in one array, which is allocated once."""
        if value.type not in self.tables:
            with b.at_depth(0):
                self.tables[value.type] = b.alloc(value.type, [0])
        table = self.tables[value.type]
        assert isinstance(table.owner, ops.Alloc)
        (place,) = table.owner.shape
        table.owner.shape = (constant(number_of(place) + 1),)
        return _Cell(table, (place,))

    def sum_for(self, value: Value) -> _Cell:
        return _Cell(b.alloc(value.type, [], zeroed=True), (), is_sum=True)
