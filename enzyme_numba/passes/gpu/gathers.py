"""Turns the scatter of a stencil's adjoint back into a gather, within each block.

Threads leave what they would add to their neighbours' elements in shared memory. Each then collects
its own share and adds it at once. Only what crosses the edge of the block is still scattered.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ...analysis.aliasing import Aliases
from ...analysis.divergence import Divergence
from ...analysis.polynomials import Polynomial, Polynomials
from ...ir import builder as b
from ...ir import ops
from ...ir.core import TRUE, Function, Value, constant, zero
from ..accumulations import summed_outside
from ..loops import added
from .block_sums import add_unless_zero, at_the_end_of, can_wait_for_the_end

_FEWEST_POINTS = 3
_MOST_SHARED_BYTES = 16 * 1024
Offsets = tuple[int, ...]


class _Centre(NamedTuple):
    """Indices without their constant terms, and the axis of the block that each one follows."""

    array: Value
    indices: tuple[frozenset[tuple[tuple[Value, ...], int]], ...]
    axes: tuple[int | None, ...]


def gather_from_neighbours(function: Function) -> Function:
    aliases, polynomials = Aliases(function), Polynomials()
    for launch in function.body.find(ops.Launch):
        divergence = Divergence(launch, aliases)
        stencils: dict[_Centre, dict[Offsets, list[ops.Accumulate]]] = {}
        for op in launch.body.find(ops.Accumulate):
            in_branches = all(isinstance(outer, ops.If) for outer in op.up_to(launch)[:-1])
            if in_branches and can_wait_for_the_end(op, launch, aliases):
                indices = polynomials.indices(op)
                if centre := _centre_of(op.array, indices, launch, divergence):
                    offsets = tuple(index.terms.get((), 0) for index in indices)
                    stencils.setdefault(centre, defaultdict(list))[offsets].append(op)
        room = _MOST_SHARED_BYTES
        for centre, points in stencils.items():
            size = (
                (len(points) - 1)
                * launch.threads
                * next(iter(points.values()))[0].value.scalar_type.bits
                // 8
            )
            if len(points) >= _FEWEST_POINTS and size <= room:
                room -= size
                _gather(launch, centre, points)
    return function


def _centre_of(
    array: Value, indices: Sequence[Polynomial], launch: ops.Launch, divergence: Divergence
) -> _Centre | None:
    """Each index follows one axis of the block step for step, or is the same in all threads."""
    axes: list[int | None] = []
    for index in indices:
        varying = [atom for atom in index.atoms if divergence.axes([atom])]
        if not all(map(at_the_end_of(launch).can_make, index.atoms)) or len(varying) > 1:
            return None
        if varying and (
            varying[0] not in launch.thread_index or index.split(varying[0])[0].number != 1
        ):
            return None
        axes.append(launch.thread_index.index(varying[0]) if varying else None)
    followed = [axis for axis in axes if axis is not None]
    if sorted(followed) != sorted(divergence.all_axes):
        return None
    # An offset on another axis of the array makes another stencil.
    terms = (
        frozenset(term for term in index.terms.items() if term[0] or axis is None)
        for index, axis in zip(indices, axes)
    )
    return _Centre(array, tuple(terms), tuple(axes))


def _gather(
    launch: ops.Launch, centre: _Centre, points: dict[Offsets, list[ops.Accumulate]]
) -> None:
    parts = {
        offsets: [summed_outside(op, op.up_to(launch)[:-1])[0] for op in alike]
        for offsets, alike in points.items()
    }
    middle = sorted(points)[len(points) // 2]
    type_, remade = centre.array.element_type, at_the_end_of(launch)

    def element(offsets: Offsets) -> tuple[Value, tuple[Value, ...]]:
        indices = (
            Polynomial(dict(terms)).emit(remade.__getitem__) + (0 if axis is None else offset)
            for terms, axis, offset in zip(centre.indices, centre.axes, offsets)
        )
        return centre.array, tuple(indices)

    def neighbour(offsets: Offsets, sign: int) -> tuple[Value, Value]:
        """The number of the thread that is this far away, and whether the block has one."""
        index, inside = list(launch.thread_index), TRUE
        for axis, offset, own in zip(centre.axes, offsets, middle):
            if axis is not None and offset != own:
                index[axis] += sign * (offset - own)
                inside &= (
                    index[axis] < launch.block[axis]
                    if sign * (offset - own) > 0
                    else index[axis] >= 0
                )
        return launch.thread_number(index), inside

    with b.appending(launch.body, nested=False):
        amounts = {offsets: _total(terms) for offsets, terms in parts.items()}
        total, thread = amounts.pop(middle), launch.thread_number(launch.thread_index)
        shape = constant(len(amounts)), constant(launch.threads)
        posted = b.one(ops.SharedAlloc(type_, shape))
        for k, (offsets, amount) in enumerate(amounts.items()):
            b.store(posted, [k, thread], amount)
            add_unless_zero(element(offsets), amount, ~neighbour(offsets, 1)[1])
        b.emit(ops.Barrier())
        for k, offsets in enumerate(amounts):
            sender, exists = neighbour(offsets, -1)
            total = added(total, b.one(ops.Load(posted, (constant(k), sender), mask=exists)))
        add_unless_zero(element(middle), total, TRUE)


def _total(terms: Sequence[Value]) -> Value:
    total = zero(terms[0].type)
    for term in terms:
        total = added(total, term)
    return total
