"""Computes the reciprocals in partial derivatives with the GPU's own instruction.

That is within 1 ulp, and a fraction of the cost of a division, which has to round correctly.
"""

from __future__ import annotations

from ...ir import builder as b
from ...ir import ops
from ...ir.core import Constant, Function, number_of
from ...ir.rewrite import Rewriter
from ..reciprocals import exact_values


def use_reciprocals(function: Function) -> Function:
    exact = exact_values(function)
    for op in function.body.find(ops.Apply):
        is_slope = op.name == "div" and isinstance(op.args[0], Constant) and op.result not in exact
        if is_slope and abs(number_of(op.args[0]) or 0) in (0.5, 1) and ops.launch_around(op):
            Rewriter.replace(op, lambda: [b.apply("reciprocal", op.args[1]) * op.args[0]])
    return function
