"""Spells out each `add_to`: index, map, load, add, store."""

from __future__ import annotations

from collections.abc import Sequence

from ..ir import builder as b
from ..ir import ops
from ..ir.core import Function, Op, Value
from ..ir.rewrite import Rewriter
from .loops import added


def lower_add_to(function: Function) -> Function:
    """Each is finished before the next starts, so any number of them may meet in one element."""
    return _AddToLowerer().rewrite(function)


class _AddToLowerer(Rewriter):
    def visit(self, op: Op) -> Sequence[Value]:
        if not isinstance(op, ops.AddTo):
            return super().visit(op)
        copy = op.mapped(self.__getitem__)
        indices = copy.map(self.all(op.nest.body.args))
        b.store(copy.array, indices, added(b.load(copy.array, *indices), copy.value))
        return ()
