"""Sums across the lanes of a warp, by shuffles."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeVar

from ...ir import builder as b
from ...ir import ops
from ...ir.core import Value, constant, zero
from ..loops import added

Item = TypeVar("Item")


def batches(items: Sequence[Item], size: int) -> Iterator[Sequence[Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def sum_across(values: Sequence[Value], lane: Value, width: int) -> tuple[Value, list[Value]]:
    """Sum each of at most `width` values over groups of `width` lanes.

    Returns what this lane ends up with, and for each value whether that is its sum. While several
    are left, a lane hands half of them over, so that n values take about n shuffles, not 5n.
    """
    count = 1 << (len(values) - 1).bit_length()
    held = [*values, *[zero(values[0].type)] * (count - len(values))]
    distance = width // 2
    while distance:
        kept = given = held
        if half := len(held) // 2:
            upper, pairs = (lane & distance).differs(0), list(zip(held[:half], held[half:]))
            kept = [b.select(upper, high, low) for low, high in pairs]
            given = [b.select(upper, low, high) for low, high in pairs]
        taken = (b.one(ops.Shuffle(value, "xor", constant(distance))) for value in given)
        held, distance = list(map(added, kept, taken)), distance // 2
    place = lane & width - 1
    return held[0], [place.equals(k * width // count) for k in range(len(values))]
