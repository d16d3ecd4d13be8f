"""Checks the size of the tape: in advance where that is known, and otherwise as it grows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

from ..analysis.aliasing import Aliases
from ..analysis.footprints import Footprint, footprints
from ..ir import builder as b
from ..ir import ops
from ..ir.core import TRUE, Block, Constant, Function, Location, Op, Value, constant
from ..ir.rewrite import Recomputer, Rewriter
from ..ir.types import F64


class Site(NamedTuple):
    """Whose bytes a check counts."""

    location: Location | None
    is_snapshots: bool
    is_growing: bool  # They have been taken already, and more may follow.
    is_early: bool  # Nothing has happened yet that the caller could notice.


def check_tapes(function: Function, threshold: int, judge: Callable[[Site], object]) -> Function:
    """Above `threshold` bytes, the compiled code asks what `judge(site)` returns how to go on."""
    if found := list(footprints(function)):
        _Checker(function, threshold, judge).check_all(found)
    return function


def _known_before(op: Op) -> Recomputer:
    earlier = {x for other in op.parent.ops[: op.parent.ops.index(op)] for x in other.results}
    return Recomputer(lambda x: x in earlier or not (x.block is op.parent or op.encloses(x)))


class _Checker:
    def __init__(self, function: Function, threshold: int, judge: Callable[[Site], object]) -> None:
        self.body, self.threshold, self.judge = function.body, threshold, judge
        aliases = Aliases(function)
        given = aliases.reach(self.body.args)
        self.noticed = [
            op
            for op in self.body.walk()
            if not op.regions and (op.effects().external or given & aliases.written_by(op))
        ]
        self.meters: dict[Op, Value] = {}

    def check_all(self, found: list[Footprint]) -> None:
        in_advance: dict[Op, list[tuple[Footprint, Block]]] = defaultdict(list)
        for footprint in found:
            if (size := self.size_in_advance(footprint)) is not None:
                in_advance[self.first_to_follow(size)].append((footprint, size))
            elif not self.check_before_holder(footprint):
                self.check_each_time(footprint)
        shares: dict[tuple[Location | None, bool], Value] = defaultdict(lambda: constant(0, F64))
        for op in [op for op in self.body.ops if op in in_advance]:
            is_early = self.is_early(op)
            with b.inserting(self.body, self.body.ops.index(op)):
                for footprint, size in in_advance[op]:
                    shares[footprint.location, footprint.is_snapshots] += Rewriter().inline(size)[0]
                total = sum(shares.values(), constant(0, F64))
                largest = reduce(lambda x, y: b.select(x > y, x, y), shares.values())
                for owner, share in shares.items():
                    blamed = TRUE if share is largest else share >= largest
                    self.check(
                        blamed & (total > self.threshold), total, Site(*owner, False, is_early)
                    )

    def size_in_advance(self, footprint: Footprint) -> Block | None:
        """Computes it from parameters, and from results of the function's own block."""

        def is_given(x: Value) -> bool:
            is_pure = isinstance(x.owner, Op) and x.owner.pure
            return isinstance(x, Constant) or (x.block is self.body and not is_pure)

        size = Block()
        with b.appending(size, nested=False):
            total = footprint.emit_total(self.body, Recomputer(is_given))
        if total is None:
            return None
        size.yields = (total,)
        return size

    def first_to_follow(self, size: Block) -> Op:
        makers = {x.owner for x in size.uses()}
        last = max((k for k, op in enumerate(self.body.ops) if op in makers), default=-1)
        return self.body.ops[last + 1]

    def check_before_holder(self, footprint: Footprint) -> bool:
        holder = footprint.holder
        values, is_early = _known_before(holder), self.is_early(holder)
        with b.inserting(holder.parent, holder.parent.ops.index(holder)):
            if (total := footprint.emit_total(holder.parent, values)) is not None:
                site = Site(footprint.location, footprint.is_snapshots, False, is_early)
                self.check(total > self.threshold, total, site)
        return total is not None

    def check_each_time(self, footprint: Footprint) -> None:
        """Each thread of a `prange` loop counts for itself."""
        maker, scope = footprint.maker, footprint.maker
        for op in footprint.around(footprint.holder.parent):
            if getattr(op, "parallel", False):
                break
            scope = op
        if scope not in self.meters:
            with b.inserting(scope.parent, scope.parent.ops.index(scope)):
                self.meters[scope] = b.alloc(F64, [1], zeroed=True)
        site = Site(footprint.location, False, True, self.is_early(maker))
        with b.inserting(
            maker.parent, maker.parent.ops.index(maker) + isinstance(maker, ops.Opaque)
        ):
            once = footprint.emit_total(
                maker.parent, Recomputer(lambda x: not isinstance(x.owner, ops.Dim))
            )
            before = b.load(self.meters[scope], 0)
            assert once is not None
            b.store(self.meters[scope], [0], total := before + once)
            steps = [b.apply("floor", x / self.threshold) for x in (before, total)]
            self.check(steps[1] > steps[0], total, site)

    def check(self, when: Value, needed: Value, site: Site) -> None:
        b.emit(ops.CheckTape(when, MemoryError, (self.judge(site),), True, needed=needed))

    def is_early(self, op: Op) -> bool:
        if not self.noticed:
            return True
        loops = [x for x in op.ancestors() if isinstance(x, ops.Loop | ops.Generic)]
        last = list(loops[-1].walk())[-1] if loops else op
        order = list(self.body.walk())
        return order.index(self.noticed[0]) > order.index(last) - (not loops)
