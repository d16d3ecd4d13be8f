"""Which loops set every element of a new array."""

from __future__ import annotations

from collections import defaultdict

from ..ir import ops
from ..ir.core import TRUE, Function, Op, Value
from ..ir.types import is_reference
from .polynomials import Polynomials
from .ranges import axes_of


def users_of_arrays(function: Function) -> dict[Value, list[Op]]:
    """The ops that have each as an operand, in program order."""
    users = defaultdict(list)
    for op in function.body.walk():
        for operand in op.operands:
            if is_reference(operand.type):
                users[operand].append(op)
    return users


def filling_nest(
    allocation: ops.Alloc, write: ops.Access | ops.MappedAccess, polynomials: Polynomials
) -> Op | None:
    """The loops around `write`, if they take it to every element exactly once."""
    if getattr(write, "mask", TRUE) is not TRUE:
        return None
    wanted = list(zip(polynomials.indices(write), (polynomials[n] for n in allocation.shape)))
    for loop in write.ancestors():
        axes = [(polynomials[i], polynomials[n]) for i, n in axes_of(loop) if n is not None]
        if not axes or any(axis not in wanted for axis in axes):
            return None
        for axis in axes:
            wanted.remove(axis)
        if not wanted:
            return loop
    return None
