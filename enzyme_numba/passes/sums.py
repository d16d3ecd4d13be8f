"""Finds the sums that nothing reads inside their loop, and which may therefore be reordered."""

from __future__ import annotations

from collections.abc import Sequence

from ..ir import builder as b
from ..ir import ops
from ..ir.core import Function, Op, Value, is_undef, zero
from ..ir.rewrite import Rewriter
from ..ir.types import I64, ScalarType
from .loops import added


def isolate_sums(function: Function) -> Function:
    """Turn each carried value that is only ever added to into a term of its loop."""
    return _Sums().rewrite(function)


def _is_sum(loop: ops.For, place: int) -> bool:
    carried = loop.carried[place]
    if not isinstance(carried.type, ScalarType) or carried.type.kind == "b":
        return False
    partial_sums = {carried}
    if not all(_only_adds(op, partial_sums) for op in loop.body.ops):
        return False
    return [k for k, value in enumerate(loop.body.yields) if value in partial_sums] == [place]


def _only_adds(op: Op, partial_sums: set[Value]) -> bool:
    """Whether `op` does nothing with these but add to them. Its own partial sums join them."""
    among = [operand in partial_sums for operand in op.operands]
    if isinstance(op, ops.Loop):
        places = [k for k, init in enumerate(op.inits) if init in partial_sums]
        partial_sums.update(value for k in places for value in (op.carried[k], op.results[k]))
        inside = all(_only_adds(inner, partial_sums) for inner in op.body.ops)
        yielded = [k for k, value in enumerate(op.body.yields) if value in partial_sums]
        return inside and yielded == places and sum(among) == len(places)
    if op.regions:
        if any(among) or not all(
            _only_adds(inner, partial_sums) for r in op.regions for inner in r.ops
        ):
            return False
        merged = zip(op.results, *(region.yields for region in op.regions))
        return all(_merges(result, arms, partial_sums, op) for result, *arms in merged)
    if isinstance(op, ops.Select):
        return _merges(op.result, [op.if_true, op.if_false], partial_sums, op)
    if isinstance(op, ops.Apply) and sum(among) == 1:
        partial_sums.add(op.result)
        return op.name in ("add", "plus") or (op.name == "sub" and among[0])
    return not any(among)


def _merges(result: Value, arms: Sequence[Value], partial_sums: set[Value], op: Op) -> bool:
    if partial_sums.isdisjoint(arms):
        return True
    partial_sums.add(result)
    return not isinstance(op, ops.Generic) and all(
        arm in partial_sums or is_undef(arm) for arm in arms
    )


class _Sums(Rewriter):
    def visit(self, op: Op) -> Sequence[Value]:
        sums = (
            [k for k in range(len(op.inits)) if _is_sum(op, k)] if isinstance(op, ops.For) else []
        )
        if not (sums and isinstance(op, ops.For)):
            return super().visit(op)
        kept = [k for k in range(len(op.inits)) if k not in sums]
        order = [*kept, *sums, *range(len(op.inits), len(op.results))]

        def body(index: Value, *values: Value) -> Sequence[Value]:
            given = dict(zip(kept, values))
            carried = [
                zero(value.type) if k in sums else given[k] for k, value in enumerate(op.carried)
            ]
            found = self.inline(op.body, [index, *carried])
            return [found[k] for k in order]

        region = b.region([I64, *(op.carried[k].type for k in kept)], body)
        inits = self.all(op.inits)
        loop = op.mapped(self.__getitem__).but(inits=tuple(inits[k] for k in kept), body=region)
        results = dict(zip(order, b.emit(loop)))
        return [added(inits[k], results[k]) if k in sums else results[k] for k in range(len(order))]
