"""Along which axes of a block the values in a kernel may differ from thread to thread."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from ..ir import ops
from ..ir.core import Op, Value
from .aliasing import Aliases
from .flows import flows

Axes = frozenset[int]


def control_of(op: Op) -> list[Value]:
    """The values that decide how often the regions of `op` run."""
    if isinstance(op, ops.While):
        return [op.body.yields[-1]]
    if isinstance(op, ops.For):
        return [op.count]
    return op.operands


class Divergence:
    """Threads are compared at the same iteration of each loop."""

    def __init__(self, launch: ops.Launch, aliases: Aliases) -> None:
        self.launch, self.aliases = launch, aliases
        self.all_axes = frozenset(axis for axis, n in enumerate(launch.block) if n > 1)
        self._axes: dict[Value, Axes] = defaultdict(frozenset)
        self._axes.update({launch.thread_index[axis]: frozenset([axis]) for axis in self.all_axes})
        size = -1
        while size < (size := sum(map(len, self._axes.values()))):
            for op in launch.body.walk():
                self._propagate(op)

    def axes(self, values: Iterable[Value]) -> Axes:
        return frozenset().union(*(self._axes[value] for value in values))

    def diverges(self, op: Op) -> bool:
        """Whether threads may take different paths through an op with regions."""
        return bool(self.axes(control_of(op)))

    def is_convergent(self, op: Op) -> bool:
        """Whether all threads of a block reach `op` equally often."""
        return not any(map(self.diverges, op.up_to(self.launch)[:-1]))

    def _propagate(self, op: Op) -> None:
        if op.regions:
            for source, target in flows(op):
                self._axes[target] |= self._axes[source]
            found = self.axes(control_of(op))
        elif isinstance(op, ops.CountingBarrier):
            found = frozenset()
        elif op.pure or isinstance(op, ops.SharedAlloc | ops.CheckIndex) or self._reads_shared(op):
            found = self.axes(op.operands)
        else:
            found = self.all_axes
        for result in op.results:
            self._axes[result] |= found

    def _reads_shared(self, op: Op) -> bool:
        return isinstance(op, ops.Load) and all(
            map(self.launch.shares, self.aliases.roots[op.array])
        )
