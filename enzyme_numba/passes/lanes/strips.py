"""Cuts a planned loop into strips: the widest first, and last the iterations that are left over."""

from __future__ import annotations

from collections.abc import Sequence

from ...analysis.extremes import Search
from ...ir import builder as b
from ...ir import ops
from ...ir.core import ZERO, Function, Op, Value, constant, zero
from ...ir.rewrite import Rewriter
from ..loops import added
from .plan import Plan, plan_lanes
from .widen import Widener


def vectorise(function: Function, vector_bits: int) -> Function:
    return _Strips(plan_lanes(function, vector_bits)).rewrite(function)


class _Strips(Rewriter):
    def __init__(self, plans: dict[Op, Plan]) -> None:
        super().__init__()
        self.plans = plans

    def visit(self, op: Op) -> Sequence[Value]:
        if not (isinstance(op, ops.For) and op in self.plans):
            return super().visit(op)
        plan, count, kept = self.plans[op], self[op.count], len(op.inits)
        # If the conditions fail, every iteration is left over, and runs in the loop's own order.
        limit = b.select(plan.conditions.emit(self, count), b.apply("max", count, 0), 0)
        done: Value = ZERO
        carried, sums = self.all(op.inits), [zero(term.type) for term in op.terms]
        for lanes in plan.widths:
            vectors = (limit - done) >> lanes.bit_length() - 1
            skipped = (*carried, *(zero(term.type) for term in op.terms))
            found = b.if_else(
                vectors > 0, lambda: self.strip(op, lanes, done, vectors, carried), lambda: skipped
            )
            carried, sums = found[:kept], list(map(added, sums, found[kept:]))
            done = done + vectors * lanes

        def left_over(index: Value, *values: Value) -> Sequence[Value]:
            return self.inline(op.body, [done + index, *values])

        found = b.for_loop(count - done, left_over, carried, op.descending)
        return [*found[:kept], *map(added, sums, found[kept:])]

    def strip(
        self, loop: ops.For, lanes: int, start: Value, vectors: Value, inits: Sequence[Value]
    ) -> Sequence[Value]:
        plan, kept = self.plans[loop], len(inits)
        widener = Widener(self, plan, lanes)

        def body(index: Value, *carried: Value) -> Sequence[Value]:
            found = widener.iterations(start + index * lanes, carried[:kept])
            if not plan.search:
                return found
            when = b.select(widener[plan.search.test.result], widener[loop.index], carried[kept])
            return [*found[:kept], when, *found[kept:]]

        state = [*inits, constant(-1)] if plan.search else []
        types = [value.scalar_type.with_lanes(lanes) for value in state]
        found = b.for_loop(vectors, body, state, types=types)
        best = _winner(loop, plan.search, found[: len(state)], lanes) if plan.search else []
        return [*best, *(b.one(ops.Reduce(total, "add", lanes)) for total in found[len(state) :])]


def _winner(
    loop: ops.For, search: Search, finalists: Sequence[Value], lanes: int
) -> Sequence[Value]:
    """The best of the lanes' own winners. Each ends with its iteration, and ties go to the first."""

    def in_lane(lane: Value) -> list[Value]:
        return [b.one(ops.Extract(value, lane)) for value in finalists]

    def compete(lane: Value, *best: Value) -> Sequence[Value]:
        rival = in_lane(lane)
        old, new = best[search.place], rival[search.place]
        wins = old < new if search.test.args[0] is loop.carried[search.place] else new < old
        wins |= new.equals(old) & (rival[-1] < best[-1])
        return [b.select(wins, x, y) for x, y in zip(rival, best)]

    return b.for_loop(lanes, compete, in_lane(ZERO))[:-1]
