"""Once nothing more will be differentiated, a function with rules is a helper like any other."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..frontend.custom_calls import CustomCall
from ..ir.core import Function, Op, Value
from ..ir.rewrite import Rewriter


def inline_custom_calls(
    function: Function, adapt: Callable[[Function], Function] = lambda body: body
) -> Function:
    """This lets the loops around them run in lanes, or on a GPU."""

    class Inliner(Rewriter):
        def visit(self, op: Op) -> Sequence[Value]:
            if isinstance(op, CustomCall) and op.body:
                return Rewriter().inline(adapt(op.body).body, self.all(op.args))
            return super().visit(op)

    return Inliner().rewrite(function) if function.body.find(CustomCall) else function
