"""Gives a scratch array new memory each time that a loop fills it afresh."""

from __future__ import annotations

from collections.abc import Sequence

from ..analysis.escapes import escaping_arrays
from ..analysis.fills import filling_nest, users_of_arrays
from ..analysis.polynomials import Polynomials
from ..analysis.ranges import axes_of
from ..ir import builder as b
from ..ir import ops
from ..ir.core import Function, Op

_Access = ops.Access | ops.MappedAccess


def privatise_scratch(function: Function) -> Function:
    """Iterations then no longer depend on each other through it, and nothing is overwritten."""
    escaping, users = escaping_arrays(function), users_of_arrays(function)
    polynomials = Polynomials()
    for allocation in function.body.find(ops.Alloc):
        uses = users[allocation.result]
        accesses = [op for op in uses if isinstance(op, _Access)]
        shared = isinstance(allocation, ops.SharedAlloc)
        if shared or allocation.result in escaping or len(accesses) < len(uses):
            continue
        for nest, life in _lives(allocation, accesses, polynomials):
            position = nest.parent.ops.index(nest)
            with b.inserting(nest.parent, position), b.located(allocation.location):
                own = b.one(allocation.but(zeroed=False))
            for access in life:
                access.array = own
    return function


def _lives(
    allocation: ops.Alloc, accesses: Sequence[_Access], polynomials: Polynomials
) -> list[tuple[Op, Sequence[_Access]]]:
    """The loops that fill the array afresh, each with the accesses to what it puts there."""

    def first_fill(some: Sequence[_Access]) -> Op | None:
        is_set = isinstance(some[0], ops.OVERWRITES)
        nest = filling_nest(allocation, some[0], polynomials) if is_set else None
        return nest if nest and _comes_first(nest, some, polynomials) else None

    def starts_afresh(loop: Op) -> bool:
        """Otherwise an early access in it would see what the iteration before had left."""
        nest = first_fill([op for op in accesses if loop in op.ancestors()])
        return nest is not None and loop in nest.ancestors()

    lives, stop = list[tuple[Op, Sequence[_Access]]](), len(accesses)
    for start in reversed(range(stop)):
        nest = first_fill(accesses[start:stop])
        if not nest or any(nest in op.ancestors() for op in accesses[:start]):
            continue
        loops = (x for x in nest.ancestors() if axes_of(x) and not x.encloses(allocation.result))
        if all(map(starts_afresh, loops)):
            lives.append((nest, accesses[start:stop]))
            stop = start
    return lives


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
