"""Stores a function's own table diagonal by diagonal, for loops that have been skewed.

`table[i, j]` becomes `table[(i + j) % columns, i]`, which takes the same room.
"""

from __future__ import annotations

from collections.abc import Container, Sequence

from ..analysis.escapes import escaping_arrays
from ..analysis.fills import users_of_arrays
from ..analysis.polynomials import Polynomials
from ..ir import builder as b
from ..ir import ops
from ..ir.core import Function, Op, Value


def tables_of(function: Function, nests: Sequence[tuple[ops.For, ops.For]]) -> set[Value]:
    """The arrays of which no other nest goes over the elements in an order of its own."""
    users, escaping = users_of_arrays(function), escaping_arrays(function)
    polynomials = Polynomials()

    def follows_a_nest(op: ops.Access) -> bool:
        nest = next((x for x in nests if x[1] in op.ancestors()), ())
        pairs = zip(polynomials.indices(op)[-2:], nest)
        return sum((index - polynomials[x.index]).number is not None for index, x in pairs) == 2

    def only_fills(flat: ops.Reshape, table: ops.Alloc) -> bool:
        size = polynomials[table.shape[0]] * polynomials[table.shape[1]]
        return len(table.shape) == 2 and all(
            isinstance(op, ops.Store)
            and isinstance(loop := op.parent.owner, ops.For)
            and (op.indices, polynomials[loop.count]) == ((loop.index,), size)
            and not any(map(loop.encloses, (op.value, op.mask)))
            for op in users[flat.result]
        )

    def allows(op: Op, table: ops.Alloc) -> bool:
        if not isinstance(op, ops.Access):
            return isinstance(op, ops.Reshape) and only_fills(op, table)
        loops = [x for x in op.ancestors() if isinstance(x, ops.Loop)]
        return follows_a_nest(op) or sum(not x.encloses(op.array) for x in loops) < 2

    used = {op.array for op in function.body.find(ops.Access) if follows_a_nest(op)}
    return {
        array
        for array in used - escaping
        if isinstance(table := array.owner, ops.Alloc)
        and all(allows(op, table) for op in users[array])
    }


def lay_out_by_diagonals(function: Function, tables: Container[Value]) -> None:
    polynomials = Polynomials()
    for op in function.body.find(ops.Access):
        if op.array in tables:
            *leading, row, column = op.indices
            with b.inserting(op.parent, op.parent.ops.index(op)):
                diagonal = (polynomials[row] + polynomials[column]).emit()
                op.indices = (*leading, diagonal % b.shape_of(op.array)[-1], row)
    for table in function.body.find(ops.Alloc):
        if table.result in tables:
            table.shape = (*table.shape[:-2], table.shape[-1], table.shape[-2])
