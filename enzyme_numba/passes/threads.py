"""Shares the iterations of loops between threads, in chunks whose results combine in order."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from ..analysis.aliasing import Aliases
from ..analysis.costs import expected_count, own_cost
from ..analysis.extremes import Search, search_in
from ..analysis.ranges import Ranges
from ..analysis.reach import Reach, reach_in
from ..analysis.sharing import Sharing, sharing_of_memory
from ..analysis.variation import Variation
from ..ir import builder as b
from ..ir import ops
from ..ir.core import FALSE, TRUE, ZERO, Block, Function, Op, Value, constant, zero
from ..ir.rewrite import Rewriter
from ..ir.types import F64, I64, ScalarType, Type, is_float
from .loops import added

LEAST_WORK = 500_000  # In additions, which lanes get through in the time it takes to wake threads.
_WORK_PER_PRIVATE_ELEMENT = 16
_FEW = 8
# BLAS has threads of its own, and each pool spins on the cores for a while after its turn.
_TIMES_MORE_BESIDE_BLAS = 400


def use_threads(function: Function, automatic: bool) -> Function:
    """For outermost `prange` loops and, if `automatic`, others that are proven independent."""
    threads = _Threads(function, automatic)
    return threads.rewrite(function) if threads.plans else function


def chunk_bounds(chunk: Value, chunks: Value, count: Value) -> tuple[Value, Value]:
    """Where a chunk starts, and how many iterations it has."""
    size, longer = count // chunks, count % chunks
    return chunk * size + b.apply("min", chunk, longer), size + b.cast(chunk < longer, I64)


class _Plan(NamedTuple):
    sharing: Sharing
    search: Search | None
    neighbours: list[Reach]  # Of the arrays in which only nearby iterations meet.
    copied: list[Value]  # Those in which any may meet, so that each thread needs its own.
    is_uneven: bool


# Emits one thread's iterations, given the thread and a function from a start and a size to results.
_Share = Callable[[Value, Callable[[Value, Value], Sequence[Value]]], Sequence[Value]]


class _Threads(Rewriter):
    def __init__(self, function: Function, automatic: bool) -> None:
        super().__init__()
        self.aliases, self.ranges, self.automatic = Aliases(function), Ranges(), automatic
        self.plans = dict(self.outermost(function.body))
        products = function.body.find(ops.MatMul)
        uses_blas = any(self.plans.keys().isdisjoint(op.ancestors()) for op in products)
        self.least_work = LEAST_WORK * (_TIMES_MORE_BESIDE_BLAS if uses_blas else 1)

    def outermost(self, block: Block) -> Iterator[tuple[ops.For, _Plan]]:
        for op in block.ops:
            if isinstance(op, ops.For) and (plan := self.plan(op)):
                yield op, plan
            else:
                for region in op.regions:
                    yield from self.outermost(region)

    def plan(self, loop: ops.For) -> _Plan | None:
        if not (loop.parallel or (self.automatic and not self.serves_a_table(loop))):
            return None
        search, polynomials = search_in(loop), self.ranges.polynomials
        if loop.carried and not (
            search and all(isinstance(x.type, ScalarType) for x in loop.inits)
        ):
            return None
        if not (sharing := sharing_of_memory(loop, self.aliases, polynomials, atomic=False)):
            return None
        # Chunks have to keep their order to settle ties, and which of two errors comes first.
        if search or any(not op.implicit for op in loop.body.find(ops.Raise)):
            return _Plan(sharing, search, [], sharing.accumulated, False)
        reaches = {x: reach_in(loop, x, self.aliases, self.ranges) for x in sharing.accumulated}
        near = {x: reach for x, reach in reaches.items() if reach and reach.distance <= _FEW}
        is_uneven = any(map(Variation(loop, polynomials).diverges, loop.body.find(ops.For)))
        return _Plan(
            sharing, None, [*near.values()], [x for x in reaches if x not in near], is_uneven
        )

    def serves_a_table(self, loop: ops.For) -> bool:
        """Whether it presets one, or works out one cell. Threads would cost the table its lanes."""
        if len(loop.body.ops) == 1 and isinstance(fill := loop.body.ops[0], ops.Store):
            return isinstance(fill.array.owner, ops.Reshape) and fill.value is not loop.index
        around = {op.index for op in loop.ancestors() if isinstance(op, ops.For)}
        indices = (x for op in loop.body.find(ops.Access) for x in op.indices)
        used = around.intersection(a for x in indices for a in self.ranges.polynomials[x].atoms)
        return len(used) > 1 and not loop.body.find(ops.Loop)

    def visit(self, op: Op) -> Sequence[Value]:
        if isinstance(op, ops.For) and op in self.plans:
            return self.shared_out(op, self.plans[op])
        if any(isinstance(outer, ops.Loop) for outer in op.ancestors()):
            return super().visit(op)
        if isinstance(op, ops.Loop):
            return self.in_two_versions(op)
        if type(op) is ops.Alloc and op.zeroed and self.is_filled_in_one_pass(op.result):
            return [_zeros(op.element, self.all(op.shape), self.least_work)]
        return super().visit(op)

    def is_filled_in_one_pass(self, array: Value) -> bool:
        """Clearing it then takes about as long as the threaded loop does."""
        return is_float(array.element_type) and any(
            len(add.up_to(loop)) <= len(add.indices) and array not in plan.copied
            for loop, plan in self.plans.items()
            if loop.parent is array.block
            for add in loop.body.find(ops.Accumulate)
            if add.array is array
        )

    def in_two_versions(self, nest: ops.Loop) -> Sequence[Value]:
        """A threaded loop hides its body from the passes that reshape the loops around it, and
        costs a little each time. So the nest also stays as it is, for when none has enough work.
        """
        inner = [loop for loop in nest.body.find(ops.For) if loop in self.plans]
        wanted = b.any_of(self.may_pay(loop, nest) for loop in inner)
        return b.if_else(
            wanted, partial(super().visit, nest), partial(Rewriter(self.copies).visit, nest)
        )

    def may_pay(self, loop: ops.For, nest: Op) -> Value:
        if loop.parallel:
            return TRUE
        if self.most_iterations(loop, nest) is None:
            return FALSE if expected_count(loop) <= _FEW else TRUE
        return self.work(loop, nest) > self.least_work

    def most_iterations(self, op: Op, scope: Op) -> Value | None:
        if not isinstance(op, ops.For):
            return None
        if not scope.encloses(op.count):
            return self[op.count]
        bound = self.ranges.bound_outside(scope, self.ranges.polynomials[op.count], upper=True)
        return bound.emit(self.__getitem__) if bound else None

    def work(self, op: Op, scope: Op) -> Value:
        """That of an op with regions, in values that are known before `scope`."""
        inside = [inner for region in op.regions for inner in region.ops]
        once: Value = constant(sum(map(own_cost, inside)), F64)
        once = sum((self.work(inner, scope) for inner in inside if inner.regions), once)
        if (count := self.most_iterations(op, scope)) is not None:
            return once * b.cast(b.apply("max", count, 0), F64)
        return once * expected_count(op) if isinstance(op, ops.Loop) else once

    def chunks_for(self, loop: ops.For, plan: _Plan, count: Value) -> Value:
        elements = sum((b.product(b.shape_of(self[array])) for array in plan.copied), ZERO)
        work, copying = self.work(loop, loop), b.cast(elements, F64) * _WORK_PER_PRIVATE_ELEMENT
        chunks = b.apply("min", b.one(ops.ThreadCount()), count)
        if plan.copied:  # They are added up in turn, so more threads soon stop paying.
            best = b.apply("sqrt", work / (copying + 1.0)) + 1.0
            chunks = b.select(best < b.cast(chunks, F64), b.cast(best, I64), chunks)
        least = LEAST_WORK if loop.parallel else self.least_work
        tests = [work > copying + least, plan.sharing.conditions.emit(self, count)]
        for distance, period in plan.neighbours:
            chunks = b.apply("min", chunks, count // (2 * max(distance, 1)))
            tests += [count <= period.emit(self.__getitem__)] if period else []
        return b.select(b.all_of([*tests, chunks > 1]), chunks, 1)

    def shared_out(self, loop: ops.For, plan: _Plan) -> Sequence[Value]:
        count = b.apply("max", self[loop.count], 0)
        chunks = self.chunks_for(loop, plan, count)
        halves = b.select(chunks > 1, 2, 1)

        def bounds(piece: Value) -> tuple[Value, Value]:
            return chunk_bounds(piece, chunks * halves, count)

        def in_round(half: Value) -> Sequence[Value]:
            """Every other piece waits its turn, and is too long for those beside it to meet."""
            return self.at_once(loop, plan, chunks, lambda k, run: run(*bounds(k * halves + half)))

        def from_both_ends(
            chunk: Value, run: Callable[[Value, Value], Sequence[Value]]
        ) -> Sequence[Value]:
            """This evens out a triangle."""
            mirrored = 2 * chunks - 1 - chunk
            return _in_turn(loop, halves, lambda k: run(*bounds(b.select(k > 0, mirrored, chunk))))

        if plan.neighbours:
            return _in_turn(loop, halves, in_round)
        if plan.is_uneven:
            return self.at_once(loop, plan, chunks, from_both_ends)
        return self.at_once(loop, plan, chunks, lambda k, run: run(*chunk_bounds(k, chunks, count)))

    def at_once(self, loop: ops.For, plan: _Plan, chunks: Value, share: _Share) -> Sequence[Value]:
        inits, targets = self.all(loop.inits), self.all(plan.copied)
        results = [b.alloc(result.type, [chunks]) for result in loop.results]
        # The first chunk adds into the arrays themselves, and each other one into a copy.
        copies = [b.alloc(x.element_type, [chunks - 1, *b.shape_of(x)]) for x in targets]

        def run(chunk: Value) -> None:
            own = Rewriter(dict(self.copies))
            for old, array, copy in zip(plan.copied, targets, copies):
                (own.copies[old],) = b.if_else(
                    chunk > 0, lambda: [_cleared(copy, chunk - 1)], lambda: [array]
                )

            def iterations(start: Value, size: Value) -> Sequence[Value]:
                body = lambda k, *best: own.inline(loop.body, [start + k, *best])  # noqa: E731
                return b.for_loop(size, body, inits, loop.descending)

            for result, part in zip(results, share(chunk, iterations)):
                b.store(result, [chunk], part)

        def combine(chunk: Value, *so_far: Value) -> Sequence[Value]:
            pairs = [(x, b.load(result, chunk)) for x, result in zip(so_far, results)]
            sums = [added(*pair) for pair in pairs[len(inits) :]]
            return [*_winners(loop, plan.search, pairs[: len(inits)]), *sums]

        b.emit(ops.Parallel(chunks, b.region([I64], run)))
        for array, copy in zip(targets, copies):
            add = lambda k, *at: b.emit(ops.Accumulate(array, at, b.load(copy, k, *at)))  # noqa: E731
            b.loop_nest(b.shape_of(copy), add)
        return b.for_loop(chunks, combine, [*inits, *(zero(term.type) for term in loop.terms)])


def _in_turn(loop: ops.For, count: Value, part: Callable[[Value], Sequence[Value]]) -> list[Value]:
    """The sums of one or two parts of `loop`. A `for` would compete with it for the lanes."""

    def body(k: Value, *sums: Value) -> list[Value]:
        return [*map(added, sums, part(k)), k + 1 < count]

    return [*b.while_loop(body, [zero(term.type) for term in loop.terms])[:-1]]


def _winners(
    loop: ops.For, search: Search | None, pairs: Sequence[tuple[Value, Value]]
) -> list[Value]:
    """Each pair is what has won so far, and what won in the next chunk."""
    if not search:
        return []
    best, rival = pairs[search.place]
    sides = (best if x is loop.carried[search.place] else rival for x in search.test.args)
    is_better = b.apply("lt", *sides)
    return [b.select(is_better, new, old) for old, new in pairs]


def _zeros(element: Type, shape: Sequence[Value], least_work: int) -> Value:
    array, length = b.alloc(element, shape), b.product(shape)
    chunks = b.select(length > least_work, b.one(ops.ThreadCount()), 1)

    def clear(chunk: Value) -> None:
        flat, (start, size) = b.reshape(array, [length]), chunk_bounds(chunk, chunks, length)
        b.for_loop(size, lambda k: b.store(flat, [start + k], zero(element)))

    b.emit(ops.Parallel(chunks, b.region([I64], clear)))
    return array


def _cleared(copies: Value, which: Value) -> Value:
    shape = b.shape_of(copies)[1:]
    b.loop_nest(shape, lambda *at: b.store(copies, [which, *at], zero(copies.element_type)))
    return b.part_of(copies, [which], shape)
