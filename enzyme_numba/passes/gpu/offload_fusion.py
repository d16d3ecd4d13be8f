"""Joins neighbouring loop nests of one shape, so that they take one launch."""

from __future__ import annotations

from itertools import product

from ...analysis.dependences import Conditions, meet_only_within_iterations
from ...analysis.polynomials import Polynomials
from ...ir import ops
from ...ir.core import NO_EFFECTS, Block, Function, Op
from .offload_nests import Nest, Nests


def fuse_nests(function: Function) -> Function:
    """Legal if each point of the second needs only the same point of the first."""
    while pair := _fusible_in(function.body, Nests(function)):
        for first, second in zip(pair[0].loops, pair[1].loops):
            _join(first, second)
    return function


def _fusible_in(block: Block, nests: Nests) -> tuple[Nest, Nest] | None:
    first = None
    for op in block.ops:
        if nest := nests[op]:
            if first and _can_fuse(first, nest, nests):
                return first, nest
            first = nest
            continue
        for region in () if isinstance(op, ops.Launch) else op.regions:
            if pair := _fusible_in(region, nests):
                return pair
        if first and not _can_overtake(op, first.loops[0], nests):
            first = None
    return None


def _can_overtake(op: Op, loop: ops.For, nests: Nests) -> bool:
    if not set(loop.results).isdisjoint(op.operands):
        return False
    if isinstance(op, ops.Load):
        return not nests.aliases.writes_to(loop, op.array)
    return op.pure or isinstance(op, ops.Alloc) or ops.is_check(op)


def _can_fuse(first: Nest, second: Nest, nests: Nests) -> bool:
    one, other, aliases = first.loops[0], second.loops[0], nests.aliases
    polynomials = Polynomials()
    polynomials.update({y.index: polynomials[x.index] for x, y in zip(first.loops, second.loops)})
    shapes = ([polynomials[loop.count] for loop in nest.loops] for nest in (first, second))
    if next(shapes) != next(shapes) or not set(one.results).isdisjoint(other.uses()):
        return False
    if any(needed != Conditions() for needed in first.conditions + second.conditions):
        return False

    def may_conflict(x: Op, y: Op) -> bool:
        written = aliases.written_by(x), aliases.written_by(y)
        touched = aliases.read_by(y) | written[1], aliases.read_by(x) | written[0]
        both_add = isinstance(x, ops.Accumulate) and isinstance(y, ops.Accumulate)
        return any(map(set.intersection, written, touched)) and not both_add

    def stay_in_one_point(x: Op, y: Op) -> bool:
        if not (isinstance(x, ops.Access) and isinstance(y, ops.Access) and x.array is y.array):
            return False
        indices, needed = (polynomials.indices(x), polynomials.indices(y)), Conditions()
        apart = all(meet_only_within_iterations(loop, *indices, needed) for loop in first.loops)
        return apart and not needed.distances and not aliases.may_repeat(x.array)

    accesses = ([op for op in loop.walk() if op.effects() != NO_EFFECTS] for loop in (one, other))
    return all(stay_in_one_point(*pair) for pair in product(*accesses) if may_conflict(*pair))


def _join(first: ops.For, second: ops.For) -> None:
    """The second takes over the work of the first, which so moves past the ops between them."""
    first.parent.ops.remove(first)
    first.body.substitute(lambda value: second.index if value is first.index else value)
    for op in first.body.ops:
        op.parent = second.body
    for result in first.results:
        result.owner = second
    second.body.ops[:0] = first.body.ops
    second.body.yields += first.body.yields
    second.results += first.results
    second.parallel |= first.parallel
