"""Launches the independent loops of the host.

A loop with such loops inside it can either run there, and launch them, or go to the device whole.
Which is faster depends on their lengths, so both versions are made and an estimate picks one.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import mul

from ...analysis.costs import expected_count, own_cost
from ...ir import builder as b
from ...ir import ops
from ...ir.core import FALSE, TRUE, Block, Function, Op, Value, constant
from ...ir.rewrite import Rewriter
from ...ir.types import F64, ScalarType
from .matrix_products import launch_product
from .offload_nests import Nests, launch_nest, seen_from_outside
from .offload_serial import needs_the_host

LAUNCH_COST = 1000  # One thread makes about this many additions in the time that a launch takes.
_USUAL_LENGTH = 32


def launch_loops(function: Function) -> Function:
    return _Launcher(function).rewrite(function)


class _Launcher(Rewriter):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.nests = Nests(function)

    def visit(self, op: Op) -> Sequence[Value]:
        if isinstance(op, ops.MatMul):
            launch_product(op.mapped(self.__getitem__))
            return ()
        if isinstance(op, ops.Launch):
            return self.whole(op)
        if not isinstance(op, ops.Loop):
            return super().visit(op)
        if not (nest := self.nests[op]):
            return self.in_order(op)
        sums = [b.alloc(total.type, [], zeroed=True) for total in op.results]

        def in_order() -> None:
            for total, value in zip(sums, self.in_order(op)):
                b.emit(ops.Accumulate(total, (), value))

        at_once = nest.is_independent(self)
        if self.has_launches(nest.loops[-1].body):
            times = _Times(op, self)
            at_once &= times.serial(nest.loops[-1].body) <= times.from_the_host(nest.loops)
        b.if_else(at_once, lambda: launch_nest(nest, self, sums), in_order)
        return list(map(b.load, sums))

    def in_order(self, loop: ops.Loop) -> Sequence[Value]:
        if not self.has_launches(loop.body):
            on_host = FALSE
        elif needs_the_host(loop) or _passes_arrays_on(loop):
            on_host = TRUE
        else:
            times = _Times(loop, self)
            on_host = times.launched(loop.body) < times.serial(loop.body)
        return b.if_else(on_host, lambda: Rewriter.visit(self, loop), lambda: self.whole(loop))

    def whole(self, op: Op) -> Sequence[Value]:
        return Rewriter(self.copies).visit(op)

    def has_launches(self, block: Block) -> bool:
        return any(isinstance(op, ops.MatMul) or self.nests[op] for op in block.walk())


def _passes_arrays_on(loop: ops.Loop) -> bool:
    """Whether it fills or reads a table of arrays, which is better kept by the host."""
    tables = (op.array for op in loop.body.find(ops.Access) if not loop.encloses(op.array))
    return any(not isinstance(table.element_type, ScalarType) for table in tables)


class _Times:
    """Emits estimates, in additions, for the blocks inside a loop."""

    def __init__(self, loop: ops.Loop, launcher: _Launcher) -> None:
        self.launcher, self.outside = launcher, seen_from_outside(loop, launcher)

    def repeats(self, op: Op) -> Value:
        if isinstance(op, ops.For) and self.outside.can_make(op.count):
            return b.cast(self.outside[op.count], F64)
        return constant(expected_count(op) if isinstance(op, ops.Loop) else 1, F64)

    def serial(self, block: Block) -> Value:
        """On one thread."""
        total = constant(sum(map(own_cost, block.ops)), F64)
        for op in block.ops:
            total = sum((self.serial(region) * self.repeats(op) for region in op.regions), total)
            if isinstance(op, ops.MatMul):
                total += self.products_in(op)
        return total

    def launched(self, block: Block) -> Value:
        """On the host, which launches what it can. The device is taken to have threads to spare."""
        total = constant(sum(map(own_cost, block.ops)), F64)
        for op in block.ops:
            if nest := self.launcher.nests[op]:
                total += self.serial(nest.loops[-1].body) + LAUNCH_COST
            elif isinstance(op, ops.MatMul):
                total += LAUNCH_COST
            else:
                total = sum((self.launched(x) * self.repeats(op) for x in op.regions), total)
        return total

    def from_the_host(self, loops: Sequence[ops.For]) -> Value:
        """For all of a nest, if only what its innermost loop contains is launched."""
        return reduce(mul, map(self.repeats, loops), self.launched(loops[-1].body))

    def products_in(self, op: ops.MatMul) -> Value:
        """The sizes of the three matrices multiply to the square of that number."""
        sizes = [n for matrix in op.operands for n in self.shape_of(matrix)]
        return b.apply("sqrt", reduce(mul, sizes))

    def shape_of(self, matrix: Value) -> list[Value]:
        if self.outside.can_make(matrix):
            return [b.cast(n, F64) for n in b.shape_of(self.outside[matrix])]
        shape = matrix.owner.shape if isinstance(matrix.owner, ops.Alloc | ops.Alias) else ()
        known = [b.cast(self.outside[n], F64) for n in shape if self.outside.can_make(n)]
        return [*known, *[constant(_USUAL_LENGTH, F64)] * 2][:2]
