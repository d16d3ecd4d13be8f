"""Rough running times, in units of one addition."""

from __future__ import annotations

from collections.abc import Callable

from ..ir import builder as b
from ..ir import ops
from ..ir.core import Block, Op, Value, constant, number_of
from ..ir.folding import arguments_of
from ..ir.primitives import PRIMITIVES
from ..ir.types import F64

CACHE_LINE = 64  # Bytes.
# Guesses at the lengths of loops.
_FEW, _SPARSE_ROW, _USUAL_COUNT = 2, 8, 32


def expected_count(loop: ops.Loop) -> int:
    if not isinstance(loop, ops.For):
        return _USUAL_COUNT
    if (known := number_of(loop.count)) is not None:
        return max(known, 0)
    if loop.short:
        return _FEW
    ends = arguments_of(loop.count, "sub")
    ragged = ends and all(isinstance(getattr(x.owner, "value", x).owner, ops.Load) for x in ends)
    return _SPARSE_ROW if ragged else _USUAL_COUNT


def emit_runs(op: Op, nest: Op, value_of: Callable[[Value], Value]) -> Value:
    """About how often `op` runs in one pass through `nest`, from what is known before that."""
    runs = constant(1, F64)
    for loop in op.up_to(nest):
        if isinstance(loop, ops.For) and not nest.encloses(loop.count):
            runs *= b.cast(value_of(loop.count), F64)
        elif isinstance(loop, ops.Loop):
            runs *= min(expected_count(loop), _SPARSE_ROW)
    return runs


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
