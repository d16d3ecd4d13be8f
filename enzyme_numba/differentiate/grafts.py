"""`graft(x, y)` has the value of `x` and the derivative of `y`, for one differentiation only."""

from __future__ import annotations

from ..frontend.custom_calls import Recorded
from ..ir import builder as b
from ..ir import ops
from ..ir.core import Function, Value, zero
from ..ir.rewrite import Rewriter
from ..ir.types import ArrayType, is_float


def graft(value: Value | None, donor: Value | None) -> Value:
    """For numbers, or for arrays of one shape. None stands for zero."""
    like = donor if value is None else value
    assert like is not None
    if is_float(like.type):
        return b.apply("graft", *(zero(like.type) if x is None else x for x in (value, donor)))
    result = b.alloc(like.element_type, b.shape_of(like))

    def element(*_: Value) -> None:
        b.assign(result, graft(*(None if x is None else b.element(x) for x in (value, donor))))

    b.generic(b.shape_of(like), element)
    return result


def remove_grafts(function: Function) -> Function:
    """Their work is done, and a derivative of higher order has to see through them."""
    body = function.body
    for op in body.find(Recorded):
        values = op.args[len(op.args) - len(op.results) :]
        Rewriter.replace(
            op, lambda: [b.copy_of(x) if isinstance(x.type, ArrayType) else x for x in values]
        )
    for graft_op in (op for op in body.find(ops.Apply) if op.name == "graft"):
        Rewriter.replace(graft_op, lambda: graft_op.args[:1])
    return function
