"""Gives each iteration its own copy of a scratch array that it fills before it reads."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from ..analysis.escapes import escaping_arrays
from ..analysis.polynomials import Polynomials
from ..analysis.ranges import axes_of
from ..ir import ops
from ..ir.core import TRUE, Function, Op


def privatise_scratch(function: Function) -> Function:
    """Iterations then no longer depend on each other through it, and nothing is overwritten."""
    escaping, polynomials, users = escaping_arrays(function), Polynomials(), defaultdict(list)
    for op in function.body.walk():
        for operand in op.operands:
            users[operand].append(op)
    for allocation in function.body.find(ops.Alloc):
        uses = users[allocation.result]
        accesses = [op for op in uses if isinstance(op, ops.Access | ops.MappedAccess)]
        shared = isinstance(allocation, ops.SharedAlloc)
        if shared or allocation.result in escaping or not accesses or len(accesses) < len(uses):
            continue
        nest = _filling_nest(allocation, accesses[0], polynomials)
        if (
            nest
            and nest.parent is not allocation.parent
            and _comes_first(nest, accesses, polynomials)
        ):
            allocation.parent.ops.remove(allocation)
            allocation.parent, allocation.zeroed = nest.parent, False
            nest.parent.ops.insert(nest.parent.ops.index(nest), allocation)
    return function


def _filling_nest(allocation: ops.Alloc, write: Op, polynomials: Polynomials) -> Op | None:
    """The loops around `write`, if they make it set every element exactly once."""
    if not isinstance(write, ops.OVERWRITES) or getattr(write, "mask", TRUE) is not TRUE:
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


def _comes_first(
    nest: Op, accesses: Sequence[ops.Access | ops.MappedAccess], polynomials: Polynomials
) -> bool:
    """Whether each access is later in the nest's block, or is to the element that was just set."""

    def is_safe(access: ops.Access | ops.MappedAccess) -> bool:
        around = list(access.ancestors())
        if nest in around:
            return polynomials.indices(access) == polynomials.indices(accesses[0])
        return any(op.parent is nest.parent for op in (access, *around))

    return all(map(is_safe, accesses[1:]))
