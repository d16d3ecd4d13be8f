"""Runs a small `while` loop again as a counted one, so that its tape need not grow.

Lanes can share a tape whose length is known in advance, which outweighs the second run.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..analysis.activity import Activity
from ..analysis.flows import reachable
from ..ir import builder as b
from ..ir import ops
from ..ir.core import Function, Op, Value
from ..ir.rewrite import Rewriter
from ..ir.types import ScalarType, is_float


def recount_searches(function: Function, activity_in: Callable[[Function], Activity]) -> Function:
    loops = [op for op in function.body.find(ops.While) if _may_share_lanes(op)]
    if not loops:
        return function
    activity = activity_in(function)
    chosen = {x for x in loops if _converges(x, activity) and not activity.aliases.written_by(x)}
    return _Recounter(chosen).rewrite(function) if chosen else function


def _converges(loop: ops.While, activity: Activity) -> bool:
    """One that follows a clock instead may be long, and should meet `tape_limit` as it goes."""
    operands = {result: op.operands for op in loop.body.walk() for result in op.results}
    return any(map(activity.is_active, reachable(loop.body.yields[-1:], operands)))


def _may_share_lanes(loop: ops.While) -> bool:
    numbers = all(isinstance(value.type, ScalarType) for value in loop.body.definitions())
    is_plain = not any(isinstance(op, ops.Opaque | ops.While) for op in loop.body.walk())
    outer = [op for op in loop.ancestors() if isinstance(op, ops.For) and not op.inits]
    return numbers and is_plain and bool(outer) and not ops.launch_around(loop)


class _Recounter(Rewriter):
    def __init__(self, loops: set[ops.While]) -> None:
        super().__init__()
        self.loops = loops

    def visit(self, op: Op) -> Sequence[Value]:
        found = super().visit(op)
        if not (isinstance(op, ops.While) and op in self.loops):
            return found
        *values, count = found
        again = b.for_loop(count, lambda *args: self.inline(op.body, args)[:-1], self.all(op.inits))
        pairs = zip(values, again)
        return [*(b.apply("graft", x, y) if is_float(x.type) else x for x, y in pairs), count]
