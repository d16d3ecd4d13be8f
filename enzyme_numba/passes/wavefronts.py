"""Skews a two-dimensional recurrence, so that lanes can run along its diagonals."""

from __future__ import annotations

from collections.abc import Sequence

from ..analysis.aliasing import Aliases
from ..analysis.costs import size
from ..analysis.polynomials import Polynomials
from ..analysis.windows import only_accumulates
from ..ir import builder as b
from ..ir import ops
from ..ir.core import Function, Op, Value
from ..ir.rewrite import Rewriter
from ..ir.types import I64
from .diagonal_layout import lay_out_by_diagonals, tables_of

_BAND = 16  # Rows at a time, so that a diagonal stays in the nearest cache.
_BAND_OF_TABLES = 256  # The same, where its elements are adjacent.
_COST_PER_ACCESS = 5  # Where they are far apart, only costly bodies gain.


def skew_recurrences(function: Function, candidates: set[Op]) -> Function:
    nests, skewer = list[tuple[ops.For, ops.For]](), None
    for outer in function.body.find(ops.For):
        inner = next((op for op in outer.body.ops if op.regions), None)
        if isinstance(inner, ops.For) and {outer, inner} <= candidates:
            skewer = skewer or _Skewer(function)
            is_new = not any(outer in known.walk() for known, _ in nests)
            if is_new and skewer.can_skew(outer, inner):
                nests.append((outer, inner))
    while nests:
        tables = tables_of(function, nests)
        costs = [_COST_PER_ACCESS * len(_scattered(inner, tables)) for _, inner in nests]
        worthwhile = [nest for nest, cost in zip(nests, costs) if size(nest[1].body) > cost]
        if worthwhile == nests:
            for outer, inner in nests:
                is_dense = not any(isinstance(op, ops.Write) for op in _scattered(inner, tables))
                band = _BAND_OF_TABLES if is_dense else _BAND
                candidates -= set(outer.walk())
                Rewriter.replace(outer, lambda: _skewed(outer, inner, band))
            lay_out_by_diagonals(function, tables)
            break
        nests = worthwhile
    return function


def _around(inner: ops.For) -> tuple[list[Op], list[Op]]:
    row = inner.parent.ops
    return row[: row.index(inner)], row[row.index(inner) + 1 :]


def _scattered(cells: ops.For, tables: set[Value]) -> list[ops.Access]:
    """The accesses that move with both loops, to arrays that keep their layout."""
    both, polynomials = {cells.index, cells.parent.args[0]}, Polynomials()
    return [
        op
        for op in cells.body.find(ops.Access)
        if op.array not in tables
        and both <= {atom for index in polynomials.indices(op) for atom in index.atoms}
    ]


class _Skewer:
    def __init__(self, function: Function) -> None:
        self.aliases, self.polynomials = Aliases(function), Polynomials()

    def can_skew(self, outer: ops.For, inner: ops.For) -> bool:
        """Whether each cell depends only on cells in no later row and no later column."""
        head, tail = _around(inner)
        if outer.carried or inner.carried or outer.encloses(inner.count):
            return False
        if not all(self.can_sink(op, outer) for op in head):
            return False
        if not all(self.can_wait(op, outer) for op in tail):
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
        return any(d and d[0] for d in distances) and any(d and d[1] for d in distances)

    def can_sink(self, op: Op, outer: ops.For) -> bool:
        """Whether it may run again for each cell of its row."""
        return op.pure or (isinstance(op, ops.Load) and not self.aliases.writes_to(outer, op.array))

    def can_wait(self, op: Op, outer: ops.For) -> bool:
        """Whether it may run after all the rows."""
        adds = isinstance(op, ops.Accumulate) and only_accumulates(outer, op.array, self.aliases)
        return adds or self.can_sink(op, outer)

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


def _skewed(outer: ops.For, inner: ops.For, most_rows: int) -> Sequence[Value]:
    rows, columns, backwards, copier = outer.count, inner.count, outer.descending, Rewriter()
    head, tail = _around(inner)
    sums = [b.alloc(term.type, [b.apply("max", rows, 0)], zeroed=True) for term in inner.terms]

    def start_row(row: Value) -> None:
        copier.copies[outer.index] = row
        copier.run(head)

    def end_row(row: Value) -> Sequence[Value]:
        start_row(row)
        copier.copies.update(zip(inner.sums, (b.load(total, row) for total in sums)))
        copier.run(tail)
        return copier.all(outer.terms)

    def band(number: Value) -> Sequence[Value]:
        top = number * most_rows
        height = b.apply("min", rows - top, most_rows)

        def diagonal(d: Value) -> Sequence[Value]:
            first = b.apply("max", d - columns + 1, 0)

            def cell(k: Value) -> None:
                start_row(row := top + first + k)
                for total, term in zip(sums, copier.inline(inner.body, [d - first - k])):
                    b.emit(ops.Accumulate(total, (row,), term))

            count = b.apply("min", d + 1, height) - first
            return b.emit(ops.For((), b.region([I64], cell), count=count, independent=True))

        return b.for_loop(columns + height - 1, diagonal, (), backwards)

    b.for_loop((rows + (most_rows - 1)) // most_rows, band, (), backwards)
    return b.for_loop(rows, end_row)
