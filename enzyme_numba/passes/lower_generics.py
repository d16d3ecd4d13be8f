"""Turns generics, once their `add_to`s are gone, into nested loops with loads and stores."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ..ir import builder as b
from ..ir import ops
from ..ir.core import ZERO, Function, Op, Value
from ..ir.rewrite import Rewriter


def lower_generics(function: Function) -> Function:
    return _GenericLowerer().rewrite(function)


def _loop_order(op: ops.Generic) -> list[int]:
    """Outermost first. Where order is free, iterators that move along late axes go inside."""
    if "sequential" in op.iterators:
        return list(range(len(op.extents)))
    from_the_end: Counter[int] = Counter()
    for access in (access for access in op.body.find(ops.MappedAccess) if access.nest is op):
        for distance, row in enumerate(reversed(access.map.rows)):
            from_the_end.update({d: distance for d, step in enumerate(row[1:]) if step is not ZERO})
    return sorted(range(len(op.extents)), key=lambda d: -from_the_end[d])


class _GenericLowerer(Rewriter):
    def visit(self, op: Op) -> Sequence[Value]:
        if isinstance(op, ops.Generic):
            return self.nest(op, _loop_order(op), {})
        if not isinstance(op, ops.Element | ops.Assign):
            return super().visit(op)
        copy = op.mapped(self.__getitem__)
        indices = copy.map(self.all(op.nest.body.args))
        if isinstance(copy, ops.Assign):
            return b.emit(ops.Store(copy.array, indices, copy.value))
        return b.emit(ops.Load(copy.array, indices))

    def nest(self, op: ops.Generic, order: list[int], point: dict[int, Value]) -> Sequence[Value]:
        if not order:
            return self.inline(op.body, [point[d] for d in sorted(point)])
        outer, *inner = order
        backwards = isinstance(op, ops.GenericAdjoint) and op.iterators[outer] == "sequential"
        return b.for_loop(
            self[op.extents[outer]],
            lambda index: self.nest(op, inner, point | {outer: index}),
            descending=backwards,
        )
