"""Cuts a planned loop into strips: the widest first, and last the iterations that remain."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import islice

from ...analysis.extremes import Search
from ...analysis.windows import Window, WindowCopy
from ...ir import builder as b
from ...ir import ops
from ...ir.core import TRUE, ZERO, Function, Op, Value, constant, zero
from ...ir.rewrite import Rewriter
from ..loops import added
from .neighbours import Row, fills_new_array, rows_of
from .plan import Plan, plan_lanes
from .widen import Widener


def vectorise(function: Function, vector_bits: int) -> Function:
    return _Strips(plan_lanes(function, vector_bits)).rewrite(function)


class _Strips(Rewriter):
    def __init__(self, plans: dict[Op, Plan]) -> None:
        super().__init__()
        self.plans = plans
        self.rows = {
            loop: [] if plan.variation.loop.batch else rows_of(plan) for loop, plan in plans.items()
        }
        self.unset = {  # Arrays whose zeroing is left to the loop that first adds to them.
            row.array
            for loop, rows in self.rows.items()
            for row in rows
            if fills_new_array(row, plans[loop])
        }
        self.transposed: dict[Op, WindowCopy] = {}

    def visit(self, op: Op) -> Sequence[Value]:
        if isinstance(op, ops.Alloc) and op.result in self.unset:
            return b.emit(op.mapped(self.__getitem__).but(zeroed=False))
        if not op.regions:
            return super().visit(op)
        sums = self.transpose_around(op)
        planned = isinstance(op, ops.For) and op in self.plans
        results = self.in_strips(op) if planned and isinstance(op, ops.For) else super().visit(op)
        for copy in sums:
            copy.add_back()
        return results

    def transpose_around(self, nest: Op) -> list[WindowCopy]:
        """Make the copies that loops inside `nest` use. Returns those that collect sums."""
        made: list[tuple[Window, int, bool, WindowCopy]] = []
        for plan in self.plans.values():
            for access, (window, axis) in plan.transposed.items():
                if window.nest is nest:
                    key = window, axis, isinstance(access, ops.Accumulate)
                    if not any(entry[:3] == key for entry in made):
                        made.append((*key, window.copy(self.__getitem__, last=axis, zeroed=key[2])))
                    self.transposed[access] = next(entry[3] for entry in made if entry[:3] == key)
        return [copy for *_, collects, copy in made if collects]

    def in_strips(self, loop: ops.For) -> Sequence[Value]:
        plan, count, kept = self.plans[loop], self[loop.count], len(loop.inits)
        # If the conditions fail, every iteration is left over, and runs in the loop's own order.
        conditions = plan.conditions.emit(self, count)
        limit = b.select(conditions, b.apply("max", count, 0), 0)
        done: Value = ZERO
        carried, sums = self.all(loop.inits), [zero(term.type) for term in loop.terms]
        for lanes in plan.widths:
            # A batch does so much in an iteration that idle lanes are cheaper than a scalar pass.
            idle = plan.widths[-1] - 1 if loop.batch else 0
            vectors = (limit - done + idle) >> lanes.bit_length() - 1
            first = [row for row in self.rows[loop] if row.array in self.unset]
            for row in first:
                self.unset.remove(row.array)
                self.zero_around(row, loop, vectors * lanes)
            skipped = (*carried, *(zero(term.type) for term in loop.terms))
            strip = _Strip(self, loop, lanes, done, first, limit if loop.batch else None)
            found = b.if_else(vectors > 0, lambda: strip.emit(vectors, carried), lambda: skipped)
            carried, sums = found[:kept], list(map(added, sums, found[kept:]))
            done = (
                b.apply("min", done + vectors * lanes, limit)
                if loop.batch
                else done + vectors * lanes
            )
        if loop.batch and conditions is TRUE:
            return [*carried, *sums]

        def left_over(index: Value, *values: Value) -> Sequence[Value]:
            return self.inline(loop.body, [done + index, *values])

        found = b.for_loop(count - done, left_over, carried, loop.descending)
        return [*found[:kept], *map(added, sums, found[kept:])]

    def zero_around(self, row: Row, loop: ops.For, stored: Value) -> None:
        array = self[row.array]
        start = row.indices[0].split(loop.index)[1].emit(self.__getitem__)
        start, nothing = b.select(stored > 0, start, 0), zero(array.element_type)
        for first, stop in ((ZERO, start), (start + stored, b.shape_of(array)[0])):
            b.for_loop(stop - first, lambda k: b.store(array, [first + k], nothing))


class _Strip:
    """One loop whose iterations each do `lanes` of the original's, from `start` on."""

    def __init__(
        self,
        outside: _Strips,
        loop: ops.For,
        lanes: int,
        start: Value,
        first: list[Row],
        stop: Value | None,
    ) -> None:
        self.outside, self.loop, self.lanes, self.first = outside, loop, lanes, first
        self.start, self.stop = start, stop
        self.plan, self.rows = outside.plans[loop], outside.rows[loop]
        merged: set[Op] = {
            op for row in self.rows for group in row.members.values() for op in group
        }
        self.widener = Widener(outside, self.plan, lanes, outside.transposed, merged, outside.plans)

    def emit(self, vectors: Value, inits: Sequence[Value]) -> Sequence[Value]:
        search = [*inits, constant(-1)] if self.plan.search else []
        overhangs = [zero(row.array.element_type) for row in self.rows for _ in row.overhangs]
        types = [value.scalar_type.with_lanes(self.lanes) for value in search + overhangs]
        found = iter(b.for_loop(vectors, self.body, search + overhangs, types=types))
        finalists = list(islice(found, len(search)))
        self.widener.first = self.start + vectors * self.lanes
        for row in self.rows:
            after = [self.widener.in_first_lane(index) for index in row.indices]
            row.finish(
                self.outside[row.array], after, list(islice(found, len(row.overhangs))), self.lanes
            )
        best = (
            _winner(self.loop, self.plan.search, finalists, self.lanes) if self.plan.search else []
        )
        return [*best, *(b.one(ops.Reduce(total, "add", self.lanes)) for total in found)]

    def body(self, index: Value, *carried: Value) -> Sequence[Value]:
        widener, rest, kept = self.widener, iter(carried), len(self.loop.inits)
        found = widener.iterations(
            self.start + index * self.lanes, list(islice(rest, kept)), self.stop
        )
        updates = list(found[:kept])
        if search := self.plan.search:
            updates.append(
                b.select(widener[search.test.result], widener[self.loop.index], next(rest))
            )
        for row in self.rows:
            amounts = {
                d: reduce(added, (widener[op.value] for op in group))
                for d, group in row.members.items()
            }
            at = [widener.in_first_lane(index) for index in row.indices]
            previous = list(islice(rest, len(row.overhangs)))
            updates += row.add(
                widener[row.array], at, amounts, previous, self.lanes, row in self.first
            )
        return [*updates, *found[kept:]]


def _winner(
    loop: ops.For, search: Search, finalists: Sequence[Value], lanes: int
) -> Sequence[Value]:
    """The best of the lanes' own winners. Each ends with its iteration; the earliest wins a tie."""

    def in_lane(lane: Value) -> list[Value]:
        return [b.one(ops.Extract(value, lane)) for value in finalists]

    def compete(lane: Value, *best: Value) -> Sequence[Value]:
        rival = in_lane(lane)
        old, new = best[search.place], rival[search.place]
        wins = old < new if search.test.args[0] is loop.carried[search.place] else new < old
        wins |= new.equals(old) & (rival[-1] < best[-1])
        return [b.select(wins, x, y) for x, y in zip(rival, best)]

    return b.for_loop(lanes, compete, in_lane(ZERO))[:-1]
