"""Makes one branch of several in a row that ask the same question."""

from __future__ import annotations

from ..ir import ops
from ..ir.core import Block, Function


def merge_branches(function: Function) -> Function:
    _merge_in(function.body)
    return function


def _merge_in(block: Block) -> None:
    last: ops.If | None = None
    for op in list(block.ops):
        if isinstance(op, ops.If):
            last = _merged(last, op) if last and last.condition is op.condition else op
        elif last and not (op.pure and set(last.results).isdisjoint(op.operands)):
            last = None
    for region in [region for op in block.ops for region in op.regions]:
        _merge_in(region)


def _merged(first: ops.If, second: ops.If) -> ops.If:
    """It stands in the place of the second."""
    for early, late in zip(first.regions, second.regions):
        known = dict(zip(first.results, early.yields))
        late.substitute(lambda value: known.get(value, value))
        for op in early.ops:
            op.parent = late
        late.ops, late.yields = early.ops + late.ops, early.yields + late.yields
    for result in first.results:
        result.owner = second
    first.parent.ops.remove(first)
    second.results, second.rare = first.results + second.results, first.rare and second.rare
    return second
