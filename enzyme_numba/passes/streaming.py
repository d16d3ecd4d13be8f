"""Writes huge tapes and results past the processor's caches, which spares reading them first."""

from __future__ import annotations

from collections import defaultdict

from ..analysis.aliasing import Aliases
from ..analysis.costs import CACHE_LINE
from ..analysis.escapes import base_of, escaping_arrays
from ..analysis.fills import users_of_arrays
from ..analysis.footprints import item_bytes
from ..ir import builder as b
from ..ir import ops
from ..ir.core import ONE, TRUE, Function

_HUGE = 48 << 20  # Bytes. A smaller array may still be in the last cache when it is read.
_LONG_ROW = 64


def stream_stores(function: Function) -> Function:
    aliases, stores = Aliases(function), defaultdict(list)
    for op in function.body.find(ops.Store):
        if _fills_lines(op) and _is_left_alone(op, aliases):
            stores[base_of(op.array)].append(op)
    users, escaping = users_of_arrays(function), escaping_arrays(function)
    for allocation in [op for op in function.body.find(ops.Alloc) if op.result in stores]:
        array = allocation.result
        with b.inserting(function.body, function.body.ops.index(allocation)):
            is_huge = b.product(allocation.shape) > _HUGE // item_bytes(allocation.element)
        for op in stores[array]:
            op.streams = is_huge
        is_tape = isinstance(allocation, ops.CacheAlloc) and array not in escaping
        if is_tape and all(isinstance(op, ops.Access) for op in users[array]):
            _pad_rows(allocation)
    return function


def _fills_lines(op: ops.Store) -> bool:
    is_whole = op.lanes > 1 and op.mask is TRUE and op.steps[-1] is ONE
    return is_whole and op.lanes * item_bytes(op.array.element_type) >= CACHE_LINE


def _is_left_alone(op: ops.Store, aliases: Aliases) -> bool:
    """Whether it sets a part of a new array that the loops around it do not read."""
    array, outermost = base_of(op.array), [op, *op.ancestors()][-1]
    is_new = isinstance(array.owner, ops.Alloc) and not array.owner.zeroed
    if not (is_new and array.block is outermost.parent):
        return False
    loops = [outer for outer in op.ancestors() if isinstance(outer, ops.Loop)]
    return bool(loops) and array not in aliases.read_by(loops[-1])


def _pad_rows(cache: ops.Alloc) -> None:
    """Only a store that starts a line can stream."""
    *rows, length = cache.shape
    if rows:
        per_line = CACHE_LINE // item_bytes(cache.element)
        with b.inserting(cache.parent, cache.parent.ops.index(cache)):
            padded = (length + (per_line - 1)) & -per_line
            cache.shape = (*rows, b.select(length < _LONG_ROW, length, padded))
