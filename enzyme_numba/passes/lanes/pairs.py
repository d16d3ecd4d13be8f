"""Where lanes are far apart in memory, each lane moves two neighbouring elements at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ...analysis.aliasing import Aliases
from ...analysis.polynomials import Polynomial, Polynomials
from ...ir import builder as b
from ...ir import ops
from ...ir.core import ONE, TRUE, ZERO, Op, Value
from ...ir.folding import arguments_of
from ...ir.types import is_float
from .shuffles import interleaved, joined, part

Places = Sequence[tuple[Value, ...]]  # For each lane, the indices of the lower element.


class Pair(NamedTuple):
    low: ops.Access
    high: ops.Access
    wraps: bool  # They are not neighbours after all if the index of `low` is -1.


def load_pairs(array: Value, places: Places, prefetch: tuple[Value, ...] = ()) -> list[Value]:
    """`prefetch` counts from the first place."""
    first, *others = (ops.Load(array, at, steps=_along_row(at), lanes=2) for at in places)
    pairs = [b.one(load) for load in (first.but(prefetch=prefetch), *others)]
    return interleaved(joined(pairs[::2]), joined(pairs[1::2]), len(places))


def add_pairs(array: Value, places: Places, low: Value, high: Value) -> None:
    """Lanes may collide, so they take turns."""
    halves = interleaved(low, high, len(places))
    for lane, at in enumerate(places):
        amounts = part(halves[lane % 2], lane - lane % 2, 2)
        b.emit(ops.Accumulate(array, at, amounts, steps=_along_row(at), lanes=2))


def _along_row(at: Sequence[Value]) -> tuple[Value, ...]:
    return (*[ZERO] * len(at[1:]), ONE)


def can_pair(array: Value) -> bool:
    return array.array_type.contiguous and is_float(array.element_type)


def pairs_among(
    scattered: Sequence[ops.Access], polynomials: Polynomials, aliases: Aliases
) -> list[Pair]:
    """Those that `bring_together` can put side by side."""

    def place(op: ops.Access) -> tuple[tuple[object, ...], int, bool]:
        wrapped = arguments_of(op.indices[-1], "wrap")
        last: Polynomial = polynomials[wrapped[0] if wrapped else op.indices[-1]]
        offset = last.terms.get((), 0)
        row = (frozenset(x.terms.items()) for x in (*polynomials.indices(op)[:-1], last - offset))
        return (type(op), op.parent, op.array, wrapped[1:], *row), offset, bool(wrapped)

    places = {op: place(op) for op in scattered if can_pair(op.array) and op.mask is TRUE}
    waiting: dict[tuple[object, int], ops.Access] = {}
    found = []
    for op, (row, offset, wraps) in sorted(places.items(), key=lambda item: item[1][1]):
        low = waiting.pop((row, offset - 1), None)
        if low and _movers(pair := Pair(low, op, wraps), aliases) is not None:
            found.append(pair)
        else:
            waiting[row, offset] = op
    return found


def bring_together(pair: Pair, aliases: Aliases) -> ops.Access | None:
    """Move the later one, with what it needs, to just before the earlier, which is returned."""
    if (movers := _movers(pair, aliases)) is None:
        return None
    block = pair.low.parent.ops
    earlier = pair.high if pair.low in movers else pair.low
    if isinstance(earlier, ops.Accumulate):  # Its amount is ready sooner than the other's.
        block.remove(earlier)
        block.insert(block.index(movers[-1]) + 1, earlier)
        return earlier
    block[:] = [op for op in block if op not in movers]
    block[block.index(earlier) : block.index(earlier)] = movers
    return earlier


def _movers(pair: Pair, aliases: Aliases) -> list[Op] | None:
    block = pair.low.parent.ops
    start, stop = sorted(map(block.index, pair[:2]))
    later, between = block[stop], block[start + 1 : stop]
    roots = aliases.roots[pair.low.array]
    if isinstance(later, ops.Accumulate):
        others = (op for op in between if not isinstance(op, ops.Accumulate))
        seen = any(roots & (aliases.read_by(op) | aliases.written_by(op)) for op in others)
        return None if seen else [later]
    if any(op.regions or roots & aliases.written_by(op) or _is_explicit(op) for op in between):
        return None
    needed, movers = set(later.operands), [later]
    for op in reversed(between):
        if not needed.isdisjoint(op.results):
            needed.update(op.operands)
            movers.insert(0, op)
    free = all(op.pure or isinstance(op, ops.CheckIndex) for op in movers[:-1])
    return movers if free and needed.isdisjoint(block[start].results) else None


def _is_explicit(op: Op) -> bool:
    return isinstance(op, ops.Raise) and not op.implicit
