"""Some steps of a loop on a tape, followed at once by their reverse."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...analysis.footprints import footprints
from ...ir import builder as b
from ...ir import ops
from ...ir.core import ONE, Block, Function, Op, Value, constant, zero
from ...ir.rewrite import Recomputer, Rewriter
from ...ir.types import F64, I64, is_float
from ..caching import plan_caches
from .state import State

if TYPE_CHECKING:
    from ..reverse import ReverseSweep

_DIVERGED = "a checkpointed loop made an array of another shape when it ran again"


def first_index(loop: ops.For, start: Value, count: Value) -> Value:
    """The lowest index of `count` steps from step `start`."""
    return loop.count - start - count if loop.descending else start


class Segment:
    """Takes over the loop itself, which is what the analyses know, and reverses it as any other.

    Its block takes the lowest index, the number of steps, the carried values, the adjoints of the
    active ones after the last step, and the shadows that later steps used for renewed arrays.
    """

    def __init__(self, loop: ops.For, state: State, sweep: ReverseSweep) -> None:
        self.loop, self.state, self.sweep = loop, state, sweep
        active = sweep.active_floats(loop.carried)
        self.floats = [k for k, value in enumerate(loop.carried) if value in active]
        shadows = {sweep.shadows.get(loop.carried[k]) for k in state.renewed}
        self.shadows = [k for k in state.renewed if loop.carried[k] in shadows]
        self.captured = sweep.active_floats(loop.captures())
        self.seeds = sweep.seeds(loop)
        passed_back = [loop.carried[k] for k in self.floats + self.shadows]
        self.types = [value.type for value in passed_back]
        self.block = b.region(
            [I64, I64, *(x.type for x in loop.carried), *self.types], self._body, nested=False
        )
        state.remove_effects(loop.body)

    def _body(self, first: Value, count: Value, *rest: Value) -> list[Value]:
        sweep, loop = self.sweep, self.loop
        inits, later = rest[: len(loop.inits)], rest[len(loop.inits) :]
        _shift_index(loop, first)
        loop.inits, loop.count, loop.snapshots = tuple(inits), count, ()
        results = b.place(loop)
        for k, shadow in zip(self.shadows, later[len(self.floats) :]):
            _move(shadow, results[k])
        starts = [inits[k] for k in self.floats]
        sweep.activity.active.update(starts)
        seeds = dict(enumerate(self.seeds)) | dict(zip(self.floats, later))
        outer, planned = sweep.adjoints, len(sweep.mirrors)
        sweep.adjoints = {x: seeds[k] for k, x in enumerate(results) if is_float(x.type)}
        sweep.reverse_on_tape(loop)
        found = [sweep.adjoint(x) for x in (*starts, *self.captured)]
        shadows = set(sweep.shadows.values())
        plan_caches(sweep.mirrors[planned:], sweep.overwrites, sweep.escaping, shadows)
        sweep.adjoints, sweep.mirrors[planned:] = outer, []
        return [*found[: len(starts)], *(inits[k] for k in self.shadows), *found[len(starts) :]]

    def step_bytes(self, whole: ops.For) -> Value | None:
        """The tape of the last step, with arrays at their first size, if known in advance."""
        found = list(footprints(Function("segment", self.block)))
        inside = set(self.block.definitions())
        values = Recomputer(lambda x: x not in inside)
        values.copies = dict(zip(self.block.args, [whole.count - 1, ONE, *whole.inits]))
        total = constant(0, F64)
        for footprint in found:
            if (part := footprint.emit_total(self.block, values)) is None:
                return None
            total = total + part
        return total

    def emit(self, *args: Value) -> Sequence[Value]:
        """Returns what it takes last, as it is before the first step, and the captured adjoints."""
        return Rewriter().inline(self.block, args)


def _shift_index(loop: ops.For, first: Value) -> None:
    """The old index stays the same value, so what is known about it still holds."""
    body: Block = loop.body
    old, body.args = loop.index, (Value(I64, body), *loop.carried)
    with b.inserting(body, 0):
        add = b.place(ops.Apply("add", (first, loop.index)))[0].owner
    assert isinstance(add, Op)
    add.results, old.owner = (old,), add


def _move(source: Value, target: Value) -> None:
    """Hand cotangents to the shadow of this run's array, which may be the very same one."""
    shape = b.shape_of(target)
    same = (x.equals(y) for x, y in zip(shape, b.shape_of(source)))
    b.require(b.all_of(same), RuntimeError, _DIVERGED)

    def move(*point: Value) -> None:
        amount = b.load(source, *point)
        b.store(source, point, zero(amount.type))
        b.emit(ops.Accumulate(target, point, amount))

    b.loop_nest(shape, move)
