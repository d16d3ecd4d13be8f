"""Adds up within a block what all its threads add to one element, and then adds once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from ...analysis.aliasing import Aliases
from ...analysis.collisions import Collisions
from ...analysis.divergence import Divergence
from ...ir import builder as b
from ...ir import ops
from ...ir.core import Function, Value, constant, zero
from ...ir.rewrite import Recomputer
from ...ir.types import Type
from ..accumulations import summed_outside
from ..loops import added
from .butterflies import batches, sum_across

Element = tuple[Value, tuple[Value, ...]]


def sum_terms_in_memory(function: Function) -> Function:
    """The terms that threads yield become accumulations into cells that the host then reads."""
    for launch in [op for op in function.body.find(ops.Launch) if op.results]:
        host, terms = launch.parent, launch.body.yields
        with b.inserting(host, host.ops.index(launch)):
            cells = [b.alloc(term.type, [], zeroed=True) for term in terms]
        with b.appending(launch.body, nested=False):
            for cell, term in zip(cells, terms):
                b.emit(ops.Accumulate(cell, (), term))
        with b.inserting(host, host.ops.index(launch) + 1):
            sums = dict(zip(launch.results, map(b.load, cells)))
        launch.results = launch.body.yields = ()
        host.substitute(lambda value: sums.get(value, value))
    return function


def can_wait_for_the_end(op: ops.Accumulate, launch: ops.Launch, aliases: Aliases) -> bool:
    """Whether no thread looks at the array, and the branches around `op` can yield its value."""
    hidden = aliases.roots[op.array].isdisjoint(aliases.exchanged_in(launch))
    plain = all(isinstance(outer, ops.If | ops.For) for outer in op.up_to(launch)[:-1])
    # A thread that raises leaves its share unset, which must not be added at a stray index.
    safe = not (op.indices and any(inner.effects().raises for inner in launch.walk()))
    return hidden and plain and safe and not launch.encloses(op.array)


def at_the_end_of(launch: ops.Launch) -> Recomputer:
    return Recomputer(lambda value: value.block is launch.body or not launch.encloses(value))


def add_unless_zero(element: Element, amount: Value, when: Value) -> None:
    """An element that no thread added to may be out of bounds."""
    b.emit(ops.Accumulate(*element, amount, mask=when & amount.differs(0)))


def sum_in_blocks(function: Function) -> Function:
    aliases = Aliases(function)
    collisions = Collisions(aliases)
    for launch in function.body.find(ops.Launch):
        divergence, remade = Divergence(launch, aliases), at_the_end_of(launch)
        chosen = [
            op
            for op in launch.body.find(ops.Accumulate)
            if can_wait_for_the_end(op, launch, aliases)
            and not divergence.axes(op.indices)
            and all(map(remade.can_make, op.indices))
            and collisions.between_threads(op, op, within_block=True)
        ]
        amounts = [summed_outside(op, op.up_to(launch)[:-1])[0] for op in chosen]
        totals: dict[Type, dict[Element, Value]] = defaultdict(dict)
        with b.appending(launch.body, nested=False):
            for op, amount in zip(chosen, amounts):
                alike, element = totals[amount.type], (op.array, remade.all(op.indices))
                alike[element] = added(alike.get(element, zero(amount.type)), amount)
            # Lanes that a short last warp lacks could not take their share of several values.
            size = 1 if launch.threads % ops.WARP_SIZE else ops.WARP_SIZE
            for alike in totals.values():
                for batch in batches(list(alike), size):
                    _add_once(launch, batch, [alike[element] for element in batch])
    return function


def _add_once(launch: ops.Launch, elements: Sequence[Element], amounts: Sequence[Value]) -> None:
    thread, type_ = launch.thread_number(launch.thread_index), amounts[0].type
    total, holds = sum_across(amounts, thread, ops.WARP_SIZE)
    warps, lane = -(-launch.threads // ops.WARP_SIZE), thread & ops.WARP_SIZE - 1
    if warps > 1:
        partial = b.one(ops.SharedAlloc(type_, (constant(warps * ops.WARP_SIZE),)))
        b.store(partial, [thread], total)
        b.emit(ops.Barrier())
        first = thread < ops.WARP_SIZE

        def over_warps() -> Sequence[Value]:
            return b.for_loop(warps, lambda warp: [b.load(partial, warp * ops.WARP_SIZE + lane)])

        (total,) = b.if_else(first & b.any_of(holds), over_warps, lambda: [zero(type_)])
    for element, here in zip(elements, holds):
        add_unless_zero(element, total, here)
