"""Cuts a planned loop into strips: the widest first, and last the iterations that remain."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import islice

from ...analysis.extremes import Search
from ...analysis.windows import Window, WindowCopy
from ...ir import builder as b
from ...ir import ops
from ...ir.core import TRUE, ZERO, Function, Op, Value, constant, zero
from ...ir.rewrite import Rewriter
from ..loops import added
from .choice import plan_lanes
from .neighbours import Row, fills_new_array, rows_of
from .pairs import Pair, bring_together
from .plan import Plan
from .shuffles import folded, part
from .tallies import Tally
from .widen import Copied, Widener

_REGISTERS_FOR_SUMS = 6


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
        self.pairs: dict[Op, Pair] = {  # By the access at which both are made.
            last: pair
            for plan in plans.values()
            for pair in plan.pairs
            if (last := bring_together(pair, plan.aliases))
        }
        self.copied = Copied({}, {})

    def visit(self, op: Op) -> Sequence[Value]:
        if isinstance(op, ops.Alloc) and op.result in self.unset:
            return b.emit(op.mapped(self.__getitem__).but(zeroed=False))
        if not op.regions:
            return super().visit(op)
        sums: list[WindowCopy | Tally] = [*self.transpose_around(op), *self.tally_around(op)]
        planned = isinstance(op, ops.For) and op in self.plans
        results = self.in_strips(op) if planned and isinstance(op, ops.For) else super().visit(op)
        for copy in sums:
            copy.add_back()
        return results

    def transpose_around(self, nest: Op) -> list[WindowCopy]:
        """Make the copies that loops inside `nest` use. Returns those that collect sums."""
        made: list[tuple[tuple[Window, int, bool, int], WindowCopy]] = []
        for plan in self.plans.values():
            for access, (window, axis) in plan.transposed.items():
                if window.nest is nest:
                    collects = isinstance(access, ops.Accumulate)
                    key = window, axis, collects, plan.panel_for(access)
                    if not any(known == key for known, _ in made):
                        made.append((key, window.copy(self.__getitem__, *key[1:])))
                    self.copied.transposed[access] = next(x for known, x in made if known == key)
        return [copy for (_, _, collects, _), copy in made if collects]

    def tally_around(self, nest: Op) -> list[Tally]:
        groups, made = defaultdict(list), []
        for plan in self.plans.values():
            for access in (access for access, outer in plan.tallied.items() if outer is nest):
                groups[access.operands[0], plan.widths[-1]].append(access)
        for (_, lanes), adds in groups.items():
            made.append(Tally.before(nest, adds, lanes, self.__getitem__))
            self.copied.tallies.update(dict.fromkeys(adds, made[-1]))
        return made

    def in_strips(self, loop: ops.For) -> Sequence[Value]:
        plan, count, kept = self.plans[loop], self[loop.count], len(loop.inits)
        # If the conditions fail, every iteration is left over, and runs in the loop's own order.
        conditions = plan.conditions.emit(self, count)
        limit = b.select(conditions, b.apply("max", count, 0), 0)
        strips = self.strips_of(loop)
        first = [row for row in self.rows[loop] if row.array in self.unset]
        for row in first:
            self.unset.remove(row.array)
            self.zero_around(row, loop, limit & -strips[0][0])
        skipped = [ZERO, *self.all(loop.inits), *(zero(term.type) for term in loop.terms)]
        is_long_enough = limit >= (1 if strips[-1][1] else strips[-1][0])
        done, *found = b.if_else(
            is_long_enough, lambda: self.each_strip(loop, limit, first), lambda: skipped
        )
        carried = found[:kept]
        sums = [b.one(ops.Reduce(total, "add", plan.widths[-1])) for total in found[kept:]]
        if (strips[-1][1] and conditions is TRUE) or done is count:
            return [*carried, *sums]

        def left_over(index: Value, *values: Value) -> Sequence[Value]:
            return self.inline(loop.body, [done + index, *values])

        rest = b.for_loop(count - done, left_over, carried, loop.descending)
        return [*rest[:kept], *map(added, sums, rest[kept:])]

    def each_strip(self, loop: ops.For, limit: Value, first: list[Row]) -> Sequence[Value]:
        """Returns how many iterations they did, and the loop's results, with its sums in lanes."""
        narrow, kept = self.plans[loop].widths[-1], len(loop.inits)
        done: Value = ZERO
        carried, sums = self.all(loop.inits), [zero(term.type) for term in loop.terms]
        rows, whole = self.rows[loop], ZERO
        overhangs = [zero(row.array.element_type) for row in rows for _ in row.overhangs]
        for lanes, is_masked in self.strips_of(loop):
            vectors = (limit - done + (narrow - 1) * is_masked) >> lanes.bit_length() - 1
            state = [*carried, *overhangs]
            skipped = (*state, *(zero(term.type) for term in loop.terms))
            strip = _Strip(self, loop, lanes, done, first, limit if is_masked else None)
            found = b.if_else(vectors > 0, lambda: strip.emit(vectors, state), lambda: skipped)
            carried, overhangs, first = found[:kept], list(found[kept : len(state)]), []
            sums = list(map(added, sums, found[len(state) :]))
            done += vectors * lanes
            whole, done = (whole, b.apply("min", done, limit)) if is_masked else (done, done)
        if overhangs:
            b.if_else(whole > 0, lambda: self.finish_rows(loop, whole, iter(overhangs)))
        return [done, *carried, *sums]

    def finish_rows(self, loop: ops.For, done: Value, overhangs: Iterator[Value]) -> None:
        """Only after the last strip, which would otherwise have to wait for these stores."""
        for row in self.rows[loop]:
            after = [x.emit(lambda a: done if a is loop.index else self[a]) for x in row.indices]
            own = list(islice(overhangs, len(row.overhangs)))
            row.finish(self[row.array], after, own, self.plans[loop].widths[-1])

    def strips_of(self, loop: ops.For) -> list[tuple[int, bool]]:
        """The lanes in each, and whether some of those may be idle."""
        plan = self.plans[loop]
        if plan.masks_tail and not loop.batch:
            return [(plan.widths[0], False), (plan.widths[-1], True)]
        # A batch does so much in an iteration that idle lanes are cheaper than a scalar pass.
        return [(lanes, loop.batch) for lanes in plan.widths]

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
        self.plan, self.rows = outside.plans[loop], outside.rows[loop] if stop is None else []
        merged: set[Op] = {
            op for row in self.rows for group in row.members.values() for op in group
        }
        pairs = {op: pair for op, pair in outside.pairs.items() if pair in self.plan.pairs}
        self.widener = Widener(
            outside, self.plan, lanes, outside.copied, pairs, merged, outside.plans
        )
        crowded = len(loop.terms) * lanes > _REGISTERS_FOR_SUMS * self.plan.widths[-1]
        self.lanes_of_sums = self.plan.widths[-1] if crowded else lanes

    def emit(self, vectors: Value, state: Sequence[Value]) -> Sequence[Value]:
        """`state` is the carried values, then the last register of each amount that overhangs."""
        narrow, kept = self.plan.widths[-1], len(self.loop.inits)
        inits, overhangs = state[:kept], state[kept:]
        search = [*inits, constant(-1)] if self.plan.search else []
        passing = [*overhangs] if self.rows else []
        types = [x.scalar_type.with_lanes(self.lanes) for x in search]
        types += [x.scalar_type.with_lanes(narrow) for x in passing]
        found = iter(b.for_loop(vectors, self.body, search + passing, types=types))
        finalists = list(islice(found, len(search)))
        overhangs = list(islice(found, len(passing))) or overhangs
        best = self.winner(self.plan.search, inits, finalists) if self.plan.search else []
        return [*best, *overhangs, *(folded(x, self.lanes_of_sums, narrow) for x in found)]

    def body(self, index: Value, *carried: Value) -> Sequence[Value]:
        widener, rest, kept = self.widener, iter(carried), len(self.loop.inits)
        found = widener.iterations(
            self.start + index * self.lanes, list(islice(rest, kept)), self.stop
        )
        updates = list(found[:kept])
        if search := self.plan.search:
            updates.append(b.select(widener[search.test.result], index, next(rest)))
        for row in self.rows:
            amounts = {
                d: reduce(added, (widener[op.value] for op in group))
                for d, group in row.members.items()
            }
            at = [widener.in_first_lane(index) for index in row.indices]
            previous = list(islice(rest, len(row.overhangs)))
            row.add(widener[row.array], at, amounts, previous, self.lanes, row in self.first)
            narrow = self.plan.widths[-1]
            updates += (part(amounts[d], self.lanes - narrow, narrow) for d in row.overhangs)
        return [*updates, *(folded(term, self.lanes, self.lanes_of_sums) for term in found[kept:])]

    def winner(
        self, search: Search, inits: Sequence[Value], finalists: Sequence[Value]
    ) -> Sequence[Value]:
        """The best of the lanes' own. Each ends with the number of its strip, or with -1."""
        *values, strip = finalists
        index = self.start + strip * self.lanes + b.one(ops.LaneNumbers(self.lanes))
        # An index follows from the strip, so the loop need not carry it.
        values = [
            b.select(strip < 0, init, index) if candidate is self.loop.index else value
            for candidate, init, value in zip(search.candidates, inits, values)
        ]
        return _earliest_best(self.loop, search, [*values, index], self.lanes)


def _earliest_best(
    loop: ops.For, search: Search, finalists: Sequence[Value], lanes: int
) -> Sequence[Value]:
    while lanes > 1:
        lanes //= 2
        best, rival = ([part(x, start, lanes) for x in finalists] for start in (0, lanes))
        old, new = best[search.place], rival[search.place]
        wins = old < new if search.test.args[0] is loop.carried[search.place] else new < old
        wins |= new.equals(old) & (rival[-1] < best[-1])
        finalists = [b.select(wins, x, y) for x, y in zip(rival, best)]
    return finalists[:-1]
