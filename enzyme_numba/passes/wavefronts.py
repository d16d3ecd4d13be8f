"""Skews a two-dimensional recurrence, so that lanes can run along its diagonals."""

from __future__ import annotations

from collections.abc import Sequence

from ..analysis.aliasing import Aliases
from ..analysis.costs import size
from ..analysis.polynomials import Polynomials
from ..ir import builder as b
from ..ir import ops
from ..ir.core import Function, Op, Value
from ..ir.rewrite import Rewriter

_BAND = 16  # Rows at a time, so that a diagonal stays in the nearest cache.
_COST_PER_ACCESS = 5  # Elements of a diagonal are far apart, so only costly bodies gain.


def skew_recurrences(function: Function, candidates: set[Op]) -> Function:
    for outer in function.body.find(ops.For):
        inner = outer.body.ops[-1] if outer.body.ops else None
        if isinstance(inner, ops.For) and {outer, inner} <= candidates:
            skewer = _Skewer(function)
            if skewer.can_skew(outer, inner):
                skewer.replace(outer, lambda: skewer.skewed(outer, inner))
                candidates -= set(outer.walk())
    return function


class _Skewer(Rewriter):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.aliases, self.polynomials = Aliases(function), Polynomials()

    def can_skew(self, outer: ops.For, inner: ops.For) -> bool:
        """Whether each cell depends only on cells in no later row and no later column."""
        perfect = (
            all(self.can_sink(op, outer) for op in outer.body.ops[:-1])
            and outer.terms == inner.sums
        )
        if not perfect or outer.carried or inner.carried or outer.encloses(inner.count):
            return False
        effectful = [
            op
            for op in inner.body.walk()
            if any(op.effects()) and not getattr(op, "implicit", False)
        ]
        accesses = [op for op in effectful if isinstance(op, ops.Access)]
        if outer.descending != inner.descending or not all(
            isinstance(op, ops.Access | ops.CheckIndex) for op in effectful
        ):
            return False
        distances = [
            self.distance(outer, inner, write, other)
            for write in accesses
            for other in accesses
            if isinstance(write, ops.Write)
            and not all(map(outer.encloses, self.aliases.roots[write.array]))
            and self.aliases.may_alias(write.array, other.array)
            and not (isinstance(write, ops.Accumulate) and isinstance(other, ops.Accumulate))
        ]
        if not all(d is not None and d[0] * d[1] >= 0 for d in distances):
            return False
        recurrent = any(d and d[0] for d in distances) and any(d and d[1] for d in distances)
        return recurrent and size(inner.body) > _COST_PER_ACCESS * len(accesses)

    def can_sink(self, op: Op, outer: ops.For) -> bool:
        """Whether it may run again for each cell of its row."""
        return op.pure or (isinstance(op, ops.Load) and not self.aliases.writes_to(outer, op.array))

    def distance(
        self, outer: ops.For, inner: ops.For, first: ops.Access, second: ops.Access
    ) -> tuple[int, int] | None:
        """How many rows and columns apart the cells are in which two accesses meet."""
        found = {}
        for x, y in zip(*map(self.polynomials.indices, (first, second))):
            for index in (outer.index, inner.index):
                slope, rest = x.split(index)
                if (
                    slope.number in (1, -1)
                    and (x - y).number is not None
                    and not any(map(outer.encloses, rest.atoms))
                ):
                    found[index] = ((x - y) * slope).terms.get((), 0)
        same = first.array is second.array and len(found) == 2
        return (found[outer.index], found[inner.index]) if same else None

    def skewed(self, outer: ops.For, inner: ops.For) -> Sequence[Value]:
        rows, columns, backwards = self[outer.count], self[inner.count], outer.descending

        def band(number: Value) -> Sequence[Value]:
            top = number * _BAND
            height = b.apply("min", rows - top, _BAND)

            def diagonal(d: Value) -> Sequence[Value]:
                first = b.apply("max", d - columns + 1, 0)

                def cell(k: Value) -> Sequence[Value]:
                    self.copies[outer.index] = top + first + k
                    self.run(outer.body.ops[:-1])
                    return self.inline(inner.body, [d - first - k])

                return b.for_loop(b.apply("min", d + 1, height) - first, cell)

            return b.for_loop(columns + height - 1, diagonal, (), backwards)

        return b.for_loop((rows + (_BAND - 1)) // _BAND, band, (), backwards)
