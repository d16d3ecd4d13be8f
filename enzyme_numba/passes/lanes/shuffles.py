"""Moves numbers between lanes, in the patterns that every target has an instruction for."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce

from ...ir import builder as b
from ...ir import ops
from ...ir.core import Value, constant
from ...ir.folding import arguments_of
from ..loops import added


def _permuted(first: Value, second: Value, order: Iterable[int], lanes: int) -> Value:
    return b.one(ops.Permute(first, second, tuple(order), lanes))


def in_lane(value: Value, lane: int) -> Value:
    return b.one(ops.Extract(value, constant(lane)))


def shifted(previous: Value, current: Value, by: int, lanes: int) -> Value:
    """`current`, moved up `by` lanes, with the last lanes of `previous` coming in below."""
    previous = joined([previous] * (lanes // previous.lanes))
    return _permuted(previous, current, range(lanes - by, 2 * lanes - by), lanes)


def part(value: Value, start: int, count: int) -> Value:
    if value.lanes in (1, count):
        return value
    if count == 1:
        return in_lane(value, start)
    return _permuted(value, value, range(start, start + count), value.lanes)


def joined(parts: Sequence[Value]) -> Value:
    if len(parts) == 1:
        return parts[0]
    low, high = joined(parts[: len(parts) // 2]), joined(parts[len(parts) // 2 :])
    return _permuted(low, high, range(2 * low.lanes), low.lanes)


def interleaved(first: Value, second: Value, lanes: int) -> list[Value]:
    """The even lanes of both in turn, and the odd ones. Done twice, it gives them back."""
    starts = range(0, lanes, 2)
    orders = ([k + odd + side for k in starts for side in (0, lanes)] for odd in (0, 1))
    return [_permuted(first, second, order, lanes) for order in orders]


def terms_of(value: Value, lanes: int, narrow: int) -> list[Value]:
    """Values of `narrow` lanes with the same total. Products stay products, so they can fuse."""
    if negated := arguments_of(value, "neg"):
        return [-term for term in terms_of(negated[0], lanes, narrow)]
    factors = arguments_of(value, "mul") or (value,)
    starts = range(0, lanes, narrow)
    return [reduce(Value.__mul__, (part(x, k, narrow) for x in factors)) for k in starts]


def folded(value: Value, lanes: int, narrow: int) -> Value:
    return reduce(added, terms_of(value, lanes, narrow))
