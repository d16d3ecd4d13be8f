"""Leaves only the winning iteration of a search for an extreme to be differentiated."""

from __future__ import annotations

from collections.abc import Sequence

from ..analysis.activity import Activity
from ..analysis.extremes import Search, any_search_in
from ..ir import builder as b
from ..ir import ops
from ..ir.core import Function, Op, Value, constant
from ..ir.rewrite import Rewriter
from ..ir.types import is_float
from .dead_code import remove_dead_code


def isolate_extremes(
    function: Function, inputs: Sequence[int], outputs: slice = slice(1)
) -> Function:
    """The search becomes inactive and notes the winner, whose candidate is then computed again."""
    body = function.body
    activity = Activity(function, [body.args[k] for k in inputs], body.yields[outputs])
    return remove_dead_code(_Extremes(activity).rewrite(function))


def use_known_values(function: Function) -> Function:
    """After the last derivative, a search's own results spare computing the winner's again."""
    for op in function.body.find(ops.Apply):
        if op.name == "known":
            Rewriter.replace(op, lambda: op.args[:1])
    return function


class _Extremes(Rewriter):
    def __init__(self, activity: Activity) -> None:
        super().__init__()
        self.activity = activity

    def visit(self, op: Op) -> Sequence[Value]:
        search = any_search_in(op) if isinstance(op, ops.For) else None
        if isinstance(op, ops.For) and search and self.is_worth_it(op, search):
            return self.isolated(op, search)
        return super().visit(op)

    def is_worth_it(self, loop: ops.For, search: Search) -> bool:
        """One iteration can be repeated on its own if the loop writes only to its own arrays."""
        repeatable = all(map(loop.encloses, self.activity.aliases.written_by(loop)))
        repeatable &= not any(op.effects().external for op in loop.walk())
        numbers = all(
            is_float(value.type) or not self.activity.has_shadow(value) for value in loop.carried
        )
        return repeatable and numbers and self.activity.is_active(loop.results[search.place])

    def isolated(self, loop: ops.For, search: Search) -> Sequence[Value]:
        def detached(values: Sequence[Value]) -> list[Value]:
            return [b.apply("detach", x) if is_float(x.type) else x for x in values]

        def body(index: Value, winner: Value, *carried: Value) -> Sequence[Value]:
            terms = self.inline(loop.body, [index, *carried])[len(carried) :]
            candidates, args = detached(self.all(search.candidates)), search.test.args
            pair = {loop.carried[search.place]: carried[search.place]}
            test = b.apply(search.test.name, *(pair.get(x, candidates[search.place]) for x in args))
            better = test if search.replaces else ~test
            choices = zip((index, *candidates), (winner, *carried))
            return [*(b.select(better, new, old) for new, old in choices), *terms]

        def again() -> Sequence[Value]:
            self.inline(loop.body, [winner, *inits])
            return self.all(search.candidates)

        inits = self.all(loop.inits)
        types = [loop.index.type, *(value.type for value in loop.carried)]
        winner, *results = b.for_loop(
            self[loop.count], body, [constant(-1), *detached(inits)], types=types
        )
        pairs = zip(results, b.if_else(winner >= 0, again, lambda: inits))
        found = [b.apply("known", x, y) if is_float(x.type) else x for x, y in pairs]
        return [*found, *results[len(inits) :]]
