"""Copies the body of a loop so that it runs several iterations at once.

Uniform values stay scalars. Where lanes disagree about a branch or a loop, they all go through it
under a mask, and it is skipped if none would. Some lane is always active, so whatever is uniform
needs no mask.
"""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from functools import partial, singledispatchmethod
from typing import NamedTuple

from ...analysis.polynomials import Polynomial
from ...analysis.windows import Window, WindowCopy
from ...ir import builder as b
from ...ir import ops
from ...ir.core import FALSE, ONE, TRUE, ZERO, Block, Op, Value, constant, undef, zero
from ...ir.rewrite import Rewriter
from ...ir.types import BOOL, Type
from .apart import inputs_of, lane_by_lane
from .neighbours import spaced_out
from .packs import Pack, pack
from .pairs import Pair, add_pairs, load_pairs
from .plan import Plan
from .shuffles import folded, in_lane
from .tallies import Tally

_SLOW_AT_ZERO = {"log", "log2", "log10", "pow"}


class Copied(NamedTuple):
    """The arrays that some accesses use in place of their own."""

    transposed: dict[Op, WindowCopy]
    tallies: dict[Op, Tally]


class Widener(Rewriter):
    def __init__(
        self,
        outside: Rewriter,
        plan: Plan,
        lanes: int,
        copied: Copied,
        pairs: Mapping[Op, Pair],
        omitted: set[Op],
        uniform_loops: Container[Op],
    ) -> None:
        super().__init__()
        self.copied, self.pairs, self.uniform_loops = copied, pairs, uniform_loops
        self.omitted = omitted | {op for pair in pairs.values() for op in pair[:2]} - pairs.keys()
        self.outside, self.plan, self.lanes = outside, plan, lanes
        self.varying, self.loop = plan.variation.varying, plan.variation.loop
        self.mask: Value = TRUE
        self.in_range: Value = TRUE  # The lanes that have an iteration.
        self.first: Value = ZERO  # The iteration in lane 0.
        self.packs: dict[Op, Pack] = {}
        self.made_packs: list[tuple[Window, Pack]] = []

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
            return op.results
        if op in self.plan.apart and isinstance(op, ops.For):
            inputs = inputs_of(op, self.plan.variation)
            return lane_by_lane(op, inputs, self.__getitem__, self.mask, self.lanes, self.outside)
        if op in self.uniform_loops:  # They run in lanes of their own.
            self.outside.copies.update(self.copies)
            return self.outside.visit(op)
        if isinstance(op, ops.For) and (order := spaced_out(op, self.plan)):
            return self.reordered(*order)
        if op in self.pairs:
            self.in_pairs(self.pairs[op])
            return self.all(op.results)
        for read, window in self.plan.packed.items():
            if window.nest is op:
                self.packs[read] = self.pack(window)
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
        check = op.mapped(self.__getitem__).but(when=self[op.when] & self.mask)
        if isinstance(check, ops.CheckTape):
            check.needed = b.one(
                ops.Reduce(b.select(self.mask, check.needed, 0), "add", self.lanes)
            )
        return b.emit(check)

    # Control flow

    @widen.register
    def _if(self, op: ops.If) -> Sequence[Value]:
        def arm(region: Block, mask: Value) -> Sequence[Value]:
            if not region.ops:
                return self.all(region.yields)
            skipped = [undef(value.type) for value in region.yields]
            return b.if_else(b.any_lane(mask), lambda: self.masked(mask, region), lambda: skipped)

        condition = self[op.condition]
        if op.optional:
            then, otherwise = (partial(self.inline, region) for region in op.regions)
            return b.if_else(b.any_lane(self.mask & condition), then, otherwise)
        if not op.otherwise.ops:
            mask, others = self.mask & condition, self.all(op.otherwise.yields)

            def merged() -> Sequence[Value]:
                return [b.select(condition, *x) for x in zip(self.masked(mask, op.then), others)]

            return b.if_else(b.any_lane(mask), merged, lambda: others)
        both = arm(op.then, self.mask & condition), arm(op.otherwise, self.mask & ~condition)
        return [b.select(condition, x, y) for x, y in zip(*both)]

    @widen.register
    def _for(self, op: ops.For) -> Sequence[Value]:
        count = b.select(self.mask, self[op.count], 0)

        def body(index: Value, *carried: Value) -> Sequence[Value]:
            going = index < count
            found = self.masked(going, op.body, [index, *carried])
            idle = [*carried, *(zero(term.type) for term in op.terms)]
            return [b.select(going, new, old) for new, old in zip(found, idle)]

        types = [*map(self.type_of, op.carried)]
        return b.for_loop(self.most(op.count), body, self.all(op.inits), op.descending, types)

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
        shape = (self.most(x) if x in self.varying else self[x] for x in op.shape)
        return b.emit(op.mapped(self.__getitem__).but(element=element, shape=(*shape, *own_axis)))

    def most(self, length: Value) -> Value:
        return b.one(ops.Reduce(b.select(self.mask, self[length], 0), "max", self.lanes))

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
        if window := self.copied.transposed.get(op):
            indices, moves = window.indices(copy.indices), window.steps(copy.steps)
            copy = copy.but(array=window.copy, indices=indices, steps=moves)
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
            return [self.packs[op].load(self.all(op.indices), self[op.mask])]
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
            self.add_in_one_place(update, self.copied.tallies.get(op))
            return ()
        is_distinct = not self.plan.aliases.may_repeat(op.array)
        if self.loop.encloses(op.array) or (is_distinct and any(s.number for s in steps or ())):
            return b.emit(update)
        if op.mask is TRUE:
            places, amounts = self.places(update), self.where_active(update.value)
            mask = TRUE
        else:
            places, amounts, mask = self.places(update.but(mask=TRUE)), update.value, update.mask
        for lane, at in enumerate(places):  # They may collide, so they take turns.
            amount, runs = in_lane(amounts, lane), in_lane(mask, lane)
            b.emit(ops.Accumulate(update.array, at, amount, mask=runs))
        return ()

    def add_in_one_place(self, update: ops.Accumulate, tally: Tally | None) -> None:
        amount = b.select(update.mask & self.mask, update.value, zero(update.value.type))
        runs = TRUE if update.mask is TRUE else b.any_lane(update.mask & self.mask)

        def at_once() -> None:
            narrow = folded(amount, self.lanes, self.plan.widths[-1])
            total = b.one(ops.Reduce(narrow, "add", self.plan.widths[-1]))
            b.emit(update.but(value=total, mask=runs))

        if tally:
            b.if_else(
                tally.used & runs, lambda: tally.add(update.indices, amount, self.lanes), at_once
            )
        else:
            at_once()

    def where_active(self, amount: Value) -> Value:
        return b.select(self.mask, amount, constant(-0.0, amount.type))

    def places(self, access: ops.Access) -> list[tuple[Value, ...]]:
        """The indices in each lane. A lane that is off is sent to the place of one that is on."""
        axes, lanes = list(zip(access.indices, access.steps)), range(self.lanes)
        if access.mask is TRUE:
            return [tuple(in_lane(x, k) + step * k for x, step in axes) for k in lanes]
        numbers = b.one(ops.LaneNumbers(self.lanes))
        active = b.one(ops.Reduce(b.select(access.mask, numbers, 0), "max", self.lanes))
        safe = [
            b.select(access.mask, x, b.one(ops.Extract(x, active))) if x.lanes > 1 else x
            for x in (index + numbers * step for index, step in axes)
        ]
        return [tuple(in_lane(x, k) for x in safe) for k in lanes]

    def in_pairs(self, pair: Pair) -> None:
        low, high = self.placed(pair.low), self.placed(pair.high)
        apart = high.indices[-1].differs(low.indices[-1] + 1) & self.mask if pair.wraps else FALSE
        if isinstance(low, ops.Accumulate) and isinstance(high, ops.Accumulate):
            amounts = map(self.where_active, (low.value, high.value))
            b.if_else(
                b.any_lane(apart),
                lambda: [*self.widen(pair.low), *self.widen(pair.high)],
                lambda: add_pairs(low.array, self.places(low), *amounts),
                rare=True,
            )
            return
        found = b.if_else(
            b.any_lane(apart),
            lambda: [b.one(low), b.one(high)],
            lambda: load_pairs(low.array, self.places(low)),
            rare=True,
        )
        self.copies.update(zip((pair.low.result, pair.high.result), found))

    def pack(self, window: Window) -> Pack:
        is_constant = not self.plan.aliases.writes_to(self.loop, window.array)
        for other, made in self.made_packs:
            same = other == window or (is_constant and other[1:] == window[1:])
            if same and made.array.block in b.open_blocks():
                return made
        slopes = (low.split(self.loop.index)[0] for low in window.low)
        steps = [self.plan.conditions.assuming(slope).emit(self.__getitem__) for slope in slopes]
        made = pack(window, self[window.array], steps, self.lanes, self.in_first_lane)
        self.made_packs.append((window, made))
        return made
