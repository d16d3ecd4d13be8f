"""Asks early for memory that is read in an order which hardware does not foresee.

A reverse sweep takes rows last to first, but each from its start. A product goes down columns.
And hardware stops at the end of each page, even in one long pass.
"""

from __future__ import annotations

from collections.abc import Iterator

from ..analysis.costs import CACHE_LINE
from ..analysis.escapes import base_of
from ..analysis.footprints import item_bytes
from ..ir import builder as b
from ..ir import ops
from ..ir.core import ONE, ZERO, Function, Value, constant

_NEAREST, _FURTHEST = 2 << 10, 32 << 10  # Bytes. Within a longer row, hardware catches on.
_ROWS_AHEAD = 4


def prefetch_rows(function: Function) -> Function:
    for sweep in function.body.find(ops.For):
        is_inner = any(isinstance(op, ops.Loop) for op in sweep.ancestors())
        if sweep.descending and not is_inner:
            for op in _first_reads(sweep):
                with b.inserting(op.parent, op.parent.ops.index(op)):
                    op.prefetch = (_distance(op.array),)
        elif not (is_inner or sweep.body.find(ops.Loop)):
            for op in _first_reads(sweep):
                op.prefetch = (constant(_NEAREST),)
    for op in function.body.find(ops.Load):
        if _walks_down_columns(op):
            with b.inserting(op.parent, op.parent.ops.index(op)):
                op.prefetch = (_pitch(op.array) * _ROWS_AHEAD,)
    return function


def _walks_down_columns(op: ops.Load) -> bool:
    loop = op.parent.owner
    if (
        not isinstance(loop, ops.For)
        or op.lanes * item_bytes(op.array.element_type) < 2 * CACHE_LINE
    ):
        return False
    # Lanes' own arrays have short rows, which follow each other.
    if len(op.indices) < 2 or op.indices[-1] is ZERO or loop.body.find(ops.Loop):
        return False
    moving = _moving_with(loop)
    return op.indices[-2] in moving and op.indices[-1] not in moving


def _first_reads(sweep: ops.For) -> Iterator[ops.Load]:
    """One for each row that an iteration goes along, and that the next will not."""
    moving, seen = _moving_with(sweep), set()
    for op in sweep.body.find(ops.Load):
        is_row = op.lanes > 2 and op.steps[-1] is ONE and not sweep.encloses(base_of(op.array))
        if not is_row or moving.isdisjoint((op.array, *op.indices)):
            continue
        inner = [x for x in op.up_to(sweep)[:-1] if isinstance(x, ops.For) and not x.descending]
        # Rows that follow each other are one long row.
        follows = any(not _moving_with(x).isdisjoint(op.indices[-2:-1]) for x in inner)
        if not follows and (row := (op.parent, op.array, op.indices[:-1])) not in seen:
            seen.add(row)
            yield op


def _moving_with(loop: ops.For) -> set[Value]:
    """The indices and views that follow the loop's own index."""
    found = {loop.index}
    for op in loop.body.walk():
        follows = op.pure or isinstance(op, ops.CheckIndex)
        if follows and not isinstance(op, ops.Dim) and not found.isdisjoint(op.operands):
            found.update(op.results)
    return found


def _pitch(array: Value) -> Value:
    return b.shape_of(array)[-1] * item_bytes(array.element_type)


def _distance(array: Value) -> Value:
    if array.array_type.ndim == 1:
        return constant(-_NEAREST)
    return b.select(_pitch(array) > _FURTHEST, 0, -b.apply("max", _pitch(array), _NEAREST))
