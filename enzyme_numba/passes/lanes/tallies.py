"""Where all lanes keep adding to the same elements, each adds to its own until the loops end."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...analysis.aliasing import Aliases
from ...analysis.costs import emit_runs
from ...analysis.windows import only_accumulates
from ...ir import builder as b
from ...ir import ops
from ...ir.core import ONE, ZERO, Op, Value, constant
from ...ir.types import F64
from ..loops import added
from .shuffles import terms_of

_MOST_ELEMENTS = 1 << 15  # A larger tally would not stay in the processor's cache.
_LEAST_USES = 12  # For each element and lane, to repay clearing it and adding it up.


def nest_to_tally(array: Value, loop: ops.For, aliases: Aliases) -> Op | None:
    """The widest op, from `loop` outwards, throughout which the array is only added to."""
    best = None
    for nest in (loop, *loop.ancestors()):
        if nest.encloses(array) or isinstance(nest, ops.Parallel):
            break
        if not only_accumulates(nest, array, aliases):
            break
        best = nest
    return best


class Tally(NamedTuple):
    """`own` has the axes of `array` and one for a register's lanes, or is empty if not `used`."""

    array: Value
    own: Value
    used: Value
    lanes: int

    @staticmethod
    def before(
        nest: Op, adds: Sequence[Op], lanes: int, value_of: Callable[[Value], Value]
    ) -> Tally:
        array = value_of(adds[0].operands[0])
        size = b.product(shape := b.shape_of(array))
        runs = sum((emit_runs(op, nest, value_of) for op in adds), constant(0, F64))
        used = (size <= _MOST_ELEMENTS) & (b.cast(size * (_LEAST_USES * lanes), F64) <= runs)
        room = [b.select(used, length, 0) for length in shape]
        return Tally(array, b.alloc(array.element_type, [*room, lanes], zeroed=True), used, lanes)

    def _load(self, indices: Sequence[Value]) -> ops.Load:
        steps = (*[ZERO] * len(indices), ONE)
        return ops.Load(self.own, (*indices, ZERO), steps=steps, lanes=self.lanes)

    def add(self, indices: Sequence[Value], amount: Value, lanes: int) -> None:
        total = b.one(place := self._load(indices))
        for term in terms_of(amount, lanes, self.lanes):
            total = added(total, term)
        b.emit(place.as_kind(ops.Store, value=total))

    def add_back(self) -> None:
        def one(*at: Value) -> None:
            total = b.one(ops.Reduce(b.one(self._load(at)), "add", self.lanes))
            # Other threads may own the elements that these loops left alone.
            b.emit(ops.Accumulate(self.array, at, total, mask=total.differs(0)))

        b.if_else(self.used, lambda: b.loop_nest(b.shape_of(self.own)[:-1], one))
