"""Carries each sum through its loop, and fuses the additions that are free to fuse."""

from __future__ import annotations

from collections.abc import Sequence

from ..ir import builder as b
from ..ir import ops
from ..ir.core import Function, Op, Value, constant
from ..ir.folding import arguments_of
from ..ir.rewrite import Rewriter
from ..ir.types import is_float


def form_multiply_adds(function: Function) -> Function:
    """Only `plus` fuses. The user's own additions round as they do in Numba, in both sweeps."""
    return _MultiplyAdds().rewrite(function)


def contract_products(function: Function) -> Function:
    """Fuse the user's own additions, as CUDA does. Done first, it holds for both sweeps alike."""
    return _Contractor().rewrite(function)


class _Contractor(Rewriter):
    def visit(self, op: Op) -> Sequence[Value]:
        if isinstance(op, ops.Apply) and op.name in ("add", "sub") and is_float(op.result.type):
            x, y = self.all(op.args)
            if arguments_of(x, "mul") or arguments_of(y, "mul"):
                return [_sum(x, y if op.name == "add" else -y)]
        return super().visit(op)


def _sum(x: Value, y: Value) -> Value:
    if not is_float(x.type):
        return x + y
    for term, other in ((y, x), (x, y)):
        negated = arguments_of(term, "neg")
        if factors := arguments_of(negated[0] if negated else term, "mul"):
            return b.apply("muladd", -factors[0] if negated else factors[0], factors[1], other)
    return x + y


class _MultiplyAdds(Rewriter):
    def visit(self, op: Op) -> Sequence[Value]:
        if isinstance(op, ops.Apply) and op.name == "plus":
            return [_sum(*self.all(op.args))]
        if not (isinstance(op, ops.For) and op.terms):
            return super().visit(op)
        return self.summing(op, [constant(0, term.type) for term in op.terms])

    def summing(self, loop: ops.For, starts: Sequence[Value]) -> Sequence[Value]:
        kept = len(loop.inits)

        def body(index: Value, *carried: Value) -> Sequence[Value]:
            self.copies.update(zip(loop.body.args, (index, *carried[:kept])))
            totals, waiting = list(carried[kept:]), dict(enumerate(loop.terms))
            for op in loop.body.ops:
                if isinstance(op, ops.For) and self.can_continue(op, loop):
                    self.copies.update(zip(op.results, totals := [*self.summing(op, totals)]))
                    waiting = {}
                    continue
                self.run([op])
                # Added at once, a term frees its registers.
                for k in [k for k, term in waiting.items() if term in op.results]:
                    totals[k] = _sum(totals[k], self[waiting.pop(k)])
            for k, term in waiting.items():
                totals[k] = _sum(totals[k], self[term])
            return [*self.all(loop.updates), *totals]

        inits, types = [*self.all(loop.inits), *starts], [result.type for result in loop.results]
        return b.for_loop(self[loop.count], body, inits, loop.descending, types)

    @staticmethod
    def can_continue(inner: ops.For, outer: ops.For) -> bool:
        """Whether it may add to the outer sums. In lanes, there are enough to hide the wait."""
        uses = [x for x in outer.body.uses() if x in inner.results]
        is_all = inner.results == outer.terms == tuple(uses) and not inner.inits
        return is_all and uses[0].lanes > 1
