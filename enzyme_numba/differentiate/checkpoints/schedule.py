"""Where the snapshots go. The functions emit ops, since lengths are known only at run time."""

from __future__ import annotations

from typing import NamedTuple

from ...ir import builder as b
from ...ir.core import ONE, ZERO, Value
from ...ir.types import F64, I64

_SHORTEST_TAPE = 64 << 10  # Bytes. A segment of this size hides the cost of the schedule.


class Division(NamedTuple):
    length: Value  # Steps in a segment.
    segments: Value
    slots: Value  # Snapshots that are kept at once, that of the first step included.


def divide(steps: Value, wanted: Value, room: int, state: Value, tape: Value | None) -> Division:
    """`state` and `tape` are the bytes of a snapshot and of one step's tape, if that is known.

    Unless the user has given a number, snapshots and tape get equal parts of the least memory
    with which no step runs more than twice, or else of `room`.
    """

    def whole(number: Value, most: Value) -> Value:
        return b.apply("max", b.select(number < b.cast(most, F64), b.cast(number, I64), most), 1)

    length: Value = ONE
    if tape is not None:
        balanced = b.apply("sqrt", b.cast(steps, F64) * state * tape)
        part = b.select(balanced > _SHORTEST_TAPE, balanced, _SHORTEST_TAPE)
        part = b.select(part < room / 2, part, room / 2)
        length = b.select(wanted > 0, ONE, whole(part / (tape + 1), steps))
    segments = (steps + length - 1) // length
    # One more snapshot holds the state that the reverse sweep finds.
    affordable = whole(room / 2 / state - 1, segments)
    slots = b.select(wanted > 0, b.apply("min", wanted, b.apply("max", segments, 1)), affordable)
    return Division(length, segments, slots)


def stride(segments: Value, slots: Value) -> Value:
    """How far to go before the next snapshot, so that the fewest steps run again in all.

    With `s` slots and `r` runs of each, `C(s + r, s)` segments can be reversed (Griewank, 1992).
    """

    def one_more_run(runs: Value, reach: Value, _: Value, __: Value) -> list[Value]:
        further = reach * (slots + runs + 1) // (runs + 1)
        return [further, reach, reach * slots // (slots + runs), further < segments]

    _, before, after, _ = b.while_loop(one_more_run, [ONE, ZERO, ZERO])
    return b.apply("min", before, segments - after)
