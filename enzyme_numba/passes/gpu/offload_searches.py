"""Lets threads share a long search for an extreme.

Each searches a chunk, starting from the initial values. Their winners are then searched in the
order of the chunks, so ties and NaNs end as they would have.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

from ...analysis.extremes import Search, search_in
from ...analysis.sharing import sharing_of_memory
from ...ir import builder as b
from ...ir import ops
from ...ir.core import Function, Op, Value
from ...ir.rewrite import Rewriter
from ...ir.types import I64, is_reference
from ..threads import chunk_bounds
from .offload_nests import Nests

ROUNDS = (32768, 128)  # The most chunks in each launch. One thread searches what the last leaves.
Step = Callable[..., Sequence[Value]]


def share_searches(function: Function) -> Function:
    return _Sharer(function).rewrite(function)


def _search_through(loop: ops.For) -> tuple[ops.For, Search] | None:
    """The search that a loop is, or that it only hands its values to, and that search's loop."""
    if search := search_in(loop):
        return loop, search
    inner, uses = loop.updates[0].owner, Counter(loop.body.uses())
    if not isinstance(inner, ops.For) or loop.descending or inner.inits != loop.carried:
        return None
    hands_over = all(uses[value] == 1 for value in (*loop.carried, *loop.updates))
    is_whole = hands_over and inner.results[: len(inner.inits)] == loop.updates
    return _search_through(inner) if is_whole else None


class _Sharer(Rewriter):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.nests = Nests(function)

    def visit(self, op: Op) -> Sequence[Value]:
        if isinstance(op, ops.Launch) or self.nests[op]:
            return self.copy(op)
        if isinstance(op, ops.For) and op.carried and (found := _search_through(op)):
            sharing = sharing_of_memory(op, self.nests.aliases, self.nests.polynomials, atomic=True)
            if sharing and not any(is_reference(value.type) for value in op.carried):
                count = self[op.count]
                is_worth_it = sharing.conditions.emit(self, count) & (count > ROUNDS[-1])
                return b.if_else(
                    is_worth_it, lambda: self.shared(op, *found), lambda: self.copy(op)
                )
        return super().visit(op)

    def copy(self, op: Op) -> Sequence[Value]:
        return Rewriter(self.copies).visit(op)

    def shared(self, loop: ops.For, innermost: ops.For, search: Search) -> Sequence[Value]:
        inits, count, copier = self.all(loop.inits), self[loop.count], Rewriter(self.copies)

        def among(winners: Sequence[Value]) -> Step:
            def step(k: Value, *best: Value) -> Sequence[Value]:
                rivals, own = [b.load(x, k) for x in winners], innermost.carried[search.place]
                pair = ((best if x is own else rivals)[search.place] for x in search.test.args)
                better = b.apply("lt", *pair)
                return [b.select(better, new, old) for new, old in zip(rivals, best)]

            return step

        step: Step = lambda *args: copier.inline(loop.body, args)  # noqa: E731
        sums: list[Value] = []
        for most in ROUNDS:
            chunks = b.apply("min", count, most)
            winners = [b.alloc(init.type, [chunks]) for init in inits]
            sums += _in_chunks(step, inits, count, winners)
            step, count = among(winners), chunks
        return [*b.for_loop(count, step, inits), *sums]


def _in_chunks(
    step: Step, inits: Sequence[Value], count: Value, winners: Sequence[Value]
) -> Sequence[Value]:
    (chunks,) = b.shape_of(winners[0])

    def search(chunk: Value) -> Sequence[Value]:
        start, size = chunk_bounds(chunk, chunks, count)
        found = b.for_loop(size, lambda k, *best: step(start + k, *best), inits)
        for array, value in zip(winners, found):
            b.store(array, [chunk], value)
        return found[len(winners) :]

    return b.emit(ops.For((), b.region([I64], search), count=chunks, parallel=True))
