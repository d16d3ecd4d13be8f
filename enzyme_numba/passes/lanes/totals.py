"""Keeps a sum in its lanes while outer loops only add to it, and adds the lanes up once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce

from ...ir import builder as b
from ...ir import ops
from ...ir.core import Function, Op, Value, is_zero, zero
from ...ir.folding import arguments_of
from ...ir.rewrite import Rewriter
from ...ir.types import is_float
from ..loops import added

_DEEPEST = 6  # Sums may share their terms, so a full search could take exponential time.


def defer_totals(function: Function) -> Function:
    return _Deferrer().rewrite(function)


def _parts(term: Value, depth: int = _DEEPEST) -> list[tuple[int, Value]]:
    """Values that add up to `term`, each with the number of lanes in which it does so."""
    if isinstance(op := term.owner, ops.Reduce) and op.combine == "add" and is_float(term.type):
        return [(op.lanes, op.value)]
    negated = arguments_of(term, "neg")
    args = negated or arguments_of(term, "plus") if depth else ()
    found = [part for arg in args for part in _parts(arg, depth - 1)]
    if all(lanes == 1 for lanes, _ in found):
        return [(1, term)]
    return [(lanes, -part if negated else part) for lanes, part in found]


class _Deferrer(Rewriter):
    def visit(self, op: Op) -> Sequence[Value]:
        if isinstance(op, ops.If) and not op.rare:
            return self.out_of_arms(op)
        if not (isinstance(op, ops.For) and op.terms) or any(x.lanes > 1 for x in op.terms):
            return super().visit(op)
        kept, places = len(op.inits), list[tuple[int, int]]()

        def body(*args: Value) -> Sequence[Value]:
            found, groups = self.inline(op.body, args), defaultdict(list)
            for k, term in enumerate(found[kept:]):
                for lanes, part in _parts(term):
                    groups[k, lanes].append(part)
            places.extend(groups)
            return [*found[:kept], *(reduce(added, parts) for parts in groups.values())]

        region = b.region([arg.type for arg in op.body.args], body)
        results = b.emit(op.mapped(self.__getitem__).but(body=region))
        totals = [zero(term.type) for term in op.terms]
        for (k, lanes), found in zip(places, results[kept:]):
            whole = b.one(ops.Reduce(found, "add", lanes)) if lanes > 1 else found
            totals[k] = added(totals[k], whole)
        return [*results[:kept], *totals]

    def out_of_arms(self, op: ops.If) -> Sequence[Value]:
        """Where one arm yields the total of some lanes and the other zero, they yield the lanes."""
        copy, totals = op.mapped(self.__getitem__, self.region), dict[int, ops.Reduce]()
        for own, other in (copy.regions, copy.regions[::-1]):
            for k, (x, y) in enumerate(zip(own.yields, other.yields)):
                if isinstance(x.owner, ops.Reduce) and x.owner.combine == "add" and is_zero(y):
                    totals[k] = x.owner
                    own.yields = (*own.yields[:k], x.owner.value, *own.yields[k + 1 :])
        found = enumerate(b.emit(copy))
        return [b.one(totals[k].but(value=x)) if k in totals else x for k, x in found]
