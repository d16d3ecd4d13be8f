"""For `strong_zero=False`: zero times infinity is NaN in derivatives too, and costs no guard."""

from __future__ import annotations

from ..ir import ops
from ..ir.core import Function


def weaken_zeros(function: Function) -> Function:
    for op in function.body.find(ops.Apply):
        op.name = "mul" if op.name == "strong_mul" else op.name
    return function
