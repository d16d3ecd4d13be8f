"""Finds the lengths that stay the same while arrays are swapped, chosen or replaced in loops."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from ..analysis.flows import flows, reachable
from ..ir import builder as b
from ..ir import ops
from ..ir.core import Function, Op, Value, is_undef
from ..ir.rewrite import Rewriter
from ..ir.types import ArrayType

Length = Value | tuple[Value, int]  # A number, or an axis of an array.


def propagate_shapes(function: Function) -> Function:
    """Checks and caches can then leave those loops too."""
    return _Shapes(function).rewrite(function)


class _Shapes(Rewriter):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.sources: dict[Length, list[Length]] = defaultdict(list)
        self.merged_by: dict[Length, Op] = {}
        for op in function.body.walk():
            for source, target in flows(op):
                for axis in range(target.type.ndim) if isinstance(target.type, ArrayType) else ():
                    self.sources[target, axis] += [] if is_undef(source) else [(source, axis)]
                    self.merged_by[target, axis] = op
            if isinstance(op, ops.Alloc | ops.Alias):
                self.sources.update({(op.result, k): [n] for k, n in enumerate(op.shape)})
            elif isinstance(op, ops.Dim):
                self.sources[op.result] = [(op.array, op.axis)]
            elif isinstance(op, ops.Select) and not isinstance(op.result.type, ArrayType):
                self.sources[op.result] = [op.if_true, op.if_false]

    def visit(self, op: Op) -> Sequence[Value]:
        if not (isinstance(op, ops.Dim) and (op.array, op.axis) in self.merged_by):
            return super().visit(op)
        found = reachable([(op.array, op.axis)], self.sources)
        origin, *others = [length for length in found if length not in self.sources] or [op.result]
        value = origin[0] if isinstance(origin, tuple) else origin
        mergers = (self.merged_by[length] for length in found if length in self.merged_by)
        if others or value is op.result or any(merger.encloses(value) for merger in mergers):
            return super().visit(op)
        return [b.shape_of(self[value])[origin[1]] if isinstance(origin, tuple) else self[value]]
