"""The two sweeps of a checkpointed loop.

The forward one leaves a stack of snapshots. For each segment, last first, the reverse one restores
the top snapshot and runs up to that segment, taking more snapshots on the way.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...ir import builder as b
from ...ir import ops
from ...ir.core import ONE, ZERO, Op, Value, constant, zero
from ...ir.rewrite import Rewriter
from ...ir.types import F64, I64
from ...passes.loops import added
from .schedule import divide, stride
from .segment import Segment, first_index
from .snapshots import Snapshots, snapshot_bytes
from .state import state_of

if TYPE_CHECKING:
    from ..reverse import ReverseSweep


def reverse_from_snapshots(loop: Op, sweep: ReverseSweep) -> None:
    assert isinstance(loop, ops.For)
    sweep.overwrites.settle()
    state = state_of(loop, sweep.overwrites)
    whole = _copy_of(loop)
    loop.replace_with(whole)
    segment = Segment(loop, state, sweep)
    again = _copy_of(whole)
    state.remove_effects(again.body)
    block, place = whole.parent, whole.parent.ops.index(whole)
    block.ops.remove(whole)
    with b.inserting(block, place):
        schedule = _Schedule(whole, segment, sweep.checkpoint_budget)
        schedule.forward()
    adjoints = schedule.reverse(again)
    sweep.add_adjoints([*(whole.inits[k] for k in segment.floats), *segment.captured], adjoints)


def _copy_of(loop: ops.For) -> ops.For:
    (copy,) = b.region((), lambda: Rewriter().visit(loop), nested=False).ops
    assert isinstance(copy, ops.For)
    return copy


class _Schedule:
    """`positions[k]` is the segment that starts at snapshot `k`. The slot after the last holds the
    state that the reverse sweep finds, and the height of the stack.
    """

    def __init__(self, loop: ops.For, segment: Segment, room: int) -> None:
        self.loop, self.segment, self.steps = loop, segment, b.apply("max", loop.count, 0)
        state, tape = snapshot_bytes(loop, segment.state), segment.step_bytes(loop)
        (wanted,) = loop.snapshots
        self.length, self.segments, self.slots = divide(self.steps, wanted, room, state, tape)
        rows = self.slots + 1
        saved = state * b.cast(rows, F64)
        taped = constant(0, F64) if tape is None else tape * b.cast(self.length, F64)
        self.positions = b.one(
            ops.ScheduleAlloc(I64, (rows,), snapshot_bytes=saved, segment_bytes=taped)
        )
        self.snapshots = Snapshots(loop, segment.state, rows)

    def save(self, slot: Value, position: Value, carried: Sequence[Value]) -> None:
        b.store(self.positions, [slot], position)
        self.snapshots.save(slot, carried)

    def span(self, start: Value, stop: Value) -> tuple[Value, Value]:
        """The lowest index of these segments, and their number of steps."""
        count = b.apply("min", stop * self.length, self.steps) - start * self.length
        return first_index(self.loop, start * self.length, count), count

    def advance(
        self, loop: ops.For, carried: Sequence[Value], top: Value, last: Value, stop: Value
    ) -> tuple[Value, ...]:
        """Run from the top snapshot to segment `stop`, with `last` the next one to be reversed.

        Returns the loop's results, then the new top.
        """

        def leg(_: Value, *values: Value) -> list[Value]:
            *results, top, start = values
            way = stride(b.apply("max", last + 1 - start, 2), self.slots - top)
            end = b.select(start < last, start + way, stop)
            first, count = self.span(start, end)
            types = [value.type for value in loop.body.args]
            body = b.region(types, lambda k, *x: Rewriter().inline(loop.body, [first + k, *x]))
            part = loop.but(inits=tuple(results[:kept]), body=body, count=count, snapshots=())
            found = b.emit(part)
            keeps = (end < stop) & (top + 1 < self.slots)
            b.if_else(keeps, lambda: self.save(top + 1, end, found[:kept]))
            sums = map(added, results[kept:], found[kept:])
            return [*found[:kept], *sums, top + b.cast(keeps, I64), end, end < stop]

        kept = len(carried)
        inits = [*carried, *(zero(x.type) for x in loop.terms), top, b.load(self.positions, top)]
        return b.while_loop(leg, inits, [*loop.result_types(), I64, I64])[:-2]

    def forward(self) -> None:
        loop = self.loop
        self.save(ZERO, ZERO, loop.inits)
        *_, top = self.advance(loop, loop.inits, ZERO, self.segments - 1, self.segments)
        legs = top.owner
        assert isinstance(legs, Op)
        legs.results = (*loop.results, *legs.results[len(loop.results) :])
        for result in loop.results:
            result.owner = legs
        b.store(self.positions, [self.slots], top)

    def reverse(self, again: ops.For) -> list[Value]:
        """Returns the adjoints of the first carried values, and of those that the loop captures."""
        segment, kept, results = self.segment, len(again.inits), self.loop.results

        def one_segment(position: Value, top: Value, *later: Value) -> list[Value]:
            *found, top = self.advance(again, self.snapshots.restore(top), top, position, position)
            earlier = segment.emit(*self.span(position, position + ONE), *found[:kept], *later)
            return [top - b.cast(b.load(self.positions, top).equals(position), I64), *earlier]

        top = b.load(self.positions, self.slots)
        # Only the first snapshot outlasts a sweep, so a pullback's next call starts from that.
        self.save(self.slots, ZERO, results[:kept])
        seeds = [
            *(segment.seeds[k] for k in segment.floats),
            *(results[k] for k in segment.shadows),
        ]
        _, *found = b.for_loop(
            self.segments, one_segment, [top, *seeds], True, [I64, *segment.types]
        )
        self.snapshots.restore(self.slots)
        return [*found[: len(segment.floats)], *found[len(seeds) :]]
