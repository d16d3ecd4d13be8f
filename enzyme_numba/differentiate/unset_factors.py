"""Zeroes the shared and local arrays that dot products read, ahead of reverse mode.

Threads beyond the edge of a matrix often multiply elements of a tile that nobody has set, and drop
the result. Dot products are exempt from strong zero, so a stray NaN there would reach the shadow of
the other factor.
"""

from __future__ import annotations

from ..analysis.aliasing import Aliases
from ..ir import ops
from ..ir.core import Function
from .contractions import contraction_products


def zero_unset_factors(function: Function) -> Function:
    aliases = Aliases(function)
    factors = (x.owner for product in contraction_products(function) for x in product.operands)
    roots = {root for op in factors if isinstance(op, ops.READS) for root in aliases.read_by(op)}
    for op in function.body.find(ops.Alloc):
        op.zeroed |= op.result in roots
    return function
