"""How far apart two iterations can be and still add to the same element, as in a stencil."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..ir import ops
from ..ir.core import Value
from .aliasing import Aliases
from .polynomials import Polynomial
from .ranges import Ranges


class Reach(NamedTuple):
    """With a `period`, it is measured round a circle, and holds if the count is no greater."""

    distance: int
    period: Polynomial | None


def reach_in(loop: ops.For, array: Value, aliases: Aliases, ranges: Ranges) -> Reach | None:
    """For an array that the loop only adds to. None if the distance has no constant bound."""
    if aliases.may_repeat(array):
        return None
    adds = [op for op in loop.body.find(ops.Accumulate) if op.array is array]
    by_axis = (_along(loop, indices, ranges) for indices in zip(*(op.indices for op in adds)))
    return min(filter(None, by_axis), key=lambda reach: reach.distance, default=None)


def _along(loop: ops.For, indices: Sequence[Value], ranges: Ranges) -> Reach | None:
    slopes, periods, ends = set(), list[Polynomial](), list[Polynomial]()
    for index in indices:
        inner, lengths = _unwrapped(index, loop, ranges)
        slope, rest = ranges.polynomials[inner].split(loop.index)
        bounds = [ranges.bound_outside(loop, rest, upper) for upper in (False, True)]
        if None in bounds or any(map(loop.encloses, lengths)):
            return None
        slopes.add(slope.number)
        periods += (ranges.polynomials[length] for length in lengths)
        ends += filter(None, bounds)
    offsets = [offset for end in ends if (offset := (end - ends[0]).number) is not None]
    if slopes not in ({1}, {-1}) or len(offsets) < len(ends):
        return None
    if any(period != periods[0] for period in periods):
        return None
    return Reach(max(offsets) - min(offsets), periods[0] if periods else None)


def _unwrapped(index: Value, loop: ops.For, ranges: Ranges) -> tuple[Value, list[Value]]:
    """A value that differs from `index` by multiples of some lengths, and those lengths."""
    op = index.owner
    if isinstance(op, ops.CheckIndex):
        return _unwrapped(op.index, loop, ranges)
    if not (isinstance(op, ops.Apply) and op.name in ("wrap", "mod")):
        return index, []
    spare = ranges.polynomials[op.args[1]] - ranges.polynomials[loop.count]
    if op.name == "mod" and not ranges.nonnegative(spare, loop.body):
        return index, []  # It may go round a short table many times.
    inner, lengths = _unwrapped(op.args[0], loop, ranges)
    return inner, [*lengths, op.args[1]]
