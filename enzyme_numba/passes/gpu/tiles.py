"""Turns a scatter into a shared tile into a gather, by swapping a loop with an axis of the block.

In `for k: tile[y, k] += f(x, y, k)`, all threads of a row collide. If the loop is as long as the
row, thread x can take column x for itself and run over the threads: `tile[y, x] += sum f(j, y, x)`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

from ...analysis.aliasing import Aliases
from ...analysis.divergence import Divergence
from ...analysis.escapes import escaping_arrays
from ...analysis.windows import only_accumulates
from ...ir import builder as b
from ...ir import ops
from ...ir.core import TRUE, Function, Op, Value, constant, number_of
from ...ir.rewrite import Recomputer
from ...ir.types import ScalarType
from ..loops import added

_MOST_STAGED = 8
_MOST_UNROLLED = 32
_SPARE_REGISTERS_PER_BLOCK = 16384  # A quarter of what there are.


def transpose_tile_sums(function: Function) -> Function:
    aliases = Aliases(function)
    for launch in function.body.find(ops.Launch):
        swapper = _Swapper(launch, aliases)
        for loop in launch.body.find(ops.For):
            if swapper.divergence.is_convergent(loop):
                swapper.swap_in(loop)
        for array in swapper.read_by_columns - escaping_arrays(function):
            _pad(array, function)
    return function


def _pad(array: Value, function: Function) -> None:
    """With an odd row length, the elements of a column lie in different banks."""
    users = [op for op in function.body.walk() if array in op.operands]
    allocation = array.owner
    if isinstance(allocation, ops.SharedAlloc) and all(isinstance(op, ops.Access) for op in users):
        *rows, length = allocation.shape
        if rows and number_of(length) is not None:
            allocation.shape = *rows, constant(number_of(length) | 1)


class _Swapper:
    def __init__(self, launch: ops.Launch, aliases: Aliases) -> None:
        self.launch, self.aliases = launch, aliases
        self.divergence = Divergence(launch, aliases)
        self.staged: dict[tuple[Value, Op], Value] = {}
        self.spare_registers = min(_SPARE_REGISTERS_PER_BLOCK // launch.threads, 2 * _MOST_UNROLLED)
        self.read_by_columns: set[Value] = set()

    def swap_in(self, loop: ops.For) -> None:
        for op in [op for op in loop.body.ops if isinstance(op, ops.Accumulate)]:
            axes = self.divergence.all_axes - self.divergence.axes([op.array, *op.indices])
            axis = next((k for k in axes if number_of(loop.count) == self.launch.block[k]), None)
            shared = isinstance(op.array.owner, ops.SharedAlloc) and op.mask is TRUE
            if axis is not None and shared and only_accumulates(loop, op.array, self.aliases):
                inputs = self.inputs_of([op.value], loop, axis)
                is_placed = self.inputs_of(op.indices, loop, axis) == set()
                if is_placed and inputs is not None and len(inputs) <= _MOST_STAGED:
                    self.swap(op, loop, axis, inputs)

    def inputs_of(self, values: Sequence[Value], loop: ops.For, axis: int) -> set[Value] | None:
        """What one thread would have to know of another to work these out in its place."""
        inputs, seen, unexplored = set[Value](), set[Value](), list(values)
        while unexplored:
            value = unexplored.pop()
            op = value.owner
            if value in seen or value is loop.index or value in self.launch.thread_index:
                continue
            seen.add(value)
            if loop.encloses(value):
                steady = isinstance(op, ops.Load) and not self.aliases.writes_to(loop, op.array)
                if not (isinstance(op, Op) and (op.pure or steady)):
                    return None
                unexplored += op.operands
            elif axis in self.divergence.axes([value]):
                if not isinstance(value.type, ScalarType):
                    return None
                if isinstance(op, Op) and op.pure and value.scalar_type.kind != "f":
                    unexplored += op.operands
                else:
                    inputs.add(value)
        return inputs

    def stage(self, value: Value, loop: ops.For, axis: int) -> Callable[[Value], Value]:
        """Post a value before the outermost loop that it can. Gives that of any thread in a row."""
        launch, own = self.launch, self.launch.thread_index
        before = next(op for op in [*loop.up_to(launch)[-2::-1], loop] if not op.encloses(value))
        with b.inserting(launch.body, 0):
            if is_new := (value, before) not in self.staged:
                array = ops.SharedAlloc(value.type, (constant(launch.threads),))
                self.staged[value, before] = b.one(array)

        def of_thread(other: Value) -> Value:
            place = launch.thread_number([*own[:axis], other, *own[axis + 1 :]])
            return b.load(self.staged[value, before], place)

        with b.inserting(before.parent, before.parent.ops.index(before)):
            if is_new:
                if any(isinstance(outer, ops.Loop) for outer in before.up_to(launch)):
                    b.emit(ops.Barrier())
                b.store(self.staged[value, before], [launch.thread_number(own)], value)
                b.emit(ops.Barrier())
            registers = launch.block[axis] * -(-value.scalar_type.bits // 32)
            if (
                before is loop
                or launch.block[axis] > _MOST_UNROLLED
                or registers > self.spare_registers
            ):
                return of_thread
            self.spare_registers -= registers
            row = {k: of_thread(k) for k in map(constant, range(launch.block[axis]))}
        return row.__getitem__

    def swap(self, op: ops.Accumulate, loop: ops.For, axis: int, inputs: set[Value]) -> None:
        own = self.launch.thread_index[axis]
        staged = {value: self.stage(value, loop, axis) for value in sorted(inputs, key=hash)}

        def is_visible(value: Value) -> bool:
            return not (loop.encloses(value) or axis in self.divergence.axes([value]))

        def in_the_place_of(other: Value, others: dict[Value, Value]) -> Recomputer:
            remade = Recomputer(is_visible)
            remade.copies = {loop.index: own, own: other} | others
            return remade

        def term(other: Value) -> list[Value]:
            others = {value: of_thread(other) for value, of_thread in staged.items()}
            return [in_the_place_of(other, others)[op.value]]

        block, start = loop.parent, loop.parent.ops.index(loop) + 1
        with b.inserting(block, start), b.located(op.location):
            if self.launch.block[axis] <= _MOST_UNROLLED:
                total = reduce(
                    added, (term(constant(k))[0] for k in range(self.launch.block[axis]))
                )
            else:
                (total,) = b.for_loop(loop.count, term)
            b.emit(op.but(indices=in_the_place_of(own, {}).all(op.indices), value=total))
            loads = (x for new in block.ops[start:] for x in new.walk() if isinstance(x, ops.Load))
            first = self.launch.thread_index[0]
            self.read_by_columns |= {load.array for load in loads if first in load.indices[:-1]}
        loop.body.ops.remove(op)
