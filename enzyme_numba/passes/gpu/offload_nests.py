"""Nests of independent loops, and the launch that gives each of their points a thread."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ...analysis.aliasing import Aliases
from ...analysis.dependences import Conditions
from ...analysis.polynomials import Polynomials
from ...analysis.sharing import sharing_in
from ...ir import builder as b
from ...ir import ops
from ...ir.core import ONE, Function, Op, Value, zero
from ...ir.rewrite import Recomputer, Rewriter
from ...ir.types import I64

_THREADS = 256
_TILE = (32, 8)
_STENCIL_POINTS = 3


@dataclass
class Nest:
    """Each loop is the only real work of the one before. `conditions` has an entry for each."""

    loops: list[ops.For]
    conditions: list[Conditions]
    is_stencil: bool
    fastest_first: list[ops.For]
    broadcasts: list[Value]  # Steps that make threads add to one element if they are not 1.

    def is_independent(self, values: Rewriter) -> Value:
        """Emit the test."""
        outside = seen_from_outside(self.loops[0], values)
        pairs = zip(self.loops, self.conditions)
        return b.all_of(conditions.emit(outside, outside[loop.count]) for loop, conditions in pairs)


def seen_from_outside(op: Op, values: Rewriter) -> Recomputer:
    """For values in `op` that are the same throughout it."""
    outside = Recomputer(lambda value: not op.encloses(value))
    outside.copies = {value: values[value] for value in op.uses() if not op.encloses(value)}
    return outside


class Nests(dict[Op, Nest | None]):
    """`nests[op]` is the deepest nest that starts at `op`, if that is an independent loop."""

    def __init__(self, function: Function) -> None:
        self.aliases, self.polynomials = Aliases(function), Polynomials()

    def __missing__(self, op: Op) -> Nest | None:
        self[op] = self._nest(op) if isinstance(op, ops.For) else None
        return self[op]

    def _nest(self, loop: ops.For) -> Nest | None:
        if loop.body.find(ops.Launch):
            return None
        if not (sharing := sharing_in(loop, self.aliases, self.polynomials, atomic=True)):
            return None
        loops, conditions = [loop], [sharing.conditions]
        if inner := self._inner_nest(loop):
            for inner_loop, needed in zip(inner.loops, inner.conditions):
                if not _is_known_outside(loop, inner_loop, needed):
                    break
                loops, conditions = [*loops, inner_loop], [*conditions, needed]
        adds = [op for op in loop.body.find(ops.Accumulate) if not loop.encloses(op.array)]
        steps = (Conditions.for_accesses(x, adds, self.polynomials).unstretched for x in loops)
        broadcasts = {step: None for found in steps for step in found if not loop.encloses(step)}
        is_stencil = len(loops) > 1 and self._scatters(loops[-1])
        return Nest(loops, conditions, is_stencil, self._fastest_first(loops), list(broadcasts))

    def _inner_nest(self, loop: ops.For) -> Nest | None:
        """One whose threads can each repeat the rest of the loop's body."""

        def can_repeat(op: Op) -> bool:
            if isinstance(op, ops.Load):
                return not self.aliases.writes_to(loop, op.array)
            return op.pure or isinstance(op, ops.CheckIndex | ops.Raise)

        match [op for op in loop.body.ops if not can_repeat(op)]:
            case [ops.For() as inner] if set(loop.terms) <= set(inner.results):
                used = {x for op in loop.body.ops for x in op.operands}
                return self[inner] if used.isdisjoint(inner.results) else None
        return None

    def _scatters(self, loop: ops.For) -> bool:
        offsets = defaultdict(set)
        for op in loop.body.find(ops.Accumulate):
            offsets[op.array].add(tuple(x.terms.get((), 0) for x in self.polynomials.indices(op)))
        return any(len(found) >= _STENCIL_POINTS for found in offsets.values())

    def _fastest_first(self, loops: Sequence[ops.For]) -> list[ops.For]:
        """Neighbouring threads should move along the last axis of most arrays."""
        votes: Counter[Value] = Counter()
        for op in loops[-1].body.find(ops.Access):
            for index in self.polynomials.indices(op)[-1:]:
                votes.update(x for x in index.atoms if index.split(x)[0].number in (1, -1))
        return sorted(loops, key=lambda loop: votes[loop.index])[::-1]


def _is_known_outside(outer: ops.For, loop: ops.For, conditions: Conditions) -> bool:
    needed = [loop.count, *conditions.unstretched, *sum(conditions.disjoint, ())]
    needed += (atom for distance in conditions.distances for atom in distance.atoms)
    return all(map(Recomputer(lambda value: not outer.encloses(value)).can_make, needed))


def launch_nest(nest: Nest, values: Rewriter, sums: Sequence[Value]) -> None:
    """Emit launches that add the terms of the nest to the arrays of rank 0 in `sums`."""
    outside = seen_from_outside(nest.loops[0], values)
    extents = {loop: outside[loop.count] for loop in nest.loops}
    for depth, loop in enumerate(nest.loops):
        # The checks before an inner loop are due even if it is empty.
        if any(op.effects().raises for outer in nest.loops[:depth] for op in outer.body.ops):
            extents[loop] = b.apply("max", extents[loop], 1)

    def launch(known: dict[Value, Value]) -> None:
        _launch(nest, [extents[loop] for loop in nest.fastest_first], values.copies | known, sums)

    def either() -> None:
        unstretched = b.all_of(values[step].equals(1) for step in nest.broadcasts)
        b.if_else(
            unstretched, lambda: launch(dict.fromkeys(nest.broadcasts, ONE)), lambda: launch({})
        )

    b.if_else(b.all_of(extent > 0 for extent in extents.values()), either)


def _launch(
    nest: Nest, extents: Sequence[Value], copies: dict[Value, Value], sums: Sequence[Value]
) -> None:
    """The grid has one axis, since its others are short. A stencil's threads form tiles."""
    tile = _TILE if nest.is_stencil else (_THREADS,)
    if nest.is_stencil:
        extents = [*map(blocks_for, extents, tile), *extents[len(tile) :]]
    blocks = b.product(extents) if nest.is_stencil else blocks_for(b.product(extents), _THREADS)

    def thread(*index: Value) -> None:
        if nest.is_stencil:
            point = unravelled(index[3], extents)
            point[: len(tile)] = (k * size + own for k, size, own in zip(point, tile, index))
        else:
            point = unravelled(index[3] * _THREADS + index[0], extents)
        copier = _OnePoint(dict(zip(nest.fastest_first, point)), copies)
        for total, term in zip(sums, copier.visit(nest.loops[0])):
            b.emit(ops.Accumulate(total, (), term))

    b.emit(ops.Launch((blocks, ONE, ONE), (*tile, 1, 1)[:3], b.region([I64] * 6, thread)))


def blocks_for(count: Value, size: int) -> Value:
    return (count + (size - 1)) // size


def unravelled(number: Value, extents: Sequence[Value]) -> list[Value]:
    """The point with this number, fastest axis first. The last coordinate is not bounded."""
    point = []
    for extent in extents[:-1]:
        point.append(number % extent)
        number = number // extent
    return [*point, number]


class _OnePoint(Rewriter):
    """Copies one iteration of each of some loops."""

    def __init__(self, point: dict[Op, Value], copies: dict[Value, Value]) -> None:
        super().__init__(copies)
        self.point = point

    def visit(self, op: Op) -> Sequence[Value]:
        if isinstance(op, ops.For) and op in self.point:
            return b.if_else(
                self.point[op] < self[op.count],
                lambda: self.inline(op.body, [self.point[op]]),
                lambda: [zero(term.type) for term in op.terms],
            )
        return super().visit(op)
