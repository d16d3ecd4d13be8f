"""Whether memory still holds, when the function ends, what an op read from it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container

from ..ir import ops
from ..ir.core import Function, Op, Value
from .aliasing import Aliases
from .escapes import base_of
from .polynomials import Polynomial
from .ranges import Ranges

REPEATING = ops.Loop | ops.Generic
_INDEXED = ops.Access | ops.MappedAccess


def _with_diagonals(indices: list[Polynomial]) -> list[Polynomial]:
    """A table may be filled one diagonal at a time."""
    if len(indices) != 2:
        return indices
    return [*indices, indices[1] - indices[0], indices[1] + indices[0]]


class Overwrites:
    def __init__(
        self, function: Function, aliases: Aliases, restored: Container[Value] = ()
    ) -> None:
        """The reverse sweep undoes each write to a `restored` array as it passes it."""
        self.aliases, self.ranges, self.restored = aliases, Ranges(), restored
        self.function = function
        self.position = {op: place for place, op in enumerate(function.body.walk())}
        self._answers: dict[tuple[Op, Value], bool] = {}
        self.writers: dict[Value, list[Op]] = defaultdict(list)
        for op in self.position:
            is_simple = not (op.regions or isinstance(op, ops.Barrier))
            for root in aliases.written_by(op) if is_simple else ():
                self.writers[root].append(op)

    def after(self, reader: Op, array: Value) -> bool:
        """Whether anything that runs after `reader` may write to what it read from `array`."""
        if (reader, array) not in self._answers:
            writers = (op for root in self.aliases.roots[array] for op in self.writers[root])
            self._answers[reader, array] = (
                any(self.aliases.writes_to(op, array) for op in reader.parent.ops)
                if array in self.restored
                else any(self._may_overwrite(op, reader) for op in writers)
            )
        return self._answers[reader, array]

    def note_repeatable(self, read: ops.Load) -> None:
        """For a read that was made later, of memory that is written only once."""
        self.position[read], self._answers[read, read.array] = -1, False

    def settle(self) -> None:
        """Answer every question now, because ops are about to leave the loops that they are in."""
        for op in self.position:
            for array in () if isinstance(op, ops.ADDS) else op.effects().reads:
                self.after(op, array)

    def _may_overwrite(self, writer: Op, reader: Op) -> bool:
        shared = [op for op in reader.ancestors() if op in writer.ancestors()]
        if self._is_at_any_time(writer):
            return True
        loops: list[Op | None] = [op for op in shared if isinstance(op, REPEATING)]
        source = (
            None if isinstance(writer, ops.Opaque) else base_of(writer.effects().writes[0]).owner
        )
        if isinstance(source, ops.Alloc):
            # The writer only ever sees the newest memory from its allocation.
            if self.position[source] > self.position[reader]:
                return False
            loops = [loop for loop in loops if loop not in set(source.ancestors())]
        # It comes after the reader in a later iteration of some loop, or later in the same one.
        occasions = loops + [None] * (self.position[writer] > self.position[reader])
        return not all(self._misses(writer, reader, loop, shared) for loop in occasions)

    def _is_at_any_time(self, writer: Op) -> bool:
        """Whether it is an update that threads of other blocks may still be making."""
        launch = ops.launch_around(writer) if isinstance(writer, ops.ADDS | ops.Atomic) else None
        return bool(launch and not all(map(launch.encloses, self.aliases.written_by(writer))))

    def _is_by_other_threads(self, writer: ops.Access | ops.MappedAccess) -> bool:
        """Whether a barrier lets threads overwrite what others read, whatever their own indices."""
        launch = ops.launch_around(writer)
        if not (launch and launch.body.find(ops.Barrier)):
            return False
        return any(map(launch.shares, self.aliases.roots[writer.array]))

    def _misses(self, writer: Op, reader: Op, loop: Op | None, shared: list[Op]) -> bool:
        """Whether on some axis the writer stays on one side of the element that was read."""
        if not (isinstance(writer, _INDEXED) and isinstance(reader, _INDEXED)):
            return False
        if writer.array is not reader.array or (loop and loop.encloses(writer.array)):
            return False
        if self._is_by_other_threads(writer):
            return False
        if isinstance(loop, ops.Generic) or getattr(loop, "descending", False):
            return False
        path = [writer, *writer.ancestors()]
        level = loop or next(iter(shared), None)
        free = path[path.index(level) - 1] if level else path[-1]
        indices = (_with_diagonals(self.ranges.polynomials.indices(x)) for x in (writer, reader))
        return any(
            (gap := self._least_gap(written, read, sign, free, loop)) is not None
            and self.ranges.nonnegative(gap - 1, reader.parent)
            for written, read in zip(*indices)
            for sign in (1, -1)
        )

    def _least_gap(
        self, written: Polynomial, read: Polynomial, sign: int, free: Op, loop: Op | None
    ) -> Polynomial | None:
        """A lower bound on `sign * (written - read)`, whatever the loops inside `free` do."""
        nearest = self.ranges.bound_outside(free, written * sign, upper=False)
        if nearest is None or not isinstance(loop, ops.Loop):
            return nearest and nearest - read * sign
        slope, rest = nearest.split(loop.index)
        recedes = slope.number is not None and slope.number >= 0
        return (
            nearest + slope - read * sign
            if recedes and not any(map(loop.encloses, rest.atoms))
            else None
        )
