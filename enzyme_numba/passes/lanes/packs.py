"""Gathers what lanes keep reading from places far apart into an array where they are adjacent."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...analysis.costs import CACHE_LINE
from ...analysis.footprints import item_bytes
from ...analysis.polynomials import Polynomial
from ...analysis.windows import Window
from ...ir import builder as b
from ...ir import ops
from ...ir.core import ONE, TRUE, ZERO, Value, constant
from .pairs import can_pair, load_pairs


class Pack(NamedTuple):
    array: Value
    starts: dict[int, Value]  # By the axes of the original that it has.
    lanes: int

    def access(self, kind: type[ops.Access], point: Sequence[Value], **more: Value) -> ops.Access:
        steps = (*[ZERO] * len(point), ONE)
        return kind(self.array, (*point, ZERO), steps=steps, lanes=self.lanes, **more)

    def load(self, indices: Sequence[Value], mask: Value) -> Value:
        point = [indices[axis] - start for axis, start in self.starts.items()]
        return b.one(self.access(ops.Load, point, mask=mask))


def pack(
    window: Window,
    array: Value,
    steps: Sequence[Value],
    lanes: int,
    in_first_lane: Callable[[Polynomial], Value],
) -> Pack:
    """On each axis, the window is either one place in each lane, or the same in all."""
    lengths, ends = b.shape_of(array), list(enumerate(zip(window.low, window.high)))
    fixed = {k: in_first_lane(low) for k, (low, high) in ends if low == high}
    starts = {k: b.apply("max", in_first_lane(low), 0) for k, (low, _) in ends if k not in fixed}
    stops = {k: b.apply("min", in_first_lane(window.high[k] + 1), lengths[k]) for k in starts}
    shape = [b.apply("max", stops[k] - starts[k], 0) for k in starts]
    made = Pack(b.alloc(array.element_type, [*shape, constant(lanes)]), starts, lanes)

    def source(point: Sequence[Value], lane: int = 0) -> tuple[Value, ...]:
        where = {k: x + steps[k] * lane for k, x in fixed.items()}
        where |= {k: start + at for (k, start), at in zip(starts.items(), point)}
        return tuple(where[k] for k in sorted(where))

    def copy_one(point: Sequence[Value], mask: Value = TRUE) -> None:
        found = b.one(ops.Load(array, source(point), steps=tuple(steps), lanes=lanes, mask=mask))
        b.emit(made.access(ops.Store, point, value=found))

    def copy_two(*point: Value) -> None:
        """An odd row ends with a pair that overlaps the one before."""
        *outer, first = *point[:-1], b.apply("min", point[-1] * 2, shape[-1] - 2)
        places = [source([*outer, first], lane) for lane in range(lanes)]
        for k, found in enumerate(load_pairs(array, places, share_of_next_rows(first))):
            b.emit(made.access(ops.Store, [*outer, first + k], value=found))

    def share_of_next_rows(column: Value) -> tuple[Value, ...]:
        """Bytes ahead. Unasked, they would come only when the next lanes need them all."""
        if len(lengths) != 2 or steps[0] is not ONE:
            return ()
        size = item_bytes(array.element_type)
        start = (lengths[1] * lanes + column * (lanes - 1)) * size
        return tuple(start + k for k in range(0, 2 * lanes * size, CACHE_LINE))

    def is_inside(lane: Value | int) -> Value:
        places = [(x + steps[k] * lane, lengths[k]) for k, x in fixed.items()]
        return b.all_of((x >= 0) & (x < n) for x, n in places)

    def carefully() -> None:
        mask = is_inside(b.one(ops.LaneNumbers(lanes)))
        b.loop_nest(shape, lambda *point: copy_one(point, mask))

    usual = is_inside(0) & is_inside(lanes - 1)
    if can_pair(array) and len(lengths) - 1 in starts:
        halved = [*shape[:-1], (shape[-1] + 1) >> 1]
        b.if_else(~usual | (shape[-1] < 2), carefully, lambda: b.loop_nest(halved, copy_two), True)
    else:
        b.if_else(~usual, carefully, lambda: b.loop_nest(shape, lambda *at: copy_one(at)), True)
    return made
