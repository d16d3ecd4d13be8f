"""Splits a `prange` loop that carries products or extremes into chunks that carry their own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..ir import builder as b
from ..ir import ops
from ..ir.core import Function, Op, Value, constant
from ..ir.rewrite import Rewriter
from ..ir.types import I64
from .threads import chunk_bounds


def chunk_reductions(function: Function) -> Function:
    """The loop over chunks carries nothing, so it can use threads in both sweeps."""
    return _Chunker().rewrite(function)


class _Reduction(NamedTuple):
    restarts_at_one: bool  # Or else at the initial value, which can be counted any number of times.
    combine: Callable[[Value, Value], Value]


def _reduction(carried: Value, update: Value, uses: Counter[Value]) -> _Reduction | None:
    op = update.owner
    if uses[update] > 1:
        return None
    if isinstance(op, ops.Apply) and uses[carried] == 1 and carried in op.args:
        if op.name == "mul" or (op.name == "div" and op.args[0] is carried):
            return _Reduction(True, lambda x, y: x * y)
        return (
            _Reduction(False, lambda x, y: b.apply(op.name, x, y))
            if op.name in ("min", "max")
            else None
        )
    if isinstance(op, ops.Select) and isinstance(test := op.condition.owner, ops.Apply):
        arms = (op.if_true, op.if_false)
        plain = uses[carried] == 2 and uses[test.result] == 1 and test.name in ("lt", "le")
        if plain and carried in arms and set(arms) == set(test.args):

            def combine(best: Value, rival: Value) -> Value:
                def pick(values: Sequence[Value]) -> list[Value]:
                    return [best if value is carried else rival for value in values]

                return b.select(b.apply(test.name, *pick(test.args)), *pick(arms))

            return _Reduction(False, combine)
    return None


class _Chunker(Rewriter):
    def visit(self, op: Op) -> Sequence[Value]:
        if isinstance(op, ops.For) and op.parallel and op.carried and not op.descending:
            uses = Counter(op.body.uses())
            found = [_reduction(*pair, uses) for pair in zip(op.carried, op.updates)]
            if all(found):
                return self.chunked(op, [*filter(None, found)])
        return super().visit(op)

    def chunked(self, loop: ops.For, reductions: Sequence[_Reduction]) -> Sequence[Value]:
        count, inits = b.apply("max", self[loop.count], 0), self.all(loop.inits)
        chunks = b.one(ops.ThreadCount())
        partials = [b.alloc(init.type, [chunks]) for init in inits]

        def run(chunk: Value) -> Sequence[Value]:
            start, size = chunk_bounds(chunk, chunks, count)
            starts = [
                constant(1, x.type) if r.restarts_at_one else x for r, x in zip(reductions, inits)
            ]
            found = b.for_loop(
                size, lambda k, *values: self.inline(loop.body, [start + k, *values]), starts
            )
            for partial, value in zip(partials, found):
                b.store(partial, [chunk], value)
            return found[len(partials) :]

        def combine(chunk: Value, *values: Value) -> Sequence[Value]:
            return [r.combine(x, b.load(p, chunk)) for r, x, p in zip(reductions, values, partials)]

        sums = b.emit(ops.For((), b.region([I64], run), count=chunks, parallel=True))
        return [*b.for_loop(chunks, combine, inits), *sums]
