"""Turns the ladder of branches that `if a and b: ... else: ...` becomes back into one branch.

A thread's work then sits in one place, where it can be reversed at once and with no tape.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import pairwise, starmap

from ...analysis.costs import own_cost
from ...ir import builder as b
from ...ir import ops
from ...ir.core import Block, Function, Op, Value
from ...ir.folding import arguments_of
from ...ir.rewrite import Rewriter

_MOST_WASTED = 12


def join_conditions(function: Function) -> Function:
    """Innermost first, so that a whole ladder folds up."""
    for op in reversed(function.body.find(ops.If)):
        arm = _only_busy_arm(op)
        busy = [inner for inner in arm.ops if not inner.pure] if arm else []
        if arm and len(busy) == 1 and isinstance(nested := busy[0], ops.If):
            wasted = sum(own_cost(inner) for inner in arm.ops if inner.pure)
            if _only_busy_arm(nested) and wasted <= _MOST_WASTED:
                Rewriter.replace(op, lambda: _Joiner(_taken(op, arm), nested).results(op, arm))
    return function


def _only_busy_arm(op: ops.If) -> Block | None:
    busy = [arm for arm in op.regions if arm.ops]
    return busy[0] if len(busy) == 1 else None


def _taken(op: ops.If, arm: Block) -> Value:
    return op.condition if arm is op.then else ~op.condition


class _Joiner(Rewriter):
    def __init__(self, outer: Value, inner: ops.If) -> None:
        super().__init__()
        self.outer, self.inner = outer, inner

    def results(self, op: ops.If, arm: Block) -> list[Value]:
        found = self.inline(arm)
        pairs = zip(*(found if region is arm else region.yields for region in op.regions))
        return [b.select(op.condition, x, y) for x, y in pairs]

    def visit(self, op: Op) -> Sequence[Value]:
        if op is not self.inner:
            return super().visit(op)
        busy, idle = sorted(op.regions, key=lambda arm: not arm.ops)
        own = self[op.condition] if busy is op.then else ~self[op.condition]
        return b.if_else(self.outer & own, lambda: self.inline(busy), lambda: self.all(idle.yields))


def nest_alternatives(function: Function) -> Function:
    """A branch that one arm of the branch before it rules out moves into the other arm."""
    unexplored = [function.body]
    while unexplored:
        block = unexplored.pop()
        while any(starmap(_nested, pairwise(op for op in block.ops if not op.pure))):
            pass
        unexplored += (region for op in block.ops for region in op.regions)
    return function


def _terms(condition: Value, holds: bool) -> set[tuple[Value, bool]]:
    """Tests that together say whether `condition` is `holds`."""
    if negated := arguments_of(condition, "not"):
        return _terms(negated[0], not holds)
    parts = arguments_of(condition, "and" if holds else "or")
    return set().union(*(_terms(part, holds) for part in parts)) or {(condition, holds)}


def _nested(first: Op, second: Op) -> bool:
    if not (isinstance(first, ops.If) and isinstance(second, ops.If)):
        return False
    block, busy = first.parent, _only_busy_arm(second)
    between = block.ops[block.ops.index(first) + 1 : block.ops.index(second)]
    if busy is None or any(value in first.results for op in between for value in op.operands):
        return False
    needed = _terms(second.condition, busy is second.then)

    def rules_out(arm: Block) -> bool:
        known = _terms(first.condition, arm is first.then)
        return any(_terms(test, not holds) <= known for test, holds in needed)

    def with_second(arm: Block) -> list[Value]:
        copier = Rewriter()
        own = copier.inline(arm)
        copier.copies.update(zip(first.results, own))
        idle = next(region for region in second.regions if region is not busy)
        return [*own, *(copier.inline(idle) if rules_out(arm) else copier.visit(second))]

    if not any(map(rules_out, first.regions)):
        return False
    with b.inserting(block, block.ops.index(second)), b.located(first.location):
        then, otherwise = (partial(with_second, arm) for arm in first.regions)
        joined = b.if_else(first.condition, then, otherwise)
    results = dict(zip((*first.results, *second.results), joined))
    block.ops.remove(first)
    block.ops.remove(second)
    block.substitute(lambda value: results.get(value, value))
    return True
