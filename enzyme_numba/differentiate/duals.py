"""Copies a function so that some values travel with a dual: a shadow, or a tangent."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import compress

from ..analysis.activity import Activity
from ..errors import refusal
from ..ir import builder as b
from ..ir import ops
from ..ir.core import Block, Op, Value, undef, zero
from ..ir.rewrite import Rewriter
from ..ir.types import holds_floats, is_float, is_reference


def zeros_like(array: Value) -> Value:
    if is_reference(array.element_type) and not isinstance(array.owner, ops.Alloc):
        reason = "cannot differentiate this pullback, whose tape was made outside the derivative."
        raise refusal(b.current_location(), reason, "Call `vjp` in the same function.")
    kind = ops.SharedAlloc if isinstance(array.owner, ops.SharedAlloc) else ops.Alloc
    return b.one(kind(array.element_type, b.shape_of(array), zeroed=True))


def nothing_like(part: Value) -> Value:
    """A zero dual. A part that can have none stands for itself."""
    if not holds_floats(part.type):
        return part
    return zero(part.type) if is_float(part.type) else zeros_like(part)


class WithShadows(Rewriter):
    """Gives arrays shadows, which follow them through views, branches, loops and containers."""

    def __init__(self, activity: Activity) -> None:
        super().__init__()
        self.activity = activity
        self.duals: dict[Value, Value] = {}

    def has_dual(self, value: Value) -> bool:
        return self.activity.has_shadow(value)

    def dual(self, value: Value) -> Value:
        if value in self.duals:
            return self.duals[value]
        return zero(value.type) if is_float(value.type) else undef(value.type)

    def both(self, values: Sequence[Value], paired: Sequence[bool]) -> tuple[Value, ...]:
        return (*self.all(values), *map(self.dual, compress(values, paired)))

    def separate(
        self, values: Sequence[Value], paired: Sequence[bool], both: Iterable[Value]
    ) -> list[Value]:
        """The inverse of `both`: note the duals, and return the copies."""
        both = list(both)
        self.duals.update(zip(compress(values, paired), both[len(values) :], strict=True))
        return both[: len(values)]

    def visit(self, op: Op) -> Sequence[Value]:
        if isinstance(op, ops.Loop):
            return self.loop(op)
        if op.regions:
            paired = [self.has_dual(result) for result in op.results]
            copy = op.mapped(self.__getitem__, lambda block: self.paired_region(block, paired))
            return self.separate(op.results, paired, b.emit(copy))
        results = super().visit(op)
        self.copies.update(zip(op.results, results))
        self.derive(op)
        return results

    def paired_region(self, block: Block, paired: Sequence[bool]) -> Block:
        def body(*args: Value) -> Sequence[Value]:
            self.inline(block, args)
            return self.both(block.yields, paired)

        return b.region([arg.type for arg in block.args], body)

    def loop(self, op: ops.Loop) -> Sequence[Value]:
        kept = len(op.inits)
        paired = [self.has_dual(value) for value in op.carried]
        paired_rest = [self.has_dual(value) for value in op.results[kept:]]

        def body(index: Value, *carried: Value) -> Sequence[Value]:
            self.inline(op.body, [index, *self.separate(op.carried, paired, carried)])
            return self.both(op.updates, paired) + self.both(op.body.yields[kept:], paired_rest)

        types = [value.type for value in (*op.body.args, *compress(op.carried, paired))]
        inits = self.both(op.inits, paired)
        results = b.emit(op.mapped(self.__getitem__).but(inits=inits, body=b.region(types, body)))
        return [
            *self.separate(op.results[:kept], paired, results[: len(inits)]),
            *self.separate(op.results[kept:], paired_rest, results[len(inits) :]),
        ]

    def derive(self, op: Op) -> None:
        """Emit what the duals need for an op without regions that has just been copied."""
        if isinstance(op, ops.Alloc | ops.Opaque):
            for array in filter(self.has_dual, op.results):
                self.duals[array] = zeros_like(self[array])
        elif any(is_reference(v.type) and self.has_dual(v) for v in self.moved_by(op)):
            self.repeat_on_duals(op)

    @staticmethod
    def moved_by(op: Op) -> Sequence[Value]:
        return [op.value] if isinstance(op, ops.Write | ops.MappedWrite) else op.results

    def repeat_on_duals(self, op: Op) -> None:
        """The rule for an op that only moves data."""
        repeated = op.mapped(lambda v: self.dual(v) if holds_floats(v.type) else self[v])
        self.duals.update(zip(op.results, b.emit(repeated)))
