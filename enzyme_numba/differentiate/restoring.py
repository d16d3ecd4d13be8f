"""Which shared arrays the reverse sweep should put back as they were, store by store.

A tile is written once by each thread and then read many times. Taping what each store overwrites
takes far less room than taping each read.
"""

from __future__ import annotations

from ..analysis.collisions import Collisions
from ..analysis.escapes import escaping_arrays
from ..ir import ops
from ..ir.core import Function, Op, Value


def restored_arrays(function: Function, collisions: Collisions) -> set[Value]:
    shared = [op.result for op in function.body.find(ops.SharedAlloc)]
    escaping = escaping_arrays(function) if shared else set()
    return {x for x in shared if x not in escaping and _is_tile(x, function, collisions)}


def _is_tile(array: Value, function: Function, collisions: Collisions) -> bool:
    aliases = collisions.aliases
    simple = [op for op in function.body.walk() if not (op.regions or isinstance(op, ops.Barrier))]
    writes = [op for op in simple if array in aliases.written_by(op)]
    plain = [op for op in writes if isinstance(op, ops.Write) and op.array is array]
    reads = [op for op in simple if isinstance(op, ops.Load) and op.array is array]

    def is_reread(read: Op) -> bool:
        loops = [outer for outer in read.ancestors() if isinstance(outer, ops.Loop)]
        return bool(loops) and not aliases.writes_to(loops[0], array)

    return (
        plain == writes
        and any(map(is_reread, reads))
        and any(simple.index(write) > simple.index(reads[0]) or _in_loop(write) for write in writes)
        and not any(collisions.between_threads(x, y) for x in plain for y in plain)
    )


def _in_loop(op: Op) -> bool:
    """Whether it may run again after a barrier."""
    return any(isinstance(x, ops.Loop) and x.body.find(ops.Barrier) for x in op.ancestors())
