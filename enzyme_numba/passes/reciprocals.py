"""Spares a derivative a second division by the same number."""

from __future__ import annotations

from collections.abc import Sequence

from ..ir import builder as b
from ..ir import ops
from ..ir.core import Function, Op, Value, number_of
from ..ir.rewrite import Rewriter


def exact_values(function: Function) -> set[Value]:
    """All but those that only strong-zero products use, and so none of the user's own values."""
    found = {value for block in function.body.blocks() for value in block.yields}
    for op in function.body.walk():
        if not (isinstance(op, ops.Apply) and op.name == "strong_mul"):
            found.update(op.operands)
    return found


def share_reciprocals(function: Function) -> Function:
    return _Sharer(function).rewrite(function)


class _Sharer(Rewriter):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.exact = exact_values(function)
        divisions = (op for op in function.body.find(ops.Apply) if op.name == "div")
        self.inverted = {(op.args[1], op.parent) for op in divisions if number_of(op.args[0]) == 1}

    def visit(self, op: Op) -> Sequence[Value]:
        if isinstance(op, ops.Apply) and op.name == "div" and op.result not in self.exact:
            x, y = self.all(op.args)
            if any((op.args[1], outer.parent) in self.inverted for outer in (op, *op.ancestors())):
                return [1 / y if number_of(x) == 1 else b.apply("strong_mul", x, 1 / y)]
        return super().visit(op)
