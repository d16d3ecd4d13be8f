"""Which loops can fill their tiles again in the reverse sweep, and so need no tape for them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile

from ..analysis.overwrites import Overwrites
from ..ir import ops
from ..ir.core import TRUE, Function, Op, Value

Cell = tuple[Value, tuple[Value, ...]]


def fills_of(function: Function, overwrites: Overwrites) -> dict[Op, list[Op]]:
    """For each such loop, the ops at the start of its body that fill the tiles."""
    loops = function.body.find(ops.For) if overwrites.restored else ()
    return {loop: fill for loop in loops if (fill := _fill_of(loop, function, overwrites))}


def _fill_of(loop: ops.For, function: Function, overwrites: Overwrites) -> list[Op]:
    stores = [op for op in loop.body.find(ops.Write) if op.array in overwrites.restored]
    if not stores:
        return []
    last = next(op for op in (stores[-1], *stores[-1].ancestors()) if op.parent is loop.body)
    fill = loop.body.ops[: loop.body.ops.index(last) + 1]
    tiles, cells = {op.array for op in stores}, {(op.array, op.indices) for op in stores}

    def can_run_again(op: Op) -> bool:
        if isinstance(op, ops.Load):
            return op.array not in tiles and not overwrites.after(op, op.array)
        return (
            op.pure
            or type(op) in (ops.If, ops.Barrier)
            or (isinstance(op, ops.Store) and op in stores)
        )

    users = (op for op in function.body.find(ops.Access) if op.array in tiles)
    until_read = takewhile(lambda op: tiles.isdisjoint(op.uses()), loop.body.ops[len(fill) :])
    legal = (
        all(can_run_again(inner) for op in fill for inner in op.walk())
        and all(loop in op.ancestors() for op in users)
        and any(isinstance(op, ops.Barrier) for op in until_read)
        # Each iteration covers all that the others left.
        and not any(loop.encloses(index) for op in stores for index in op.indices)
        and cells == _always_stored(fill)
    )
    return fill if legal else []


def _always_stored(some_ops: Sequence[Op]) -> set[Cell]:
    found: set[Cell] = set()
    for op in some_ops:
        if isinstance(op, ops.Store) and op.mask is TRUE:
            found.add((op.array, op.indices))
        elif isinstance(op, ops.If):
            found |= _always_stored(op.then.ops) & _always_stored(op.otherwise.ops)
    return found
