"""When an op can wait for the reverse sweep, so that both of its sweeps can run together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..analysis.activity import Activity
from ..analysis.collisions import Collisions
from ..analysis.overwrites import Overwrites
from ..ir import ops
from ..ir.core import Op, Value
from ..ir.types import is_reference


def turns_in_place(op: Op, activity: Activity, collisions: Collisions) -> bool:
    """Whether each pass through the last op of a kernel's forward sweep can be reversed at once."""
    if isinstance(op, ops.Launch | ops.If):
        return isinstance(op, ops.Launch) or ops.launch_around(op) is not None
    if not (isinstance(op, ops.For) and ops.launch_around(op)):
        return False
    if any(map(activity.is_active, op.carried)):
        return False
    if any(isinstance(inner, ops.Collective | ops.Generic) for inner in op.walk()):
        return False
    accesses = [
        access
        for access in op.body.find(ops.Access)
        if not all(map(op.encloses, activity.aliases.roots[access.array]))
    ]
    return not any(
        collisions.between_iterations(op, write, other)
        for write in accesses
        if write.effects().writes and activity.is_active(write.array)
        for other in accesses
        if not (isinstance(write, ops.Accumulate) and isinstance(other, ops.Accumulate))
    )


@contextmanager
def postponed(op: Op, seeds: Sequence[Value], overwrites: Overwrites) -> Iterator[bool]:
    """Move `op` to the end of its block if that is safe, and say whether it was.

    The arithmetic on its results moves too, and is put back after it when the context ends.
    """
    block = op.parent
    later = block.ops[block.ops.index(op) + 1 :]
    waiting, dependents = set(op.results), []
    for other in later:
        if not waiting.isdisjoint(other.uses()):
            waiting.update(other.results)
            dependents.append(other)
    movable = all(
        other.pure
        or (isinstance(other, ops.Raise) and other.implicit)
        or _is_final_write(other, later, dependents, overwrites)
        for other in dependents
    )
    if not (movable and waiting.isdisjoint(seeds) and _is_self_contained(op, later, overwrites)):
        yield False
        return
    moving = {op, *dependents}
    block.ops = [*(other for other in block.ops if other not in moving), op]
    yield True
    block.ops += dependents


def _is_final_write(
    write: Op, later: Sequence[Op], moving: Sequence[Op], overwrites: Overwrites
) -> bool:
    """Whether it is a thread's output, which nothing that stays behind looks at."""
    if not (isinstance(write, ops.Write) and ops.launch_around(write)):
        return False
    aliases, after = overwrites.aliases, later[later.index(write) :]
    touched = (aliases.read_by(op) | aliases.written_by(op) for op in after if op not in moving)
    return all(map(aliases.roots[write.array].isdisjoint, touched))


def _is_self_contained(op: Op, later: Sequence[Op], overwrites: Overwrites) -> bool:
    """Whether only its numbers leave it, and it would compute the same ones after `later`."""
    aliases = overwrites.aliases
    if any(is_reference(result.type) for result in op.results):
        return False
    if outside_writes(op, overwrites) or unrepeatable(op, overwrites):
        return False
    forward = [inner for other in later for inner in other.walk() if inner in overwrites.position]
    visible = any(
        inner.effects().external
        or (isinstance(inner, ops.Raise) and not inner.implicit)
        or any(not isinstance(root.owner, ops.Alloc) for root in aliases.written_by(inner))
        for inner in forward
    )
    return not (visible and any(inner.effects().raises for inner in op.walk()))


def outside_writes(op: Op, overwrites: Overwrites) -> list[Op]:
    simple = (inner for inner in op.walk() if not inner.regions)
    return [x for x in simple if not all(map(op.encloses, overwrites.aliases.written_by(x)))]


def unrepeatable(op: Op, overwrites: Overwrites) -> list[Op]:
    """The ops inside that would not do the same again when the function has ended."""

    def loses_its_input(inner: Op) -> bool:
        reads = () if isinstance(inner, ops.ADDS) else inner.effects().reads
        outside = (x for x in reads if not all(map(op.encloses, overwrites.aliases.reach([x]))))
        return any(overwrites.after(inner, array) for array in outside)

    return [inner for inner in op.walk() if inner.effects().external or loses_its_input(inner)]
