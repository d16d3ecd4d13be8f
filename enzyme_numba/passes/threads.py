"""Shares the iterations of loops between threads, in chunks whose results combine in order."""

from __future__ import annotations

from collections.abc import Sequence

from ..analysis.aliasing import Aliases
from ..analysis.costs import expected_count, own_cost
from ..analysis.polynomials import Polynomials
from ..analysis.sharing import Sharing, sharing_in
from ..ir import builder as b
from ..ir import ops
from ..ir.core import ZERO, Block, Function, Op, Value, constant, zero
from ..ir.rewrite import Rewriter
from ..ir.types import F64, I64
from .loops import added

LEAST_WORK = 100_000  # In additions. Waking the threads takes about as long as this.
_WORK_PER_PRIVATE_ELEMENT = 16


def use_threads(function: Function, automatic: bool) -> Function:
    """For outermost `prange` loops and, if `automatic`, others that are proven independent."""
    return _Threads(function, automatic).rewrite(function)


def chunk_bounds(chunk: Value, chunks: Value, count: Value) -> tuple[Value, Value]:
    """Where a chunk starts, and how many iterations it has."""
    size, longer = count // chunks, count % chunks
    return chunk * size + b.apply("min", chunk, longer), size + b.cast(chunk < longer, I64)


class _Threads(Rewriter):
    def __init__(self, function: Function, automatic: bool) -> None:
        super().__init__()
        self.aliases, self.polynomials, self.automatic = Aliases(function), Polynomials(), automatic
        self.in_threads = False

    def visit(self, op: Op) -> Sequence[Value]:
        if isinstance(op, ops.For) and (op.parallel or self.automatic) and not self.in_threads:
            sharing = sharing_in(op, self.aliases, self.polynomials)
            if sharing:
                return self.shared_out(op, sharing)
        return super().visit(op)

    def work(self, block: Block, loop: ops.For) -> Value:
        total: Value = constant(sum(map(own_cost, block.ops)), F64)
        for op in (op for op in block.ops if op.regions):
            known = isinstance(op, ops.For) and not loop.encloses(op.count)
            repeats: Value | int = expected_count(op) if isinstance(op, ops.Loop) else 1
            repeats = b.cast(self[op.count], F64) if isinstance(op, ops.For) and known else repeats
            total = sum((self.work(region, loop) * repeats for region in op.regions), total)
        return total

    def shared_out(self, loop: ops.For, sharing: Sharing) -> Sequence[Value]:
        count, targets = b.apply("max", self[loop.count], 0), self.all(sharing.accumulated)
        private_size = sum((b.product(b.shape_of(array)) for array in targets), ZERO)
        overhead = b.cast(private_size, F64) * _WORK_PER_PRIVATE_ELEMENT + LEAST_WORK
        worth_it = b.cast(count, F64) * self.work(loop.body, loop) > overhead
        threads = b.apply("min", b.one(ops.ThreadCount()), count)
        chunks = b.select(worth_it & sharing.conditions.emit(self, count), threads, 1)
        totals = [b.alloc(term.type, [chunks]) for term in loop.terms]
        # The first chunk adds into the arrays themselves, and each other one into a copy.
        copies = [
            b.alloc(array.element_type, [chunks - 1, *b.shape_of(array)]) for array in targets
        ]

        def run(chunk: Value) -> None:
            for old, array, copy in zip(sharing.accumulated, targets, copies):
                (self.copies[old],) = b.if_else(
                    chunk > 0, lambda: [_cleared(copy, chunk - 1)], lambda: [array]
                )
            start, size = chunk_bounds(chunk, chunks, count)
            found = b.for_loop(
                size, lambda k: self.inline(loop.body, [start + k]), (), loop.descending
            )
            for total, part in zip(totals, found):
                b.store(total, [chunk], part)

        self.in_threads = True
        b.emit(ops.Parallel(chunks, b.region([I64], run)))
        self.in_threads = False
        self.copies.update(zip(sharing.accumulated, targets))

        def combine(chunk: Value, *sums: Value) -> Sequence[Value]:
            return [added(so_far, b.load(total, chunk)) for so_far, total in zip(sums, totals)]

        for array, copy in zip(targets, copies):
            add = lambda k, *at: b.emit(ops.Accumulate(array, at, b.load(copy, k, *at)))  # noqa: E731
            b.loop_nest(b.shape_of(copy), add)
        return b.for_loop(chunks, combine, [zero(term.type) for term in loop.terms])


def _cleared(copies: Value, which: Value) -> Value:
    shape = b.shape_of(copies)[1:]
    b.loop_nest(shape, lambda *at: b.store(copies, [which, *at], zero(copies.element_type)))
    return b.part_of(copies, [which], shape)
