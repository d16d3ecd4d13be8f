"""Whether memory still holds, when the function ends, what an op read from it."""

from __future__ import annotations

from collections import defaultdict

from ..ir import ops
from ..ir.core import Function, Op, Value
from .aliasing import Aliases
from .escapes import base_of

REPEATING = ops.Loop | ops.Generic


class Overwrites:
    def __init__(self, function: Function, aliases: Aliases) -> None:
        self.aliases = aliases
        self.position = {op: place for place, op in enumerate(function.body.walk())}
        self.writers: dict[Value, list[Op]] = defaultdict(list)
        for op in self.position:
            for root in aliases.written_by(op) if not op.regions else ():
                self.writers[root].append(op)

    def after(self, reader: Op, array: Value) -> bool:
        """Whether anything that runs after `reader` may write to `array`."""
        writers = (op for root in self.aliases.roots[array] for op in self.writers[root])
        return any(self._may_follow(writer, reader) for writer in writers)

    def _may_follow(self, writer: Op, reader: Op) -> bool:
        loops = {op for op in reader.ancestors() if isinstance(op, REPEATING)}
        loops &= set(writer.ancestors())
        source = (
            None if isinstance(writer, ops.Opaque) else base_of(writer.effects().writes[0]).owner
        )
        if isinstance(source, ops.Alloc):
            # The writer only ever sees the newest memory from its allocation.
            if self.position[source] > self.position[reader]:
                return False
            loops -= set(source.ancestors())
        return bool(loops) or self.position[writer] > self.position[reader]
