"""Computes strong-zero products as plain ones, and again with their guards only if a NaN came out.

The two can differ only where the plain product is NaN, and arithmetic passes a NaN on. So one test
of the values that leave a stretch of arithmetic stands in for a guard on each product in it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ..analysis.aliasing import Aliases
from ..analysis.costs import own_cost
from ..ir import builder as b
from ..ir import ops
from ..ir.core import ONE, TRUE, Block, Function, Op, Value
from ..ir.rewrite import Rewriter
from ..ir.types import is_float

_PASSES_NAN_ON = {"strong_mul", "mul", "plus", "add", "sub", "neg"}
_LONGEST_STRETCH = 64  # Its results stay in registers, or are spilled, until the test.


def speculate_products(function: Function) -> Function:
    return _Speculator(function).rewrite(function)


def _is_strong(op: Op) -> bool:
    return isinstance(op, ops.Apply) and op.name == "strong_mul"


def _shared_factors(op: Op) -> list[Value]:
    """A product is exact if a factor is finite and not zero, which can be asked before the loop."""
    loops = (x for x in op.ancestors() if isinstance(x, ops.Loop))
    loop = next(loops, None) if _is_strong(op) else None
    return [x for x in op.operands if x.lanes == 1 and not loop.encloses(x)] if loop else []


def _is_arithmetic(op: Op) -> bool:
    return isinstance(op, ops.Apply) and op.name in _PASSES_NAN_ON and is_float(op.result.type)


class _Speculator(Rewriter):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.aliases, self.use_count = Aliases(function), Counter(function.body.uses())

    def inline(self, block: Block, args: Sequence[Value] = ()) -> tuple[Value, ...]:
        if block.owner is None:
            return super().inline(block, args)
        self.copies.update(zip(block.args, args, strict=True))
        early, stretch, writes, doubtful = list[Op](), list[Op](), list[Op](), set[Value]()
        for op in block.ops:
            depends = not doubtful.isdisjoint(op.operands)
            joins = _is_strong(op) or (depends and (_is_arithmetic(op) or _selects_floats(op)))
            waits = isinstance(op, ops.Write) and is_float(op.value.type)
            full = joins and sum(map(own_cost, stretch)) > _LONGEST_STRETCH
            if full or not (joins or waits or self.can_go_first(op, depends, writes)):
                self.flush(early, stretch, writes)
                early, stretch, writes, doubtful = [], [], [], set()
                joins = _is_strong(op)
            if joins:
                stretch.append(op)
                doubtful.add(op.result)
            elif waits:
                writes.append(op)
            else:
                self.run([op])
                early.append(op)
        self.flush(early, stretch, writes)
        return self.all(block.yields)

    def can_go_first(self, op: Op, depends: bool, writes: Sequence[Op]) -> bool:
        if isinstance(op, ops.Load):
            return not (depends or any(self.aliases.writes_to(write, op.array) for write in writes))
        return op.pure and not depends

    def flush(self, early: Sequence[Op], stretch: Sequence[Op], writes: Sequence[Op]) -> None:
        inner_uses = Counter(operand for op in stretch for operand in op.operands)
        leaving = [op.result for op in stretch if self.use_count[op.result] > inner_uses[op.result]]
        at_risk = set[Value]()
        for op in stretch:
            if (_is_strong(op) and not _shared_factors(op)) or not at_risk.isdisjoint(op.operands):
                at_risk.add(op.result)
        witnessed, tested = set[Value](), []
        for op in reversed(stretch):
            if op.result in leaving and op.result in at_risk - witnessed:
                tested.append(op.result)
                witnessed.add(op.result)
            if op.result in witnessed and _is_arithmetic(op):
                witnessed.update(op.operands)
        if stretch:
            self.speculate(_reloaded(early), stretch, leaving, tested)
        self.run(writes)

    def speculate(
        self,
        again: Sequence[Op],
        stretch: Sequence[Op],
        leaving: Sequence[Value],
        tested: Sequence[Value],
    ) -> None:
        for op in stretch:
            copy = op.mapped(self.__getitem__)
            self.copies[op.result] = b.one(copy.but(name="mul") if _is_strong(op) else copy)
        plain = self.all(leaving)

        def guarded() -> Sequence[Value]:
            copier = Rewriter({x: self[x] for op in (*again, *stretch) for x in op.operands})
            copier.run([*again, *stretch])
            return copier.all(leaving)

        doubt = b.any_lane(b.any_of(value.differs(value) for value in self.all(tested)))
        for factor in self.all(x for op in stretch for x in _shared_factors(op)):
            doubt |= factor.equals(0) | (factor - factor).differs(0)
        self.copies.update(zip(leaving, b.if_else(doubt, guarded, lambda: plain, rare=True)))


def _reloaded(some_ops: Sequence[Op]) -> list[Op]:
    """Loads of lanes, and cheap work on them. Done again, they need no registers until the test."""
    found, fresh = [], set[Value]()
    for op in some_ops:
        is_cheap = _is_arithmetic(op) and not fresh.isdisjoint(op.operands)
        if is_cheap or (isinstance(op, ops.Load) and op.steps[-1:] == (ONE,) and op.mask is TRUE):
            found.append(op)
            fresh.add(op.result)
    return found


def _selects_floats(op: Op) -> bool:
    return isinstance(op, ops.Select) and is_float(op.result.type)
