"""Removes barriers that have nothing to keep in order."""

from __future__ import annotations

from ...ir import ops
from ...ir.core import Function


def remove_idle_barriers(function: Function) -> Function:
    """Those that follow another with only arithmetic in between."""
    for block in function.body.blocks():
        has_waited, kept = False, []
        for op in block.ops:
            if not (has_waited and type(op) is ops.Barrier):
                kept.append(op)
            has_waited = isinstance(op, ops.Barrier) or (has_waited and op.pure)
        block.ops = kept
    return function
