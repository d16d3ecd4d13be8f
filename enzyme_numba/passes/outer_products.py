"""Collects the rank-one updates that a loop makes to a matrix, and adds them as one product."""

from __future__ import annotations

from typing import NamedTuple

from ..analysis.aliasing import Aliases
from ..analysis.windows import only_accumulates
from ..ir import builder as b
from ..ir import ops
from ..ir.core import TRUE, Function, Op, Value
from ..ir.folding import arguments_of
from ..ir.rewrite import Rewriter
from ..ir.types import is_float

_BATCH = 64


class _Update(NamedTuple):
    """In each of `steps`: `matrix[row, column] += left * right`, for all `rows` and `columns`."""

    steps: ops.For
    rows: ops.For
    columns: ops.For
    left: Value
    right: ops.Load


def batch_outer_products(function: Function, candidates: set[Op]) -> Function:
    aliases = Aliases(function)
    found = [(op, _update_in(op, aliases)) for op in function.body.find(ops.Accumulate)]
    for op, update in found:
        if update and update.steps in candidates:
            _batch(op, update)
    return function


def _update_in(op: ops.Accumulate, aliases: Aliases) -> _Update | None:
    loops = [outer for outer in list(op.ancestors())[:3] if isinstance(outer, ops.For)]
    factors = arguments_of(op.value, "mul")
    if len(loops) < 3 or not factors or op.mask is not TRUE or not is_float(op.value.type):
        return None
    columns, rows, steps = loops
    left, right = sorted(factors, key=columns.encloses)
    read = right.owner
    if (
        op.indices != (rows.index, columns.index)
        or columns.encloses(left)
        or not isinstance(read, ops.Load)
    ):
        return None
    same_for_all_rows = all(x is columns.index or not rows.encloses(x) for x in read.operands)
    if not (same_for_all_rows and rows.encloses(right)) or aliases.writes_to(rows, read.array):
        return None
    fixed = not any(map(steps.encloses, (op.array, rows.count, columns.count)))
    return (
        _Update(steps, rows, columns, left, read)
        if fixed and only_accumulates(steps, op.array, aliases)
        else None
    )


def _batch(op: ops.Accumulate, update: _Update) -> None:
    steps, rows, columns, left, right = update
    op.parent.ops.remove(op)
    with b.inserting(steps.parent, steps.parent.ops.index(steps)):
        height = b.select(steps.count > 0, b.apply("max", rows.count, 0), 0)
        width = b.select(height > 0, b.apply("max", columns.count, 0), 0)
        lefts, rights = (b.alloc(left.type, [_BATCH, length]) for length in (height, width))
        total = b.alloc(left.type, [height, width], zeroed=True)
    with b.inserting(steps.body, steps.body.ops.index(rows)):
        done = steps.count - 1 - steps.index if steps.descending else steps.index
        slot = done & _BATCH - 1

        def keep_right(column: Value) -> None:
            copier = Rewriter()
            copier.copies[columns.index] = column
            b.store(rights, [slot, column], *copier.visit(right))

        b.for_loop(width, keep_right)
    with b.inserting(rows.body, rows.body.ops.index(columns)):
        b.store(lefts, [slot, rows.index], left)
    with b.inserting(steps.body, steps.body.ops.index(rows) + 1):

        def multiply() -> None:
            factors = b.reshape(lefts, [slot + 1, height]), b.reshape(rights, [slot + 1, width])
            b.emit(ops.MatMul(total, *factors, transpose_a=True))

        b.if_else(slot.equals(_BATCH - 1) | (done + 1).equals(steps.count), multiply)
    with b.inserting(steps.parent, steps.parent.ops.index(steps) + 1):
        b.loop_nest(
            [height, width], lambda *at: b.emit(ops.Accumulate(op.array, at, b.load(total, *at)))
        )
