"""Rough running times, in units of one addition."""

from __future__ import annotations

from ..ir import ops
from ..ir.core import Block, Op, number_of
from ..ir.primitives import PRIMITIVES

USUAL_COUNT = 32  # For a loop whose length is not known.


def expected_count(loop: ops.Loop) -> int:
    if not isinstance(loop, ops.For):
        return USUAL_COUNT
    known = number_of(loop.count)
    return max(known, 0) if known is not None else 2 if loop.short else USUAL_COUNT


def own_cost(op: Op) -> int:
    """That of an op without the ops inside it."""
    if isinstance(op, ops.Apply):
        return PRIMITIVES[op.name].cost
    if isinstance(op, ops.Alias | ops.Dim | ops.Global):
        return 0
    return 3 if isinstance(op, ops.ADDS) else 1


def size(block: Block) -> int:
    """The cost of running each op in a block once, which also measures its code."""
    return sum(map(own_cost, block.walk()))
