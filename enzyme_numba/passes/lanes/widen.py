"""Copies the body of a loop so that it runs several iterations at once.

Uniform values stay scalars. Where lanes disagree about a branch or a loop, they all go through it
under a mask, and it is skipped if none would. Some lane is always active, so whatever is uniform
needs no mask.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from functools import singledispatchmethod

from ...analysis.polynomials import Polynomial
from ...analysis.windows import WindowCopy
from ...ir import builder as b
from ...ir import ops
from ...ir.core import ONE, TRUE, ZERO, Block, Op, Value, constant, undef, zero
from ...ir.rewrite import Rewriter
from ...ir.types import BOOL, Type
from .neighbours import spaced_out
from .plan import Plan

_SLOW_AT_ZERO = {"log", "log2", "log10", "pow"}


class Widener(Rewriter):
    def __init__(
        self,
        outside: Rewriter,
        plan: Plan,
        lanes: int,
        transposed: Mapping[Op, WindowCopy],
        omitted: set[Op],
        uniform_loops: Container[Op],
    ) -> None:
        super().__init__()
        self.transposed, self.omitted, self.uniform_loops = transposed, omitted, uniform_loops
        self.outside, self.plan, self.lanes = outside, plan, lanes
        self.varying, self.loop = plan.variation.varying, plan.variation.loop
        self.mask: Value = TRUE
        self.in_range: Value = TRUE  # The lanes that have an iteration.
        self.first: Value = ZERO  # The iteration in lane 0.
        self.packs: dict[Op, tuple[Value, list[tuple[int, Value]]]] = {}

    def __getitem__(self, value: Value) -> Value:
        return self.copies[value] if value in self.copies else self.outside[value]

    def iterations(
        self, first: Value, carried: Sequence[Value], stop: Value | None = None
    ) -> Sequence[Value]:
        """Emit the iterations from `first` on, but none from `stop` on. Returns what they yield."""
        self.first, index = first, first + b.one(ops.LaneNumbers(self.lanes))
        self.mask = self.in_range = TRUE if stop is None else index < stop
        found = self.inline(self.loop.body, [index, *carried])
        terms = (b.select(self.in_range, term, zero(term.type)) for term in found[len(carried) :])
        return [*found[: len(carried)], *terms]

    def type_of(self, value: Value) -> Type:
        return self.plan.variation.type_in_lanes(value, self.lanes)

    def region(self, block: Block) -> Block:
        return b.region(map(self.type_of, block.args), lambda *args: self.inline(block, args))

    def masked(self, mask: Value, block: Block, args: Sequence[Value] = ()) -> Sequence[Value]:
        outer, self.mask = self.mask, mask
        found = self.inline(block, args)
        self.mask = outer
        return found

    def visit(self, op: Op) -> Sequence[Value]:
        if op in self.omitted:
            return ()
        if op in self.uniform_loops:  # They run in lanes of their own.
            self.outside.copies.update(self.copies)
            return self.outside.visit(op)
        if isinstance(op, ops.For) and (order := spaced_out(op, self.plan)):
            return self.reordered(*order)
        for read, window in self.plan.packed.items():
            if window.nest is op:
                self.packs[read] = self.pack(read)
        if op.regions and not self.plan.variation.diverges(op):
            return super().visit(op)
        return self.widen(op)

    def reordered(self, nest: Sequence[ops.For], order: Sequence[ops.For]) -> Sequence[Value]:
        def body(*indices: Value) -> None:
            self.copies.update(zip((loop.index for loop in order), indices))
            self.run(op for loop in nest for op in loop.body.ops if op not in nest)

        b.loop_nest(self.all(loop.count for loop in order), body)
        return ()

    @singledispatchmethod
    def widen(self, op: Op) -> Sequence[Value]:
        if isinstance(op, ops.Apply) and op.name in _SLOW_AT_ZERO and op.result in self.varying:
            return [b.apply(op.name, *(b.select(self.mask, self[arg], 1) for arg in op.args))]
        return super().visit(op)

    @widen.register(ops.Raise)
    @widen.register(ops.CheckIndex)
    def _check(self, op: ops.Raise | ops.CheckIndex) -> Sequence[Value]:
        return b.emit(op.mapped(self.__getitem__).but(when=self[op.when] & self.mask))

    # Control flow

    @widen.register
    def _if(self, op: ops.If) -> Sequence[Value]:
        def arm(region: Block, mask: Value) -> Sequence[Value]:
            if not region.ops:
                return self.all(region.yields)
            skipped = [undef(value.type) for value in region.yields]
            return b.if_else(b.any_lane(mask), lambda: self.masked(mask, region), lambda: skipped)

        condition = self[op.condition]
        then, otherwise = (
            arm(op.then, self.mask & condition),
            arm(op.otherwise, self.mask & ~condition),
        )
        return [b.select(condition, x, y) for x, y in zip(then, otherwise)]

    @widen.register
    def _for(self, op: ops.For) -> Sequence[Value]:
        count = b.select(self.mask, self[op.count], 0)

        def body(index: Value, *carried: Value) -> Sequence[Value]:
            going = index < count
            found = self.masked(going, op.body, [index, *carried])
            idle = [*carried, *(zero(term.type) for term in op.terms)]
            return [b.select(going, new, old) for new, old in zip(found, idle)]

        longest, types = (
            b.one(ops.Reduce(count, "max", self.lanes)),
            [*map(self.type_of, op.carried)],
        )
        return b.for_loop(longest, body, self.all(op.inits), op.descending, types)

    @widen.register
    def _while(self, op: ops.While) -> Sequence[Value]:
        def body(index: Value, going: Value, *state: Value) -> Sequence[Value]:
            *updates, again = self.masked(going, op.body, [index, *state[:-1]])
            kept = [b.select(going, new, old) for new, old in zip([*updates, index + 1], state)]
            return [going & again, *kept, b.any_lane(going & again)]

        types = [BOOL.with_lanes(self.lanes), *map(self.type_of, op.results)]
        return b.while_loop(body, [self.mask, *self.all(op.inits), ZERO], types)[1:-1]

    # Memory

    @widen.register
    def _alloc(self, op: ops.Alloc) -> Sequence[Value]:
        own_axis = (constant(self.lanes),) if op.result in self.varying else ()
        element = self.type_of(op.result).element  # type: ignore[union-attr]
        return b.emit(op.but(element=element, shape=self.all(op.shape) + own_axis))

    @widen.register
    def _alias(self, op: ops.Alias) -> Sequence[Value]:
        copy = op.mapped(self.__getitem__)
        if op.result in self.varying:
            copy.shape += (constant(self.lanes),)
            if isinstance(copy, ops.View):
                copy.map = copy.map.with_last_axis()
        return b.emit(copy)

    def in_first_lane(self, index: Polynomial) -> Value:
        return index.emit(lambda atom: self.first if atom is self.loop.index else self[atom])

    def placed(self, op: ops.Access) -> ops.Access:
        """The access that all lanes make together. It has one lane if they agree on its place."""
        copy, steps = op.mapped(self.__getitem__), self.plan.steps(op)
        if steps is None:
            copy.steps = (ZERO,) * len(op.indices)
        else:
            polynomials = self.plan.variation.polynomials
            copy.indices = tuple(self.in_first_lane(polynomials[index]) for index in op.indices)
            copy.steps = tuple(step.emit(self.__getitem__) for step in steps)
        if window := self.transposed.get(op):
            steps_in_order = tuple(copy.steps[axis] for axis in window.order)
            copy = copy.but(
                array=window.copy, indices=window.indices(copy.indices), steps=steps_in_order
            )
        one_place = steps is not None and not any(step.terms for step in steps)
        if op.array in self.varying:
            copy.indices, copy.steps = (*copy.indices, ZERO), (*copy.steps, ONE)
        elif one_place:
            return copy.but(steps=())
        # A lane that is off may look at its own copy of an element that another lane uses.
        harmless = isinstance(op, ops.Load) or self.mask is self.in_range
        harmless &= one_place and op.mask is TRUE
        return copy.but(lanes=self.lanes, mask=TRUE if harmless else copy.mask & self.mask)

    @widen.register
    def _load(self, op: ops.Load) -> Sequence[Value]:
        if op in self.packs:
            pack, starts = self.packs[op]
            indices = (*(self[op.indices[k]] - start for k, start in starts), ZERO)
            steps, mask = (*[ZERO] * len(starts), ONE), self[op.mask]
            return b.emit(ops.Load(pack, indices, steps=steps, lanes=self.lanes, mask=mask))
        load = self.placed(op)
        if load.lanes == 1 and load.mask.lanes > 1:
            return [b.select(load.mask, b.one(load.but(mask=b.any_lane(load.mask & self.mask))), 0)]
        return b.emit(load)

    @widen.register
    def _store(self, op: ops.Store) -> Sequence[Value]:
        store = self.placed(op)
        assert isinstance(store, ops.Store)
        if (
            op.array in self.varying
            and store.mask is not TRUE
            and op.mask is TRUE
            and self.is_uniform(op)
        ):
            old = b.one(store.as_kind(ops.Load).but(mask=TRUE))
            store = store.but(value=b.select(store.mask, store.value, old), mask=TRUE)
        return b.emit(store)

    def is_uniform(self, op: ops.Access) -> bool:
        return self.varying.isdisjoint(op.indices)

    @widen.register
    def _accumulate(self, op: ops.Accumulate) -> Sequence[Value]:
        update, steps = self.placed(op), self.plan.steps(op)
        assert isinstance(update, ops.Accumulate)
        if update.lanes == 1 and not self.loop.encloses(op.array):
            amount = b.select(update.mask & self.mask, update.value, zero(op.value.type))
            runs = TRUE if op.mask is TRUE else b.any_lane(update.mask & self.mask)
            return b.emit(update.but(value=b.one(ops.Reduce(amount, "add", self.lanes)), mask=runs))
        is_distinct = not self.plan.aliases.may_repeat(op.array)
        if self.loop.encloses(op.array) or (is_distinct and any(s.number for s in steps or ())):
            return b.emit(update)
        for lane in map(constant, range(self.lanes)):  # They may collide, so they take turns.
            pick: Callable[[Value], Value] = lambda value: b.one(ops.Extract(value, lane))  # noqa: E731
            indices = tuple(
                pick(index) + step * lane for index, step in zip(update.indices, update.steps)
            )
            b.emit(
                ops.Accumulate(update.array, indices, pick(update.value), mask=pick(update.mask))
            )
        return ()

    def pack(self, read: Op) -> tuple[Value, list[tuple[int, Value]]]:
        """Gather a window into an array with adjacent lanes. Also returns where its axes start."""
        window = self.plan.packed[read]
        array = self[window.array]
        lengths = b.shape_of(array)
        moving = [k for k, (low, high) in enumerate(zip(window.low, window.high)) if low != high]
        starts = [b.apply("max", window.low[k].emit(self.__getitem__), 0) for k in moving]
        stops = [
            b.apply("min", (window.high[k] + 1).emit(self.__getitem__), lengths[k]) for k in moving
        ]
        shape = [b.apply("max", stop - start, 0) for start, stop in zip(starts, stops)]
        pack = b.alloc(array.element_type, [*shape, constant(self.lanes)])
        steps = tuple(
            self.plan.conditions.assuming(low.split(self.loop.index)[0]).emit(self.__getitem__)
            for low in window.low
        )
        fixed = {k: self.in_first_lane(low) for k, low in enumerate(window.low) if k not in moving}
        ends = [(x, x + steps[k] * (self.lanes - 1), lengths[k]) for k, x in fixed.items()]
        inside = b.all_of((x >= 0) & (x < n) & (y >= 0) & (y < n) for x, y, n in ends)

        def fill(mask: Value, *point: Value) -> None:
            if len(point) < len(shape):
                b.for_loop(shape[len(point)], lambda k: fill(mask, *point, k))
                return
            where = fixed | {k: start + at for k, start, at in zip(moving, starts, point)}
            indices = tuple(where[k] for k in sorted(where))
            found = b.one(ops.Load(array, indices, steps=steps, lanes=self.lanes, mask=mask))
            b.emit(
                ops.Store(
                    pack, (*point, ZERO), found, steps=(*[ZERO] * len(point), ONE), lanes=self.lanes
                )
            )

        def each_inside() -> Value:
            lanes = b.one(ops.LaneNumbers(self.lanes))
            places = [(x + steps[k] * lanes, lengths[k]) for k, x in fixed.items()]
            return b.all_of((x >= 0) & (x < n) for x, n in places)

        b.if_else(inside, lambda: fill(TRUE), lambda: fill(each_inside()))
        return pack, list(zip(moving, starts))
