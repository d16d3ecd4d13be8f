"""Peels off the iterations in which an index wraps or is clamped, so that the rest is linear."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..analysis.polynomials import Polynomial, Polynomials
from ..ir import builder as b
from ..ir import ops
from ..ir.core import ZERO, Function, Op, Value, zero
from ..ir.rewrite import Rewriter
from ..ir.types import I64
from .loops import added


def peel_borders(function: Function) -> Function:
    return _Peeler().rewrite(function)


class _Interior(NamedTuple):
    """For iterations from `first` to before `stop`, an op's result is just `value`."""

    value: Value
    first: Polynomial | None
    stop: Polynomial | None


class _Peeler(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.polynomials = Polynomials()
        self.inside: dict[Op, _Interior] = {}

    def interior(self, loop: ops.For, op: ops.Apply) -> _Interior | None:
        if op.name not in ("wrap", "mod", "min", "max") or op.result.type != I64:
            return None
        moving, bound = (
            op.args if op.name in ("wrap", "mod") or loop.encloses(op.args[0]) else op.args[::-1]
        )
        index = self.inside[moving.owner].value if moving.owner in self.inside else moving
        slope, offset = self.polynomials[index].split(loop.index)
        if slope.number != 1 or any(map(loop.encloses, [*offset.atoms, bound])):
            return None
        at_zero, at_bound = offset * -1, self.polynomials[bound] - offset
        ends = {
            "wrap": (at_zero, None),
            "mod": (at_zero, at_bound),
            "max": (at_bound, None),
            "min": (None, at_bound + 1),
        }
        return _Interior(index, *ends[op.name])

    def visit(self, op: Op) -> Sequence[Value]:
        if op in self.inside:
            return [self[self.inside[op].value]]
        if not isinstance(op, ops.For) or op.inits or op.body.find(ops.Loop):
            return super().visit(op)
        for candidate in op.body.find(ops.Apply):
            if interior := self.interior(op, candidate):
                self.inside[candidate] = interior
        interiors, self.inside = self.inside, {}
        if not interiors:
            return super().visit(op)

        count = b.apply("max", self[op.count], 0)
        first, stop = ZERO, count
        for interior in interiors.values():
            first = (
                b.apply("max", first, interior.first.emit(self.__getitem__))
                if interior.first
                else first
            )
            stop = (
                b.apply("min", stop, interior.stop.emit(self.__getitem__))
                if interior.stop
                else stop
            )
        first = ZERO if first is ZERO else b.apply("min", first, count)
        stop = count if stop is count else b.apply("max", stop, first)
        parts = [(ZERO, first, {}), (first, stop, interiors), (stop, count, {})]
        sums: list[Value] = [zero(term.type) for term in op.terms]
        for start, end, self.inside in parts[:: -1 if op.descending else 1]:
            if start is end:
                continue
            body = b.region([I64], lambda k: self.inline(op.body, [start + k]))
            found = b.emit(op.but(count=end - start, body=body, short=not self.inside))
            sums = list(map(added, sums, found))
        self.inside = {}
        return sums
