"""Where control flow hands values on unchanged."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import TypeVar

from ..ir import ops
from ..ir.core import Op, Value

Node = TypeVar("Node", bound=Hashable)


def flows(op: Op) -> Iterator[tuple[Value, Value]]:
    """Pairs of a source and a target that may take its value, or for a term, be its sum."""
    if isinstance(op, ops.Select):
        yield from ((op.if_true, op.result), (op.if_false, op.result))
    elif isinstance(op, ops.If | ops.Generic | ops.Launch | ops.Outlined):
        for region in op.regions:
            yield from zip(region.yields, op.results)
    elif isinstance(op, ops.Loop):
        yield from zip(op.inits, op.carried)
        yield from zip(op.updates, op.carried)
        yield from zip(op.carried, op.results)
        if isinstance(op, ops.For):
            yield from zip(op.terms, op.sums)


def reachable(starts: Iterable[Node], edges: Mapping[Node, Iterable[Node]]) -> set[Node]:
    found = set(starts)
    unexplored = list(found)
    while unexplored:
        fresh = [node for node in edges.get(unexplored.pop(), ()) if node not in found]
        found.update(fresh)
        unexplored += fresh
    return found
