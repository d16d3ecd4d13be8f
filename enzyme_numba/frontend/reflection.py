"""Unrolls a function that calls itself only to turn its arguments round, as `1 - cdf(-x)` does.

Turning them twice gives the first call again, which could then never return. So two copies of the
body are enough, and those are far smaller and faster than a loop over a stack.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from ..ir import builder as b
from ..ir import ops
from ..ir.core import TRUE, Block, Op, Value, undef
from ..ir.rewrite import Rewriter
from ..ir.types import is_reference
from .values import NotModelled


def emit_reflection(
    body: Block, call: ops.Foreign, args: Sequence[Value]
) -> Sequence[Value] | None:
    """Like `emit_recursion`, but it emits nothing and returns None if two copies are not enough."""
    others = (op for op in body.walk() if not (isinstance(op, ops.Opaque) and op.code is call))
    has_state = any(is_reference(x.type) for x in args) or any(x.effects().external for x in others)
    if not has_state:
        with suppress(NotModelled), b.undone_on_error():
            return _Copy(body, call, [tuple(args)]).inline(body, args)
    return None


class _Copy(Rewriter):
    """`unfinished` holds the arguments of this call and of those around it."""

    def __init__(self, body: Block, call: ops.Foreign, unfinished: list[tuple[Value, ...]]) -> None:
        super().__init__()
        self.body, self.call, self.unfinished = body, call, unfinished

    def visit(self, op: Op) -> Sequence[Value]:
        if not (isinstance(op, ops.Opaque) and op.code is self.call):
            return super().visit(op)
        args = self.all(op.args)
        if args in self.unfinished:
            b.emit(ops.Raise(TRUE, RecursionError, ("a call repeats itself without end",)))
            return [undef(result.type) for result in op.results]
        if len(self.unfinished) > 1:
            raise NotModelled
        return _Copy(self.body, self.call, [*self.unfinished, args]).inline(self.body, args)
