"""Carries each sum through its loop, and fuses the additions that are free to fuse."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ..ir import builder as b
from ..ir import ops
from ..ir.core import Block, Function, Op, Value, constant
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
            totals = self.adding(loop.body, dict(enumerate(loop.terms)), carried[kept:])
            return [*self.all(loop.updates), *totals]

        inits, types = [*self.all(loop.inits), *starts], [result.type for result in loop.results]
        return b.for_loop(self[loop.count], body, inits, loop.descending, types)

    def adding(self, block: Block, terms: dict[int, Value], sums: Sequence[Value]) -> list[Value]:
        """Copy a block, and add each term to its sum at once, which frees registers."""
        totals, uses = list(sums), Counter(block.uses() if terms else ())
        for op in block.ops:
            own = {k: terms.pop(k) for k, term in list(terms.items()) if term in op.results}
            only_here = own and all(uses[term] == 1 for term in own.values())
            if only_here and isinstance(op, ops.For) and _can_continue(op, own, totals):
                for k, total in zip(own, self.summing(op, [totals[k] for k in own])):
                    totals[k] = total
            elif only_here and isinstance(op, ops.If) and not op.rare:
                totals = self.adding_in_arms(op, own, totals)
            else:
                self.run([op])
                for k, term in own.items():
                    totals[k] = _sum(totals[k], self[term])
        for k, term in terms.items():
            totals[k] = _sum(totals[k], self[term])
        return totals

    def adding_in_arms(self, op: ops.If, terms: dict[int, Value], sums: list[Value]) -> list[Value]:
        """An arm that yields zero then does nothing."""
        others = [k for k, result in enumerate(op.results) if result not in terms.values()]

        def arm(block: Block) -> Block:
            def body() -> Sequence[Value]:
                own = {k: block.yields[op.results.index(term)] for k, term in terms.items()}
                totals = self.adding(block, own, sums)
                return [*(self[block.yields[k]] for k in others), *totals]

            return b.region((), body)

        found = b.emit(op.mapped(self.__getitem__, arm))
        self.copies.update(zip((op.results[k] for k in others), found))
        return [*found[len(others) :]]


def _can_continue(inner: ops.For, terms: dict[int, Value], sums: Sequence[Value]) -> bool:
    """Whether it may add to the outer sums. In lanes, there are enough to hide the wait."""
    are_wide = all(1 < term.lanes >= sums[k].lanes for k, term in terms.items())
    return are_wide and inner.results == (*terms.values(),) and not inner.inits
