"""Whether the iterations of a loop can run on different threads, and what each then needs."""

from __future__ import annotations

from typing import NamedTuple

from ..ir import ops
from ..ir.core import Op, Value
from ..ir.types import is_reference
from .aliasing import Aliases
from .collisions import Collisions
from .dependences import Conditions, meet_only_within_iterations
from .escapes import base_of
from .polynomials import Polynomials
from .variation import Variation


class Sharing(NamedTuple):
    conditions: Conditions
    accumulated: list[Value]  # Arrays that iterations may add to in the same place.


def sharing_in(
    loop: ops.For, aliases: Aliases, polynomials: Polynomials, atomic: bool = False
) -> Sharing | None:
    return None if loop.carried else sharing_of_memory(loop, aliases, polynomials, atomic)


def sharing_of_memory(
    loop: ops.For, aliases: Aliases, polynomials: Polynomials, atomic: bool
) -> Sharing | None:
    """In a `prange` loop, stores that move with the index are trusted not to collide.

    Nothing is trusted about accumulations, since the user wrote most of them as harmless reads.
    If they are `atomic`, arrays that the loop only adds to need no care at all.
    """
    inside = [op for op in loop.body.walk() if not op.regions]
    if any(op.effects().external for op in inside):
        return None
    varying = Variation(loop, polynomials).varying
    uses = [
        (op, array)
        for op in inside
        for array in dict.fromkeys(op.effects().reads + op.effects().writes)
        if not _is_private(loop, array, aliases)
    ]
    accesses = [op for op in inside if isinstance(op, ops.Access)]
    if atomic:
        uses = _contested(uses, aliases)
        accesses = [op for op, _ in uses if isinstance(op, ops.Access)]
    found = Sharing(Conditions.for_accesses(loop, accesses, polynomials), [])

    def are_apart(write: ops.Write, other: Op) -> bool:
        if not isinstance(other, ops.Access):
            return False
        indices = polynomials.indices(write), polynomials.indices(other)
        # The slower proof sees through `i * n + j`. On a GPU a missed loop costs far more.
        return meet_only_within_iterations(loop, *indices, found.conditions) or (
            atomic and not Collisions(aliases).between_iterations(loop, write, other)
        )

    for write, array in ((op, array) for op, array in uses if array in op.effects().writes):
        if not isinstance(write, ops.Write) or loop.encloses(array):
            return None
        for other, other_array in uses:
            both_add = _adds(write, array) and _adds(other, other_array)
            if not aliases.may_alias(array, other_array) or (atomic and both_add):
                continue
            reshaped = other_array is not array and base_of(other_array) is base_of(array)
            if reshaped or loop.encloses(other_array):
                return None
            if other_array is not array:
                if is_reference(array.element_type):  # Only arrays of numbers have addresses.
                    return None
                found.conditions.require_disjoint(array, other_array)
            elif aliases.may_repeat(array) or not are_apart(write, other):
                same = [op for op, used in uses if used is array]
                adds = [isinstance(op, ops.Accumulate) for op in same]
                if all(adds):
                    found.accumulated.extend({array} - set(found.accumulated))
                elif any(adds) or not loop.parallel or varying.isdisjoint(write.indices):
                    return None
    return found


def _adds(op: Op, array: Value) -> bool:
    return isinstance(op, ops.Accumulate) or (isinstance(op, ops.MatMul) and array is op.out)


def _contested(uses: list[tuple[Op, Value]], aliases: Aliases) -> list[tuple[Op, Value]]:
    """The uses of memory that is written, and is not only added to."""
    written = {root for op, x in uses if x in op.effects().writes for root in aliases.roots[x]}
    observed = {root for op, x in uses if not _adds(op, x) for root in aliases.roots[x]}
    return [(op, x) for op, x in uses if aliases.roots[x] & written & observed]


def _is_private(loop: ops.For, array: Value, aliases: Aliases) -> bool:
    """Whether it belongs to one iteration of this loop, or of the loop that this one reverses."""

    def made_by_an_iteration(root: Value) -> bool:
        makers = root.owner.ancestors() if isinstance(root.owner, ops.Alloc) else ()
        taped = loop.parallel and loop.encloses(array)
        return loop.encloses(root) or (
            taped and any(getattr(op, "parallel", False) for op in makers)
        )

    return all(map(made_by_an_iteration, aliases.reach([array])))
