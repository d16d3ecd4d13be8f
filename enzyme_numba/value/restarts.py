"""Proves that a call which fails has changed nothing, so Numba's code can run it from the start."""

from __future__ import annotations

from ..analysis.aliasing import Aliases
from ..ir import ops
from ..ir.core import Function, Op


def visible_ops(function: Function) -> list[Op]:
    """Those whose effects the caller can see."""
    aliases = Aliases(function)
    given = aliases.reach(function.body.args)
    simple = (op for op in function.body.walk() if not op.regions)
    return [op for op in simple if op.effects().external or aliases.written_by(op) & given]


def late_failures(function: Function) -> list[Op]:
    """The ops that may raise once the function has had a visible effect."""
    if not (visible := visible_ops(function)):
        return []
    first = visible[0]
    loops = [op for op in first.ancestors() if isinstance(op, ops.Loop | ops.Parallel)]
    order = list(function.body.walk())
    start = min(map(order.index, [first, *loops]))
    return [op for op in order[start:] if not op.regions and op.effects().raises]


def is_index_check(op: Op) -> bool:
    """Whether it is one of ours, which Numba makes only with `boundscheck`."""
    return isinstance(op, ops.Raise) and op.implicit and op.arguments == ("index is out of bounds",)
