"""Gives values a place on the tape, addressed by the iteration that computed them.

A cache has an axis for each loop around the value, out to the first whose iterations need
different amounts of room. There the cache is itself a value, and goes into a cache of arrays.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

from ..analysis.polynomials import Polynomial, literal
from ..analysis.ranges import Ranges, axes_of
from ..ir import builder as b
from ..ir import ops
from ..ir.core import ONE, ZERO, AffineMap, Block, Op, Value, constant, number_of, undef
from ..ir.folding import unclamped
from ..ir.types import Type, is_reference

_Length = list[Polynomial]  # The least of these.
_MOST_WASTED = 16  # Places for each pass through a loop whose length depends on data.


class _Site(NamedTuple):
    """The op before which a cache is allocated, its indices, and the lengths of all its axes."""

    op: Op
    indices: tuple[Value, ...]
    lengths: list[_Length]


class Tape:
    """Its methods add stores to the forward sweep, and emit loads into the current block."""

    def __init__(self, taped: set[Block], ranges: Ranges) -> None:
        self.taped, self.ranges = taped, ranges
        self.tables: dict[tuple[Op, Type], tuple[Value, Value, Any]] = {}

    def keep(self, value: Value) -> Value:
        block = value.block
        assert block
        site = self._site(block, [])
        assert site
        if is_reference(value.type) and not (site.indices or ops.launch_around(site.op)):
            return _yielded(value, site.op)
        if isinstance(site.op, ops.While) and len(site.indices) == 1:
            to_fill, filled, column = self._column(site, value.type)
            site = site._replace(indices=(*site.indices, column))
        else:
            to_fill, filled = self._allocate(site, value.type)
        with b.appending(block, nested=False):
            b.place(ops.CacheStore(to_fill, site.indices, value))
        return b.place(ops.CacheLoad(filled, site.indices))[0]

    def _column(self, site: _Site, element: Type) -> tuple[Value, Value, Value]:
        """A loop of unknown length may be short and run often, so its values share one table."""
        if (site.op, element) not in self.tables:
            table = site._replace(lengths=[*site.lengths, [literal(0)]])
            self.tables[site.op, element] = (
                *self._allocate(table, element),
                site.op.operands[-1].owner,
            )
        to_fill, filled, allocation = self.tables[site.op, element]
        rows, column = allocation.shape
        allocation.shape = rows, constant(number_of(column) + 1)
        return to_fill, filled, column

    def keep_array(self, array: Value) -> Value | None:
        """Allocate a temporary as a part of one cache, if its shape allows that."""
        allocation, block = array.owner, array.block
        assert isinstance(allocation, ops.Alloc) and block
        lengths = [*map(self._length, allocation.shape)]
        site = self._site(block, lengths, exact=len(lengths[1:]), growing=False)
        if site is None:
            return None
        cache, _ = self._allocate(site, allocation.element, allocation.zeroed)
        rank = len(allocation.shape)
        fixed = tuple((index, *[ZERO] * rank) for index in site.indices)
        map_ = AffineMap(rank, fixed + AffineMap.identity(rank).rows)
        part = ops.View(cache, allocation.shape, map_, contiguous=True)
        allocation.replace_with(part)
        return b.place(part.but(shape=b.shape_of(cache)[len(fixed) :]))[0]

    def _site(
        self, block: Block, lengths: list[_Length], exact: int = 0, growing: bool = True
    ) -> _Site | None:
        """Leave as many ops as possible. The last `exact` lengths may not be rounded up."""
        site, indices = None, tuple[Value, ...]()
        while block in self.taped and (op := block.owner):
            # A branch that is seldom taken should not cost room for the loops inside it.
            small = (
                math.prod(length[0].number or _MOST_WASTED + 1 for length in lengths)
                <= _MOST_WASTED
            )
            if isinstance(op, ops.If) and not small:
                break
            # Growing a cache copies it, which only small rows make cheap.
            if isinstance(op, ops.While) and not (growing and small):
                break
            bounds = [self._room(op, length) for length in lengths]
            if not all(bounds) or bounds[len(bounds) - exact :] != lengths[len(lengths) - exact :]:
                break
            axes = axes_of(op)
            indices = (*(index for index, _ in axes), *indices)
            lengths = [*(self._length(count) for _, count in axes), *bounds]
            site, block = _Site(op, indices, lengths), op.parent
            if isinstance(op, ops.While):
                break
        return site

    def _room(self, op: Op, length: _Length) -> _Length:
        """Enough for all of `op`. A cap on a length that data decides may be far above it."""
        found = [x for bound in length for x in self.ranges.bounds_outside(op, bound, upper=True)]
        known = list(filter(None, found))
        small = [x for x in known if x.number is not None and x.number <= _MOST_WASTED]
        return small if None in found else known

    def _length(self, count: Value | None) -> _Length:
        if count is None:
            return [literal(0)]
        return [self.ranges.polynomials[unclamped(count)]]

    def _allocate(self, site: _Site, element: Type, zeroed: bool = False) -> tuple[Value, Value]:
        """The cache as the forward sweep sees it, and as the reverse one does."""
        op = site.op
        with b.inserting(op.parent, op.parent.ops.index(op)), b.located(op.location):
            least = (reduce(partial(b.apply, "min"), map(Polynomial.emit, x)) for x in site.lengths)
            shape = tuple(b.apply("max", length, 0) for length in least)
            cache = b.one(ops.CacheAlloc(element, shape, zeroed))
        return _growing(op, cache) if isinstance(op, ops.While) else (cache, cache)


def _yielded(value: Value, outermost: Op) -> Value:
    """An array leaves mere branches as their result, which needs no table on the heap."""
    while (block := value.block) is not outermost.parent:
        assert block and block.owner
        for arm in block.owner.regions:
            arm.yields += (value if arm is block else undef(value.type),)
        value = block.owner.add_result(value.type)
    return value


def _growing(loop: ops.While, empty: Value) -> tuple[Value, Value]:
    """Carry a cache through a loop of unknown length, with room for each iteration."""
    carried, final = Value(empty.type, loop.body), Value(empty.type, loop)
    with b.inserting(loop.body, 0):
        grown = b.one(ops.CacheGrow(carried, loop.index + ONE))
    loop.inits += (empty,)
    loop.body.args += (carried,)
    loop.body.yields = _before_last(loop.body.yields, grown)
    loop.results = _before_last(loop.results, final)
    return grown, final


def _before_last(values: Sequence[Value], extra: Value) -> tuple[Value, ...]:
    return (*values[:-1], extra, values[-1])
