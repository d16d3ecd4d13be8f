"""Measures the caches of a derivative, by running no more of it than their sizes depend on."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple

from numba import types

from ..analysis.aliasing import Aliases
from ..dispatch import Derivative
from ..frontend.values import NumbaType, Typed
from ..ir import builder as b
from ..ir import ops
from ..ir.core import Function, Location, Op, Value
from ..ir.rewrite import Rewriter
from ..ir.types import I64, ScalarType
from ..passes.dead_code import keep_only


class Cache(NamedTuple):
    """A place in the derivative that takes room on the tape `count` times, `bytes` at most."""

    location: Location | None
    element: str
    count: int  # type: ignore[assignment]
    bytes: int


def measured_caches(
    function: Function, arg_types: Sequence[NumbaType], args: Sequence[Any]
) -> list[Cache]:
    """The arrays that the tape holds on to count as caches too."""
    aliases, caches = Aliases(function), function.body.find(ops.CacheAlloc)
    on_tape = aliases.reach(op.result for op in caches)
    sites = [
        op
        for op in function.body.find(ops.Alloc)
        if op.result in on_tape and isinstance(op.element, ScalarType)
    ]
    if not sites:
        return []
    parameters = inspect.signature(lambda args: None)
    measure = Derivative(
        _Sizes(function, sites), "sizes", parameters, {"nogil": False, "parallel": False}
    )
    measure.compile((types.Tuple(arg_types),))
    measure.disable_compile()
    found = measure(deepcopy(tuple(args))).tolist()
    return [Cache(_line_of(op), str(op.element), *row) for op, row in zip(sites, found) if row[1]]


def _line_of(op: Op) -> Location | None:
    """One that has no line of its own is for what a loop carries, and stands just before it."""
    later = op.parent.ops[op.parent.ops.index(op) :]
    return op.location or next((x.location for x in later if x.regions), None)


@dataclass(frozen=True)
class _Sizes:
    function: Function
    sites: list[ops.Alloc]

    def promoted(self, arg_types: Sequence[NumbaType]) -> list[NumbaType]:
        return list(arg_types)

    def stage(self, args: Sequence[Typed]) -> Typed:
        sites, kinds = self.sites, [part.type for part in args[0].parts]

        def body(*parts: Value) -> list[Value]:
            table = b.alloc(I64, [len(sites), 2], zeroed=True)

            class Counting(Rewriter):
                def visit(self, op: Op) -> Sequence[Value]:
                    if isinstance(op, ops.Alloc) and op in sites:
                        assert isinstance(op.element, ScalarType)
                        row, size = (
                            sites.index(op),
                            b.product(self.all(op.shape)) * (op.element.bits // 8),
                        )
                        b.store(table, [row, 0], b.load(table, row, 0) + 1)
                        b.store(table, [row, 1], b.apply("max", b.load(table, row, 1), size))
                    return super().visit(op)

            Counting().inline(self.function.body, parts)
            return [table]

        counting = b.function("sizes", kinds, body)
        (table,), whole = counting.body.yields, counting.body
        keep_only(
            whole,
            [table, *(op for op in whole.find(ops.Store) if op.array is table)],
            Aliases(counting),
        )
        return Typed(types.int64[:, ::1], Rewriter().inline(whole, args[0].parts))
