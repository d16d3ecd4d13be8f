"""Which allocations make up the tape, and how many bytes they come to."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from ..ir import builder as b
from ..ir import ops
from ..ir.core import Block, Function, Location, Op, Value, constant
from ..ir.rewrite import Recomputer
from ..ir.types import F64, ArrayType, ScalarType, Type
from .aliasing import Aliases
from .ranges import axes_of

_WORD = 8


def item_bytes(type_: Type) -> int:
    if isinstance(type_, ScalarType):
        return type_.bits // 8
    return _WORD * (3 + 2 * type_.ndim if isinstance(type_, ArrayType) else 1)


def array_bytes(array: Value) -> Value:
    """Sizes are floats, so that no product of lengths wraps round."""
    total = constant(item_bytes(array.element_type), F64)
    for length in b.shape_of(array):
        total = total * b.cast(length, F64)
    return total


class Footprint(NamedTuple):
    """What `maker` allocates piles up for as long as `holder`, an op around it or itself, runs."""

    maker: Op
    factors: tuple[Value, ...]  # Their product is the bytes for one time.
    holder: Op
    location: Location | None
    is_snapshots: bool = False

    def around(self, block: Block) -> list[Op]:
        """The ops around the maker that are inside `block`, innermost first."""
        return list(takewhile(lambda op: op is not block.owner, self.maker.ancestors()))

    def emit_total(self, block: Block, values: Recomputer) -> Value | None:
        """The most that it holds at once while `block` runs, if `values` can tell."""
        factors, flags, inner = list(self.factors), [], self.maker
        piles = self.holder is not self.maker
        for op in self.around(block):
            counts = [count for _, count in axes_of(op) if count is not None]
            if isinstance(op, ops.If):
                flags.append((op.condition, inner.parent is op.then))
            elif not piles:
                flags += [(count, True) for count in counts]
            elif isinstance(op, ops.While):
                return None
            else:
                factors += counts
            inner, piles = op, piles and op is not self.holder
        if not all(map(values.can_make, (*factors, *(value for value, _ in flags)))):
            return None
        total = constant(1, F64)
        for factor in factors:
            total = total * b.select(values[factor] > 0, b.cast(values[factor], F64), 0)
        for value, wanted in flags:
            holds = b.cast(values[value], F64) > 0
            total = b.select(holds if wanted else ~holds, total, constant(0, F64))
        return total


def footprints(function: Function) -> Iterator[Footprint]:
    """Caches, the arrays that those refer to, and snapshots. Those of kernels are left out.

    It adds ops that give the shapes of what opaque code allocates.
    """
    on_host = (op for op in function.body.find(ops.Alloc) if not ops.launch_around(op))
    tables = [op for op in on_host if isinstance(op, ops.CacheAlloc | ops.ScheduleAlloc)]
    holders: dict[Op, Op] = {op: _grower(op) or op for op in tables}
    caches = [x for x in tables if isinstance(x.element, ArrayType)]
    contents = Aliases(function).contents if caches else {}
    # Inner caches come later, so what they hold is kept for as long as they are.
    for cache in caches:
        start = _grower(cache) or cache
        later = start.parent.ops[start.parent.ops.index(start) :]
        for root in sorted(contents[cache.result], key=hash):
            maker = root.owner
            is_new = isinstance(maker, ops.Opaque) and not maker.code.aliases
            if isinstance(maker, Op) and (is_new or isinstance(maker, ops.Alloc)):
                holder = next((op for op in maker.ancestors() if op in later), None)
                if holder and holders.get(maker, maker) not in holder.ancestors():
                    holders[maker] = holder if holders[cache] is start else holders[cache]
    for maker, holder in holders.items():
        yield from _footprints_of(maker, holder)


def _grower(cache: Op) -> Op | None:
    """The loop of unknown length that replaces this cache as it goes."""
    loop = cache.parent.owner
    return loop if isinstance(loop, ops.While) and cache.result in loop.updates else None


def _footprints_of(maker: Op, holder: Op) -> Iterator[Footprint]:
    if isinstance(maker, ops.ScheduleAlloc):
        yield Footprint(maker, (maker.snapshot_bytes,), holder, holder.location, holder is maker)
        yield Footprint(maker, (maker.segment_bytes,), maker, maker.location)
        return
    for array in (x for x in maker.results if isinstance(x.type, ArrayType)):
        with b.inserting(maker.parent, maker.parent.ops.index(maker) + 1):
            factors = (constant(item_bytes(array.element_type)), *b.shape_of(array))
        yield Footprint(maker, factors, holder, holder.location)
