"""Turns the exceptions that a `try` catches into a flag, once no opaque op is left to be opened."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..ir import builder as b
from ..ir import ops
from ..ir.core import TRUE, Block, Function, Op, Value, undef
from ..ir.rewrite import Rewriter
from ..ir.types import BOOL


def lower_try(function: Function) -> Function:
    return _Catcher().rewrite(function)


class _Catcher(Rewriter):
    """Inside a `try`, pure ops run regardless, and the others only while all is `well`."""

    def __init__(self) -> None:
        super().__init__()
        self.well: Value | None = None

    def catching(self, block: Block, args: Sequence[Value] = ()) -> tuple[Value, ...]:
        """Whether the block ran to its end, and then what it yields."""
        outer, self.well = self.well, TRUE
        found = self.inline(block, args)
        well, self.well = self.well, outer
        return well, *found

    def visit(self, op: Op) -> Sequence[Value]:
        if isinstance(op, ops.If) and getattr(op.condition.owner, "code", None) is ops.TRY:

            def attempt() -> Sequence[Value]:
                well, *found = self.catching(op.then)
                return [b.select(well, *pair) for pair in zip(found, op.otherwise.yields)]

            return attempt() if self.well is None else self.guarded(op, lambda: [TRUE, *attempt()])
        if self.well is None or op.pure:
            return super().visit(op)
        if isinstance(op, ops.Raise | ops.CheckIndex):
            copy = op.mapped(self.__getitem__)
            self.well &= ~(copy.fails() if isinstance(copy, ops.CheckIndex) else copy.when)
            return copy.operands[: len(op.results)]
        return self.guarded(op, lambda: self.attempted(op))

    def guarded(self, op: Op, attempt: b.Body) -> Sequence[Value]:
        well = self.well
        assert well is not None
        skipped = [well, *(undef(result.type) for result in op.results)]
        self.well, *found = b.if_else(well, attempt, lambda: skipped)
        return found

    def attempted(self, op: Op) -> Sequence[Value]:
        """Whether the op went well, and then its results."""
        if isinstance(op, ops.If):
            return b.if_else(
                self[op.condition],
                lambda: self.catching(op.then),
                lambda: self.catching(op.otherwise),
            )
        if isinstance(op, ops.Loop):
            return self.loop(op)
        if isinstance(op, ops.Opaque) and op.code.raises:
            kinds = (BOOL, *op.code.result_types)
            code = replace(op.code, result_types=kinds, raises=False, catches=True, has_rule=False)
            well, *found = b.emit(ops.Opaque(code, self.all(op.args)))
            if op.code.has_rule:  # It has no effects, so it can run again, with its rule.
                again = op.mapped(self.__getitem__)
                found = [
                    *b.if_else(well, lambda: b.emit(again), lambda: [undef(x.type) for x in found])
                ]
            return well, *found
        outer, self.well = self.well, None
        results = super().visit(op)
        self.well = outer
        return TRUE, *results

    def loop(self, op: ops.Loop) -> Sequence[Value]:
        """The front end makes only ascending loops without terms."""

        def body(index: Value, _: Value, *carried: Value) -> Sequence[Value]:
            well, *found = self.catching(op.body, [index, *carried])
            more = index + 1 < self[op.count] if isinstance(op, ops.For) else found.pop()
            return [well, *found, well & more]

        inits, types = [TRUE, *self.all(op.inits)], [BOOL, *(x.type for x in op.carried)]
        if isinstance(op, ops.For):
            return b.if_else(
                self[op.count] > 0, lambda: b.while_loop(body, inits, types)[:-1], lambda: inits
            )
        return b.while_loop(body, inits, types)
