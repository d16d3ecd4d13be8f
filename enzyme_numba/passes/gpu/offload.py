"""Turns the work of the host into launches."""

from __future__ import annotations

from collections.abc import Sequence

from ...ir import builder as b
from ...ir import ops
from ...ir.core import Function, Op, Value, constant
from ...ir.rewrite import Rewriter
from ..dead_code import remove_dead_code
from ..loops import added
from ..pipeline import Pass
from .matrix_products import multiply_in_threads
from .offload_fusion import fuse_nests
from .offload_loops import launch_loops
from .offload_searches import share_searches
from .offload_serial import launch_serial_code

_CHUNKS = 1024  # Of a reduction. One thread has to combine their results.
_NARROWEST_ATOMIC = 32


def _adapt_to_threads(function: Function) -> Function:
    """Replace what only the CPU has."""

    class Adapter(Rewriter):
        def visit(self, op: Op) -> Sequence[Value]:
            if isinstance(op, ops.ThreadCount):
                return [constant(_CHUNKS)]
            if isinstance(op, ops.Global):  # A kernel gets constant arrays as arguments.
                with b.at_depth(0):
                    return super().visit(op)
            if isinstance(op, ops.Accumulate) and op.value.scalar_type.bits < _NARROWEST_ATOMIC:
                copy = op.mapped(self.__getitem__)
                total = added(b.one(copy.as_kind(ops.Load)), copy.value)
                return b.emit(copy.as_kind(ops.Store, value=total))
            return super().visit(op)

    return Adapter().rewrite(function)


OFFLOAD: list[Pass] = [
    _adapt_to_threads,
    share_searches,
    fuse_nests,
    launch_loops,
    multiply_in_threads,
    remove_dead_code,
    launch_serial_code,
    remove_dead_code,
]
