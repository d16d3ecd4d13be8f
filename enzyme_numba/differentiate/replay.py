"""When a loop should run again in the reverse sweep, so that its tape is one iteration long."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ..analysis.activity import Activity
from ..analysis.overwrites import Overwrites
from ..analysis.windows import Window, WindowCopies, reused_window
from ..ir import builder as b
from ..ir import ops
from ..ir.core import Op
from ..ir.rewrite import Rewriter
from ..ir.types import is_reference
from .sweep_fusion import outside_writes, unrepeatable


class Replay(NamedTuple):
    loop: ops.For
    writes: list[Op]  # To outside memory. The first run has made them.
    windows: dict[ops.Load | ops.Element, Window]  # Reads that need a copy from the first run.

    @contextmanager
    def moved(self, overwrites: Overwrites) -> Iterator[None]:
        """Leave a copy in the loop's place, and move it to the current block to run backwards."""
        overwrites.settle()
        copies = WindowCopies()
        saved = {read: copies.before_nest(window) for read, window in self.windows.items()}
        stand_in = b.region((), lambda: Rewriter().visit(self.loop), nested=False).ops[-1]
        self.loop.replace_with(stand_in)
        self.loop.descending = not self.loop.descending
        b.place(self.loop)
        yield
        for write in self.writes:
            write.parent.ops.remove(write)
        for read, copy in saved.items():
            with b.inserting(read.parent, read.parent.ops.index(read)):
                load = copy.instead_of(read)
            read.replace_with(load)
            overwrites.note_repeatable(load)


def plan_replay(
    loop: ops.For, activity: Activity, overwrites: Overwrites, is_fused: bool = False
) -> Replay | None:
    """For a loop whose iterations stand alone, and would each tape an inner recurrence or array."""
    aliases, inner_loops = overwrites.aliases, loop.body.find(ops.Loop)
    carries = any(activity.is_active(value) for inner in inner_loops for value in inner.carried)
    scratch = inner_loops and any(activity.is_active(op.result) for op in loop.body.find(ops.Alloc))
    # Inside an iteration that is reversed at once, a tape of scratch arrays stays small.
    scratch = scratch and not is_fused
    if loop.carried or not (carries or scratch):
        return None
    replay = Replay(loop, outside_writes(loop, overwrites), {})
    for write in replay.writes:
        if not isinstance(write, ops.Write | ops.MappedWrite) or is_reference(write.value.type):
            return None
        if write.array in overwrites.restored or any(
            map(loop.encloses, aliases.roots[write.array])
        ):
            return None
    for read in unrepeatable(loop, overwrites):
        if not isinstance(read, ops.READS) or is_reference(read.result.type):
            return None
        window = reused_window(
            read, aliases, overwrites.ranges, lambda op: op is not loop.parent.owner
        )
        if not window or window.nest is not loop:
            return None
        replay.windows[read] = window
    # Inner replays and checkpoints copy their loops, in which these ops would not be adjusted.
    adjusted = {*replay.writes, *replay.windows}
    around = (inner for inner in loop.body.find(ops.For) if not adjusted.isdisjoint(inner.walk()))
    copied = (inner.snapshots or plan_replay(inner, activity, overwrites) for inner in around)
    return None if any(copied) else replay
