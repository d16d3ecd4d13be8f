"""Runs a few iterations of a loop through its inner loops together, which makes a register tile.

What all would load is then loaded once, and what all would add to is stored once.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from ..analysis.aliasing import Aliases
from ..analysis.costs import own_cost
from ..analysis.dependences import Conditions, conditions_for_independence, works_on_elements
from ..analysis.polynomials import Polynomial, Polynomials
from ..ir import builder as b
from ..ir import ops
from ..ir.core import Function, Op, Value, number_of
from ..ir.rewrite import Recomputer, Rewriter
from ..ir.types import I64, is_float
from .lanes.choice import plan_lanes
from .lanes.plan import Plan
from .lanes.prices import innermost_loops
from .loops import added

_MOST_ARITHMETIC = 4  # With more for each vector that moves, memory is not what a loop waits for.
_FEWEST_ITERATIONS = 4


def jam_loops(function: Function, vector_bits: int) -> Function:
    aliases, chosen = Aliases(function), dict[Op, _Nest]()
    for plan in plan_lanes(function, vector_bits).values():
        for hot in innermost_loops(plan.variation.loop):
            nests = (_nest_of(loop, aliases) for loop in _loops_worth_jamming(hot, plan))
            nest = next((x for x in nests if x and hot in x.lags), None)
            if nest and all(x.loop not in y.loop.walk() for x, y in _both_ways(nest, chosen)):
                chosen[nest.loop] = _deepened(nest, plan)
    return _Jammer(chosen).rewrite(function) if chosen else function


def _deepened(nest: _Nest, plan: Plan) -> _Nest:
    """Around the lanes, what iterations share comes from afar, and four repay their code."""
    is_around = nest.loop in plan.variation.loop.ancestors()
    return nest._replace(depth=4) if is_around and not any(nest.lags.values()) else nest


def _both_ways(nest: _Nest, others: dict[Op, _Nest]) -> list[tuple[_Nest, _Nest]]:
    return [pair for other in others.values() for pair in ((nest, other), (other, nest))]


def _lag(inner: ops.For, outer: ops.For, polynomials: Polynomials) -> int | None:
    """How much shorter `inner` is in the next iteration of `outer`, if by no more than one."""
    slope, rest = polynomials[inner.count].split(outer.index)
    known = slope.number in (-1, 0, 1) and not any(map(outer.encloses, rest.atoms))
    if not known or inner.carried or (slope.number and inner.parent is not outer.body):
        return None
    return -(slope.number or 0)


def _loops_worth_jamming(hot: ops.Loop, plan: Plan) -> list[ops.For]:
    """Innermost first, those of which two iterations share most of what `hot` moves."""
    variation, polynomials = plan.variation, plan.variation.polynomials
    if not isinstance(hot, ops.For) or hot.short or variation.loop.batch:
        return []
    # Equal rows have to give equal sums, which lanes might group differently in an odd last row.
    if hot is variation.loop and hot.terms:
        return []
    if not plan.apart.keys().isdisjoint([hot, *hot.ancestors()]):
        return []

    def weight(op: ops.Access) -> float:
        each_lane = not variation.varying.isdisjoint((op.array, *op.indices))
        return (1 if each_lane else 0.25) * (1 if isinstance(op, ops.Load) else 3)

    def is_shared(op: ops.Access, outer: ops.For) -> bool:
        lag = max(_lag(hot, outer, polynomials) or 0, 0)
        indices = polynomials.indices(op)
        atoms = {atom for index in indices for atom in index.atoms if outer.encloses(atom)}
        counters = {x.index for x in (hot, *hot.up_to(outer)) if isinstance(x, ops.For)}
        moves = (x.split(outer.index)[0] - x.split(hot.index)[0] * lag for x in indices)
        stays = atoms <= counters and not any(move.terms for move in moves)
        return stays and not outer.encloses(op.array) and not isinstance(op, ops.Store)

    accesses = hot.body.find(ops.Access)
    work = sum(own_cost(op) for op in hot.body.find(ops.Apply) if is_float(op.result.type))
    held = [x for x in hot.captures() if x in variation.varying and is_float(x.type)]
    traffic = sum(map(weight, accesses))
    if work > _MOST_ARITHMETIC * traffic or len(held) + len(hot.terms) > 1 or not accesses:
        return []
    found = []
    for outer in hot.ancestors():
        if not isinstance(outer, ops.For):
            break
        shared = sum(weight(op) for op in accesses if is_shared(op, outer))
        is_long = not outer.short and (number_of(outer.count) or 99) >= _FEWEST_ITERATIONS
        if outer is not variation.loop and is_long and 2 * shared >= traffic:
            found.append(outer)
    return found


class _Nest(NamedTuple):
    """The body of `loop` is `head`, `core` and `tail`. Only the cores are interleaved."""

    loop: ops.For
    head: list[Op]
    core: list[Op]
    tail: list[Op]
    early: list[int]  # The carried values that the head updates. Only the tail uses the others.
    lags: dict[Op, int]  # The inner loops that the iterations can share.
    depth: int = 2


def _nest_of(loop: ops.For, aliases: Aliases) -> _Nest | None:
    polynomials, body = Polynomials(), loop.body.ops
    if not works_on_elements(loop):
        return None
    if conditions_for_independence(loop, aliases, polynomials) != Conditions():
        return None
    places = [k for k, op in enumerate(body) if isinstance(op, ops.For)]
    head, core, tail = body[: places[0]], body[places[0] : places[-1] + 1], body[places[-1] + 1 :]
    used = {value for op in head + core for value in op.uses()}
    early = [k for k, value in enumerate(loop.carried) if value in used]
    ready = {loop.index, *(loop.carried[k] for k in early), *(x for op in head for x in op.results)}
    updates = Recomputer(lambda value: value in ready or not loop.encloses(value))
    if not all(updates.can_make(loop.updates[k]) for k in early):
        return None
    lags: dict[Op, int] = {}
    for inner in loop.body.find(ops.For):
        is_shared = inner.parent is loop.body or inner.parent.owner in lags
        if is_shared and (lag := _lag(inner, loop, polynomials)) is not None:
            lags[inner] = lag
    return _Nest(loop, head, core, tail, early, lags)


class _Jammer(Rewriter):
    def __init__(self, nests: dict[Op, _Nest]) -> None:
        super().__init__()
        self.nests = nests

    def visit(self, op: Op) -> Sequence[Value]:
        return self.jammed(self.nests[op]) if op in self.nests else super().visit(op)

    def jammed(self, nest: _Nest) -> Sequence[Value]:
        loop, kept = nest.loop, len(nest.loop.inits)
        count = b.apply("max", self[loop.count], 0)
        odd = count & nest.depth - 1

        def together(group: Value, *carried: Value) -> Sequence[Value]:
            lowest = group * nest.depth + (odd if loop.descending else 0)
            return _Group(nest, self.copies).iterations(lowest, carried)

        def last(k: Value, *carried: Value) -> Sequence[Value]:
            return self.inline(loop.body, [k if loop.descending else count - odd + k, *carried])

        groups = count // nest.depth
        most = b.for_loop(groups, together, self.all(loop.inits), loop.descending)
        region = b.region((value.type for value in loop.body.args), last)
        rest = b.emit(
            ops.For(most[:kept], region, count=odd, descending=loop.descending, short=True)
        )
        return [*rest[:kept], *map(added, most[kept:], rest[kept:])]


class _Group:
    def __init__(self, nest: _Nest, outside: dict[Value, Value]) -> None:
        self.nest, self.polynomials = nest, Polynomials()
        self.copiers = [Rewriter(dict(outside)) for _ in range(nest.depth)]

    def iterations(self, lowest: Value, carried: Sequence[Value]) -> Sequence[Value]:
        loop, head, core, tail, early, *_ = self.nest
        for k, copier in enumerate(self.copiers):
            copier.copies[loop.index] = lowest + k
        in_turn, state = self.copiers[:: -1 if loop.descending else 1], list(carried)
        for copier in in_turn:
            copier.copies.update((loop.carried[k], state[k]) for k in early)
            copier.run(head)
            updates = Recomputer(lambda value: not loop.encloses(value))
            updates.copies = dict(copier.copies)
            state = [updates[loop.updates[k]] if k in early else x for k, x in enumerate(state)]
        self.together(core)
        for copier in in_turn:
            late = [k for k in range(len(state)) if k not in early]
            copier.copies.update((loop.carried[k], state[k]) for k in late)
            copier.run(tail)
            state = [copier[loop.updates[k]] if k in late else x for k, x in enumerate(state)]
        return [*state, *(reduce(added, (x[term] for x in self.copiers)) for term in loop.terms)]

    def place(self, access: ops.Access) -> tuple[Value, Value, list[Polynomial]]:
        return access.array, access.mask, self.polynomials.indices(access)

    def together(self, some_ops: Sequence[Op]) -> None:
        """Between the ops that they share, they take turns, so that fewer values are live."""
        (first, *others), waiting = self.copiers, list[Op]()

        def catch_up() -> None:
            for copier in others:
                copier.run(waiting)
            waiting.clear()

        for op in some_ops:
            if op in self.nest.lags or isinstance(op, ops.Load | ops.Accumulate):
                catch_up()
            with b.located(op.location):
                if op in self.nest.lags and isinstance(op, ops.For):
                    self.share_loop(op, self.nest.lags[op])
                elif not (isinstance(op, ops.Load | ops.Accumulate) and self.share_access(op)):
                    first.run([op])
                    waiting.append(op)
        catch_up()

    def share_access(self, op: ops.Load | ops.Accumulate) -> bool:
        first, *others = [op.mapped(copier.__getitem__) for copier in self.copiers]
        if any(self.place(first) != self.place(other) for other in others):
            return False
        if isinstance(op, ops.Accumulate):
            b.emit(first.but(value=reduce(added, (x[op.value] for x in self.copiers))))
            return True
        found = b.one(first)
        for copier in self.copiers:
            copier.copies[op.result] = found
        return True

    def share_loop(self, inner: ops.For, lag: int) -> None:
        """Of a triangle's two rows, the longer has its first or its last iteration to itself."""
        longer, *shorter = in_order = self.copiers[:: -1 if lag < 0 else 1]
        count = shorter[0][inner.count]

        def alone() -> Sequence[Value]:
            body = b.region([I64], lambda k: longer.inline(inner.body, [k if lag > 0 else count]))
            runs = b.apply("min", longer[inner.count], 1)
            return b.emit(ops.For((), body, count=runs, short=True))

        def shared() -> Sequence[Value]:
            def body(index: Value) -> Sequence[Value]:
                for copier in in_order:
                    copier.copies[inner.index] = index + (lag > 0 and copier is longer)
                self.together(inner.body.ops)
                return [term for copier in in_order for term in copier.all(inner.terms)]

            return b.emit(inner.but(count=count, body=b.region([I64], body)))

        if not lag:
            sums, extra = shared(), None
        elif (lag > 0) != inner.descending:
            extra, sums = alone(), shared()
        else:
            sums, extra = shared(), alone()
        rest = iter(sums)
        for copier in in_order:
            copier.copies.update((result, next(rest)) for result in inner.results)
        if extra is not None:
            longer.copies.update(zip(inner.results, [*map(added, sums, extra)]))
