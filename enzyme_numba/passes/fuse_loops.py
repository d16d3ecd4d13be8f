"""Merges neighbouring loops over the same range, so that what they share is moved only once."""

from __future__ import annotations

from collections.abc import Sequence

from ..analysis.aliasing import Aliases
from ..analysis.costs import size
from ..analysis.dependences import Conditions, conditions_for_independence, works_on_elements
from ..analysis.polynomials import Polynomials
from ..ir import builder as b
from ..ir import ops
from ..ir.core import Block, Function, Op, Value
from ..ir.rewrite import Rewriter
from ..ir.types import I64

_LARGEST_BODY = 160  # Beyond this, values no longer stay in registers anyway.


def fuse_loops(function: Function) -> Function:
    _Fuser(function).fuse_in(function.body)
    return function


def _is_plain(loop: ops.For) -> bool:
    if loop.inits or loop.parallel or loop.batch or loop.short or loop.snapshots:
        return False
    return works_on_elements(loop) and not any(map(loop.body.find, (ops.Alloc, ops.While)))


class _Fuser:
    def __init__(self, function: Function) -> None:
        self.aliases, self.polynomials = Aliases(function), Polynomials()

    def fuse_in(self, block: Block) -> None:
        last: ops.For | None = None
        for op in list(block.ops):
            if isinstance(op, ops.For) and _is_plain(op):
                last = (last and self.fused(last, op)) or op
            elif last and not self.can_go_before(op, last):
                last = None
        for region in [region for op in block.ops for region in op.regions]:
            self.fuse_in(region)

    def can_go_before(self, op: Op, loop: ops.For) -> bool:
        reads = isinstance(op, ops.Load) and not self.aliases.writes_to(loop, op.array)
        is_free = op.pure or reads or ops.is_check(op) or type(op) is ops.Alloc
        return is_free and set(loop.results).isdisjoint(op.operands)

    def shape_of(self, loop: ops.For) -> list[object]:
        inner = (self.shape_of(op) for op in loop.body.ops if isinstance(op, ops.For))
        return [self.polynomials[loop.count], *inner]

    def is_worth_it(self, first: ops.For, second: ops.For) -> bool:
        ours, theirs = ({op.array for op in x.body.find(ops.Access)} for x in (first, second))
        is_small = size(first.body) + size(second.body) <= _LARGEST_BODY
        return bool(ours & theirs) and is_small and self.shape_of(first) == self.shape_of(second)

    def fused(self, first: ops.For, second: ops.For) -> ops.For | None:
        """In their place, if its iterations are independent, which leaves any order right."""
        if not (self.is_worth_it(first, second) and set(first.results).isdisjoint(second.uses())):
            return None

        def body(index: Value) -> Sequence[Value]:
            return [term for x in (first, second) for term in Rewriter().inline(x.body, [index])]

        with b.appending(Block(), nested=False):
            b.place(both := second.but(body=b.region([I64], body)))
        if conditions_for_independence(both, self.aliases, self.polynomials) != Conditions():
            return None
        first.parent.ops.remove(first)
        second.results = first.results + second.results
        second.replace_with(both)
        return both
