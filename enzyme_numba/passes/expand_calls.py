"""Opens up the opaque ops that a derivative has to pass through, or refuses the program."""

from __future__ import annotations

from collections.abc import Sequence

from ..analysis.activity import Activity
from ..errors import refusal
from ..ir import ops
from ..ir.core import Function, Op, Value
from ..ir.rewrite import Rewriter
from .dead_code import remove_dead_code

_DEEPEST = 32  # Library functions written in terms of each other.


def expand_active_calls(function: Function, inputs: Sequence[int], outputs: slice) -> Function:
    """One op may only look active because of another, so nothing is refused while any expands."""
    function = Rewriter().rewrite(function)
    for _ in range(_DEEPEST):
        body = remove_dead_code(function).body
        activity = Activity(function, [body.args[k] for k in inputs], body.yields[outputs])
        active = [op for op in body.find(ops.Opaque) if activity.needs_rule(op)]
        if not active:
            return function
        expander = _Expander(set(active))
        function = expander.rewrite(function)
        if not expander.progressed:
            break
    code = active[0].code
    raise refusal(active[0].location, f"cannot differentiate {code.name}.", code.way_out)


class _Expander(Rewriter):
    def __init__(self, active: set[ops.Opaque]) -> None:
        super().__init__()
        self.active, self.progressed = active, False

    def visit(self, op: Op) -> Sequence[Value]:
        wanted = isinstance(op, ops.Opaque) and op in self.active
        results = (
            op.code.expand(self.all(op.args)) if wanted and isinstance(op, ops.Opaque) else None
        )
        self.progressed |= results is not None
        return super().visit(op) if results is None else results
