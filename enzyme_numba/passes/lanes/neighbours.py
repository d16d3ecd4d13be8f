"""Turns a stencil's scatter back into a gather.

Accumulations at `i`, `i + 1`, ... of one row would each read what the last one had only partly
written, which stalls the processor. Instead their amounts are shifted across the lanes, with the
overhang carried to the next iteration, and added once.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ...analysis.polynomials import Polynomial
from ...ir import builder as b
from ...ir import ops
from ...ir.core import ONE, TRUE, ZERO, Op, Value, zero
from ..loops import added
from .plan import Plan
from .shuffles import in_lane, shifted


class Row(NamedTuple):
    """Accumulations that happen in every iteration, by their distance from the one at `indices`."""

    array: Value
    indices: list[Polynomial]
    members: dict[int, list[ops.Accumulate]]

    @property
    def overhangs(self) -> list[int]:
        return sorted(self.members.keys() - {0})

    def add(
        self,
        array: Value,
        at: Sequence[Value],
        amounts: dict[int, Value],
        carried: Sequence[Value],
        lanes: int,
        is_first: bool,
    ) -> None:
        """Emit the one accumulation, or store if it `is_first`."""
        total = amounts[0]
        for distance, previous in zip(self.overhangs, carried):
            total = added(total, shifted(previous, amounts[distance], distance, lanes))
        kind = ops.Store if is_first else ops.Accumulate
        b.emit(kind(array, tuple(at), total, steps=(*[ZERO] * len(at[1:]), ONE), lanes=lanes))

    def finish(
        self, array: Value, after: Sequence[Value], carried: Sequence[Value], lanes: int
    ) -> None:
        """Add what overhangs the last iteration. `after` is the place of the next one."""
        for place in range(max(self.members)):
            total: Value = zero(array.element_type)
            for distance, amount in zip(self.overhangs, carried):
                if place < distance:
                    total = added(total, in_lane(amount, lanes - distance + place))
            b.emit(ops.Accumulate(array, (*after[:-1], after[-1] + place), total))


def rows_of(plan: Plan) -> list[Row]:
    loop, polynomials = plan.variation.loop, plan.variation.polynomials
    groups = defaultdict(list)
    for op in loop.body.ops:
        if not isinstance(op, ops.Accumulate) or op.mask is not TRUE or op in plan.transposed:
            continue
        steps, indices = plan.steps(op), polynomials.indices(op)
        atoms = {atom for index in indices for atom in index.atoms} - {loop.index}
        if (
            steps
            and [s.number for s in steps] == [0] * len(steps[1:]) + [1]
            and not any(map(loop.encloses, [op.array, *atoms]))
        ):
            offset = indices[-1].terms.get((), 0)
            key = (
                frozenset(index.terms.items()) for index in [*indices[:-1], indices[-1] - offset]
            )
            groups[op.array, *key].append((offset, op))
    rows = []
    for group in groups.values():
        lowest, first = min(group, key=lambda pair: pair[0])
        members = defaultdict(list)
        for offset, op in group:
            members[offset - lowest].append(op)
        adds = [op for _, op in group]
        if max(members) <= plan.widths[-1] and _can_wait(adds, first.array, plan):
            rows.append(Row(first.array, polynomials.indices(first), members))
    return rows


def _can_wait(adds: Sequence[Op], array: Value, plan: Plan) -> bool:
    """Whether nothing later in their iteration looks. No other iteration does, in lanes."""
    body = plan.variation.loop.body
    later = (op for outer in body.ops[body.ops.index(adds[0]) :] for op in outer.walk())
    only_adds = all(isinstance(op, ops.Accumulate) for op in later if array in op.operands)
    return only_adds and not plan.aliases.may_repeat(array)


def fills_new_array(row: Row, plan: Plan) -> bool:
    """Whether nothing else touches the row's array, a new vector of zeros, until the loop ends."""
    loop, allocation = plan.variation.loop, row.array.owner
    if not (isinstance(allocation, ops.Alloc) and allocation.zeroed and len(allocation.shape) == 1):
        return False
    if allocation.parent is not loop.parent:
        return False
    block = loop.parent.ops
    earlier = block[block.index(allocation) : block.index(loop) + 1]
    yields = [
        value
        for outer in earlier
        for r in outer.regions
        for inner in r.blocks()
        for value in inner.yields
    ]
    users = {op for outer in earlier for op in outer.walk() if row.array in op.operands}
    return row.array not in yields and users == {
        op for group in row.members.values() for op in group
    }


def spaced_out(outer: ops.For, plan: Plan) -> tuple[list[ops.For], list[ops.For]] | None:
    """A nest inside the planned loop, and a better order for it, if its inner loops only shift an
    accumulation along the lanes. With those outermost, each write is long done when it is read.
    """
    nest = [outer]
    while nest[-1].body.ops and isinstance(inner := nest[-1].body.ops[-1], ops.For):
        nest.append(inner)
    plain = [op for loop in nest for op in loop.body.ops if op not in nest]
    adds = [op for op in plain if isinstance(op, ops.Accumulate)]
    if any(
        loop.results or outer.encloses(loop.count) or plan.variation.diverges(loop) for loop in nest
    ) or not plan.apart.keys().isdisjoint(nest):
        return None
    for op in plain:
        innermost = op.parent is nest[-1].body and op not in plan.packed
        reads = isinstance(op, ops.Load) and all(op.array is not add.array for add in adds)
        if not (op.pure or (innermost and (reads or op in adds))):
            return None
    lasts = [plan.variation.polynomials[add.indices[-1]].atoms for add in adds if add.indices]
    shifting = {atom for atoms in lasts if plan.variation.loop.index in atoms for atom in atoms}
    order = sorted(nest, key=lambda loop: loop.index not in shifting)
    return None if order == nest else (nest, order)
