"""Runs an elementwise generic over whole arrays as one loop, since last axes are often short."""

from __future__ import annotations

from collections.abc import Sequence

from ..ir import builder as b
from ..ir import ops
from ..ir.core import ONE, ZERO, AffineMap, Function, Op, Value
from ..ir.rewrite import Rewriter
from ..ir.types import I64


def collapse_generics(function: Function) -> Function:
    """The nest stays, for when an array turns out to be broadcast, or only partly covered."""
    return _Collapser().rewrite(function)


def _may_be_whole(access: Op, nest: ops.Generic) -> bool:
    if not isinstance(access, ops.MappedAccess):
        return not access.regions or isinstance(access, ops.If)
    rank, array = len(nest.extents), access.array
    if not array.array_type.contiguous or array.array_type.ndim != rank or nest.encloses(array):
        return False
    steps = [row[axis + 1] for axis, row in enumerate(access.map.rows)]
    diagonal = all(row.count(ZERO) == rank for row in access.map.rows) and ZERO not in steps
    return diagonal and not any(map(nest.encloses, steps))


class _Collapser(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.size: Value | None = None  # That of the one loop, while its body is being copied.

    def visit(self, op: Op) -> Sequence[Value]:
        if isinstance(op, ops.MappedAccess) and self.size is not None:
            copy = op.mapped(self.__getitem__)
            return b.emit(
                copy.but(array=b.reshape(copy.array, [self.size]), map=AffineMap.identity(1))
            )
        if not isinstance(op, ops.Generic) or len(op.extents) < 2:
            return super().visit(op)
        if not (
            set(op.body.args).isdisjoint(op.body.uses())
            and all(_may_be_whole(x, op) for x in op.body.walk())
        ):
            return super().visit(op)
        extents, accesses = self.all(op.extents), op.body.find(ops.MappedAccess)
        lengths = [pair for x in accesses for pair in zip(b.shape_of(self[x.array]), extents)]
        steps = [(self[row[k + 1]], ONE) for x in accesses for k, row in enumerate(x.map.rows)]
        whole = b.all_of(x.equals(y) for x, y in lengths + steps)
        return b.if_else(whole, lambda: self.as_one_loop(op), lambda: Rewriter.visit(self, op))

    def as_one_loop(self, op: ops.Generic) -> Sequence[Value]:
        self.size = size = b.product(self.all(op.extents))
        body = b.region([I64], lambda k: self.inline(op.body, [k] * len(op.extents)))
        self.size = None
        return b.emit(op.but(extents=(size,), iterators=op.iterators[:1], body=body))
