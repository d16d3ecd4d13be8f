"""For `strong_zero=False`: zero times infinity is NaN in derivatives too, and costs no guard."""

from __future__ import annotations

from collections import defaultdict

from ..analysis.flows import flows, reachable
from ..ir import ops
from ..ir.core import Function, Value, is_zero

_KEEPS_ZERO = {"plus", "neg", "mul", "strong_mul"}


def weaken_zeros(function: Function) -> Function:
    skipped = _zero_where_skipped(function)
    for op in function.body.find(ops.Apply):
        if op.name == "strong_mul" and skipped.isdisjoint(op.args):
            op.name = "mul"
    return function


def _zero_where_skipped(function: Function) -> set[Value]:
    """The adjoints that come out of an untaken branch, an empty loop or an unused table entry.

    Passes move arithmetic out of those, so it may make a NaN that the user's code never did.
    """
    starts, edges = list[Value](), defaultdict(list)
    for op in function.body.walk():
        if isinstance(op, ops.Select | ops.If):
            starts += (target for source, target in flows(op) if is_zero(source))
        elif isinstance(op, ops.For | ops.Generic | ops.Launch):
            starts += op.sums if isinstance(op, ops.For) else op.results
        elif isinstance(op, ops.TableLoad):
            starts += op.results
        is_linear = type(op) is ops.Cast or (isinstance(op, ops.Apply) and op.name in _KEEPS_ZERO)
        for source, target in [(x, op.result) for x in op.operands] if is_linear else flows(op):
            edges[source].append(target)
    return reachable(starts, edges)
