"""Replaces branches that do little by selects."""

from __future__ import annotations

from collections.abc import Sequence

from ..analysis.costs import own_cost, size
from ..analysis.polynomials import Polynomials
from ..ir import builder as b
from ..ir import ops
from ..ir.core import FALSE, TRUE, Block, Constant, Function, Op, Value
from ..ir.rewrite import Recomputer, Rewriter
from ..ir.types import I64, is_float, is_reference

_MOST_WASTED = 12  # Less than a wrong guess by the processor costs.


def simplify_branches(function: Function) -> Function:
    return _Branches().rewrite(function)


def _can_always_run(block: Block) -> bool:
    harmless = ops.Raise | ops.Apply | ops.Cast | ops.Select | ops.Dim | ops.Extract | ops.Reduce
    return all(isinstance(op, harmless) for op in block.ops)


def _only_branch(then: Block, otherwise: Block) -> ops.If | None:
    """The inner one of `if a: if b: ...`, if it is as well to ask `if a and b`."""
    inner = then.ops[-1] if then.ops else None
    if not isinstance(inner, ops.If) or otherwise.ops or inner.otherwise.ops:
        return None
    is_same = then.yields == inner.results and otherwise.yields == inner.otherwise.yields
    tests = then.ops[:-1]
    is_cheap = all(op.pure for op in tests) and sum(map(own_cost, tests)) <= _MOST_WASTED
    return inner if is_same and is_cheap and not inner.rare else None


def _guarded_loop(condition: Value, then: Block, otherwise: Block) -> ops.For | None:
    """One that would not run anyway if the condition failed, such as a `while` leaves."""
    loops, test = [op for op in then.ops if not op.pure], condition.owner
    if otherwise.ops or len(loops) != 1 or not isinstance(loop := loops[0], ops.For):
        return None
    if not (isinstance(test, ops.Apply) and test.name in ("lt", "le") and test.args[0].type == I64):
        return None
    untouched = dict(zip(loop.results, loop.inits))
    pairs = zip(then.yields, otherwise.yields)
    if any(is_reference(x.type) and untouched.get(x) is not y for x, y in pairs):
        return None
    of = Polynomials()
    room = of[test.args[1]] - of[test.args[0]] + (test.name == "le")
    return loop if of[loop.count] == room else None


def _take_common_store(then: Block, otherwise: Block) -> ops.Store | None:
    """If both end by setting one element, they yield its value instead. Returns the store."""
    first, second = (arm.ops[-1] if arm.ops else None for arm in (then, otherwise))
    if not (type(first) is ops.Store and type(second) is ops.Store and is_float(first.value.type)):
        return None
    of = Polynomials()
    places = [(op.array, op.mask, op.lanes, of.indices(op)) for op in (first, second)]
    if places[0] != places[1] or first.lanes > 1:
        return None
    reads = (op for arm in (then, otherwise) for op in arm.find(ops.Load))
    if any(op.array is first.array and of.indices(op) == of.indices(first) for op in reads):
        return None  # They may be accumulations, whose order is free.
    outside = Recomputer(lambda value: value.block is not then)
    if not all(map(outside.can_make, first.indices)) or then in (
        first.array.block,
        first.mask.block,
    ):
        return None
    for arm, store in ((then, first), (otherwise, second)):
        arm.ops.pop()
        arm.yields += (store.value,)
    return first.but(indices=outside.all(first.indices))


def _is_steady(op: ops.If) -> bool:
    """Whether it works out the same integers in all iterations. As selects, they can be hoisted."""
    loop = next((outer for outer in op.ancestors() if isinstance(outer, ops.Loop)), None)
    if not (loop and op.results) or any(result.type != I64 for result in op.results):
        return False
    return not any(map(loop.encloses, (op.condition, *op.captures())))


def _factored(condition: Value, x: Value, y: Value, in_arms: list[Op]) -> Value:
    """`a + k if condition else b + k` is `(a if condition else b) + k`, and so on inwards."""
    first, second = x.owner, y.owner
    if isinstance(first, ops.Apply) and isinstance(second, ops.Apply) and is_float(x.type):
        pairs = list(zip(first.args, second.args))
        alike = first.name == second.name and sum(p is not q for p, q in pairs) == 1
        if alike and first in in_arms and second in in_arms:
            return b.apply(first.name, *(_factored(condition, p, q, in_arms) for p, q in pairs))
    return b.select(condition, x, y)


class _Branches(Rewriter):
    def visit(self, op: Op) -> Sequence[Value]:
        if not isinstance(op, ops.If) or isinstance(self[op.condition], Constant):
            return super().visit(op)
        condition = self[op.condition]
        arms = [self.arm(op, region, known) for region, known in zip(op.regions, (TRUE, FALSE))]
        if (store := _take_common_store(*arms)) is not None:
            *results, value = self.choose(op, condition, arms)
            b.emit(store.but(value=value))
            return results
        return self.choose(op, condition, arms)

    def choose(self, op: ops.If, condition: Value, arms: Sequence[Block]) -> Sequence[Value]:
        is_cheap = sum(map(size, arms)) <= _MOST_WASTED
        if all(map(_can_always_run, arms)) and (is_cheap or _is_steady(op)):
            start = len((block := b.open_blocks()[-1]).ops)
            both = [_Speculator(c).inline(arm) for c, arm in zip((condition, ~condition), arms)]
            return [_factored(condition, x, y, block.ops[start:]) for x, y in zip(*both)]
        if (loop := _guarded_loop(condition, *arms)) is not None:
            untouched = dict(zip(loop.results, loop.inits))
            same = [untouched.get(x) is y for x, y in zip(arms[0].yields, arms[1].yields)]
            found = zip(same, Rewriter().inline(arms[0]), arms[1].yields)
            return [x if is_same else b.select(condition, x, y) for is_same, x, y in found]
        if (inner := _only_branch(*arms)) is not None:
            copier = Rewriter()
            copier.run(arms[0].ops[:-1])
            both_hold = condition & copier[inner.condition]
            return b.emit(ops.If(both_hold, copier.region(inner.then), arms[1]))
        results = b.emit(op.but(condition=condition, then=arms[0], otherwise=arms[1]))
        return [
            result if x.block in arms or y.block in arms else b.select(condition, x, y)
            for result, x, y in zip(results, arms[0].yields, arms[1].yields)
        ]

    def arm(self, op: ops.If, region: Block, known: Value) -> Block:
        outside, self.copies[op.condition] = self[op.condition], known
        arm = self.region(region)
        self.copies[op.condition] = outside
        return arm


class _Speculator(Rewriter):
    """Copies an arm so that it runs regardless, and raises only if it would have been taken."""

    def __init__(self, taken: Value) -> None:
        super().__init__()
        self.taken = taken

    def visit(self, op: Op) -> Sequence[Value]:
        if isinstance(op, ops.Raise):
            return b.emit(op.but(when=self[op.when] & self.taken))
        return super().visit(op)
