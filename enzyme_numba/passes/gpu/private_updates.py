"""Keeps updates atomic only where threads can collide."""

from __future__ import annotations

from collections.abc import Sequence

from ...analysis.aliasing import Aliases
from ...analysis.collisions import Collisions
from ...ir import builder as b
from ...ir import ops
from ...ir.core import Function, Value, is_zero
from ...ir.rewrite import Rewriter
from ..loops import added


def update_plainly(function: Function) -> Function:
    """Only other updates need a look: a plain access that collided with one would be a race."""
    collisions = Collisions(Aliases(function))
    for launch in function.body.find(ops.Launch):
        updates = [op for op in launch.body.walk() if isinstance(op, ops.Accumulate | ops.Atomic)]
        private = [
            op
            for op in updates
            if (isinstance(op, ops.Accumulate) or op.name == "exch")
            and not any(collisions.between_threads(op, x) for x in updates if _compete(op, x))
        ]
        for op in private:
            Rewriter.replace(op, lambda: _plain(op))
    return function


def _compete(first: ops.Access, second: ops.Access) -> bool:
    """Clearing a shadow reverses a store, which did not race with the loads that add to it."""
    return _clears(first) == _clears(second)


def _clears(op: ops.Access) -> bool:
    return isinstance(op, ops.Atomic) and is_zero(op.args[0])


def _plain(op: ops.Accumulate | ops.Atomic) -> Sequence[Value]:
    old = b.one(op.as_kind(ops.Load))
    new = added(old, op.value) if isinstance(op, ops.Accumulate) else op.args[0]
    b.emit(op.as_kind(ops.Store, value=new))
    return [old] * len(op.results)
