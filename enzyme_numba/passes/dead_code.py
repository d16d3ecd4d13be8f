"""Removes whatever affects neither the results nor the outside world."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import TypeVar

from ..analysis.escapes import base_of, escaping_arrays
from ..analysis.flows import flows, reachable
from ..ir import ops
from ..ir.core import Block, Function, Op, Value

Item = TypeVar("Item")
Node = Value | Op | tuple[Value]  # The last is the contents of an array.


def remove_dead_code(function: Function) -> Function:
    """Writes to a new array that is never read are dead too. Loops are assumed to end."""
    escaping = escaping_arrays(function)
    needs: dict[Node, list[Node]] = defaultdict(list)
    observed: list[Node] = [*function.body.yields]
    for op in function.body.walk():
        for user, used in _dependences(op):
            needs[user].append(used)
        effects = op.effects()
        for array in map(base_of, effects.writes):
            private = isinstance(array.owner, ops.Alloc) and array not in escaping
            (needs[array,] if private else observed).append(op)
        if effects.raises or effects.external:
            observed.append(op)
    _sweep(function.body, reachable(observed, needs))
    return function


def _dependences(op: Op) -> Iterator[tuple[Node, Node]]:
    yield from ((result, op) for result in op.results)
    yield from ((target, source) for source, target in flows(op))
    if op.parent.owner:
        yield op, op.parent.owner
    if isinstance(op, ops.Loop):
        yield from ((value, op) for value in op.carried)
        yield op, op.count if isinstance(op, ops.For) else op.body.yields[-1]
    else:
        yield from ((op, operand) for operand in op.operands)
    written = op.effects().writes if not isinstance(op, ops.Opaque) else ()
    yield from ((op, (base_of(array),)) for array in op.effects().reads if array not in written)


def _sweep(block: Block, live: set[Node]) -> None:
    block.ops = [op for op in block.ops if op in live]
    for op in (op for op in block.ops if op.regions):
        kept = [result in live for result in op.results]
        if isinstance(op, ops.Loop):
            kept[: len(op.inits)] = carried = [value in live for value in op.carried]
            op.inits, op.body.args = _only(op.inits, carried), _only(op.body.args, [True, *carried])
        if isinstance(op, ops.While):
            kept[-1] = True
        op.results = _only(op.results, kept)
        for region in op.regions:
            region.yields = _only(region.yields, kept)
            _sweep(region, live)


def _only(items: Sequence[Item], kept: Sequence[bool]) -> tuple[Item, ...]:
    return tuple(compress(items, kept))
