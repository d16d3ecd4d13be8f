"""Removes whatever affects neither the results nor the outside world."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import TypeVar

from ..analysis.aliasing import Aliases
from ..analysis.escapes import base_of, escaping_arrays
from ..analysis.flows import flows, reachable
from ..interrupts import deliver_interrupt
from ..ir import ops
from ..ir.core import Block, Function, Op, Value

Item = TypeVar("Item")
Node = Value | Op | tuple[Value]  # The last is the contents of an array.


def remove_dead_code(function: Function) -> Function:
    """Writes to a new array that is never read are dead too. Loops are assumed to end."""
    deliver_interrupt()  # This pass runs after every few others.
    escaping = escaping_arrays(function)
    needs = needs_of_values(function.body)
    observed: list[Node] = [*function.body.yields]
    for op in function.body.walk():
        effects = op.effects()
        for array in map(base_of, effects.writes):
            private = isinstance(array.owner, ops.Alloc) and array not in escaping
            (needs[array,] if private else observed).append(op)
        needs[op] += [(base_of(array),) for array in _looked_at(op)]
        if effects.raises or effects.external:
            observed.append(op)
    _sweep(function.body, reachable(observed, needs))
    return function


def keep_only(block: Block, wanted: Sequence[Op | Value], aliases: Aliases) -> None:
    """Cut a block down to what some of its ops and values need, and the checks that guard them."""
    needs = needs_of_values(block)
    places = {op: place for place, op in enumerate(block.walk()) if not op.regions}
    loops = {
        op: {outer for outer in op.ancestors() if isinstance(outer, ops.Loop | ops.Generic)}
        for op in places
    }

    def may_precede(first: Op, second: Op) -> bool:
        return places[first] < places[second] or not loops[first].isdisjoint(loops[second])

    writers = [op for op in places if op.effects().writes]
    guards = [op for op in places if isinstance(op, ops.Barrier) or op.effects().raises]
    for op in places:
        if seen := aliases.reach(_looked_at(op)):
            needs[op] += [x for x in writers if aliases.written_by(x) & seen and may_precede(x, op)]
        needs[op] += [guard for guard in guards if may_precede(guard, op)]
    _sweep(block, reachable(wanted, needs))


def drop_writes_to(arrays: Sequence[Value], function: Function) -> None:
    """Nobody looks at these parameters afterwards."""
    aliases, body = Aliases(function), function.body
    kept = (set(body.args) - set(arrays)) | aliases.reach(body.yields)

    def is_visible(op: Op) -> bool:
        effects = op.effects()
        return effects.external or effects.raises or not kept.isdisjoint(aliases.written_by(op))

    visible = [op for op in body.walk() if not op.regions and is_visible(op)]
    keep_only(body, [*visible, *body.yields], aliases)


def _looked_at(op: Op) -> list[Value]:
    """An op that only adds to an array takes nothing from it."""
    effects = op.effects()
    only_adds = () if op.results or isinstance(op, ops.Opaque) else effects.writes
    return [array for array in effects.reads if array not in only_adds]


def needs_of_values(block: Block) -> dict[Node, list[Node]]:
    needs: dict[Node, list[Node]] = defaultdict(list)
    for op in block.walk():
        for user, used in _dependences(op):
            needs[user].append(used)
    return needs


def _dependences(op: Op) -> Iterator[tuple[Node, Node]]:
    yield from ((result, op) for result in op.results)
    yield from ((target, source) for source, target in flows(op))
    if op.parent.owner:
        yield op, op.parent.owner
    if isinstance(op, ops.Loop):
        yield from ((value, op) for value in op.carried)
        yield op, op.count if isinstance(op, ops.For) else op.body.yields[-1]
        yield from ((op, number) for number in getattr(op, "snapshots", ()))
    else:
        yield from ((op, operand) for operand in op.operands)


def _sweep(block: Block, live: set[Node]) -> None:
    block.ops = [op for op in block.ops if op in live]
    for op in (op for op in block.ops if op.regions):
        kept = [result in live for result in op.results]
        if isinstance(op, ops.Loop):
            kept[: len(op.inits)] = carried = [value in live for value in op.carried]
            op.inits, op.body.args = _only(op.inits, carried), _only(op.body.args, [True, *carried])
        if isinstance(op, ops.While):
            kept[-1] = True
        op.results = _only(op.results, kept)
        for region in op.regions:
            region.yields = _only(region.yields, kept)
            _sweep(region, live)


def _only(items: Sequence[Item], kept: Sequence[bool]) -> tuple[Item, ...]:
    return tuple(compress(items, kept))
