"""How one loop is to run in lanes."""

from __future__ import annotations

from typing import NamedTuple

from ...analysis.aliasing import Aliases
from ...analysis.dependences import Conditions
from ...analysis.extremes import Search
from ...analysis.polynomials import Polynomial
from ...analysis.variation import Variation
from ...analysis.windows import Window
from ...ir import ops
from ...ir.core import Op
from .pairs import Pair


class Plan(NamedTuple):
    aliases: Aliases
    variation: Variation
    conditions: Conditions
    search: Search | None
    packed: dict[Op, Window]  # Scattered reads that an inner loop repeats, and are gathered once.
    # Accesses that an outer loop repeats, which use a copy with this axis, that of the lanes, last.
    transposed: dict[Op, tuple[Window, int]]
    tallied: dict[Op, Op]  # Additions to one place, with the nest that keeps a tally.
    pairs: list[Pair]
    apart: dict[Op, float]  # Inner loops that each lane runs alone, with the cost of one run.
    widths: list[int]  # The numbers of lanes to run with, in turn, while enough iterations remain.
    masks_tail: bool = False  # The last iterations share a register with idle lanes.

    def steps(self, access: ops.Access) -> list[Polynomial] | None:
        """Per axis, from one lane to the next, or None if the lanes are scattered."""
        steps = [self.variation.step(index) for index in access.indices]
        return None if None in steps else [self.conditions.assuming(s) for s in steps if s]

    def panel_for(self, access: Op) -> int:
        """If each strip goes down columns of its own in a transposed copy, they lie together."""
        assert isinstance(access, ops.Access)
        (window, axis), loop = self.transposed[access], self.variation.loop
        of = self.variation.polynomials
        is_aligned = of[access.indices[axis]] == of[loop.index] and window.low[axis].number == 0
        is_deep = any(isinstance(op, ops.Loop) for op in access.up_to(loop)[:-1])
        return self.widths[0] if is_aligned and is_deep and len(access.indices) > 1 else 0

    def set_apart(self, inner: ops.For, cost: float) -> None:
        self.apart[inner] = cost
        for access in inner.body.find(ops.Access):
            for copies in (self.packed, self.transposed, self.tallied):
                copies.pop(access, None)
        self.pairs[:] = [pair for pair in self.pairs if inner not in pair.low.ancestors()]


def is_adjacent(steps: list[Polynomial]) -> bool:
    return bool(steps) and steps[-1].number in (1, -1) and not any(s.terms for s in steps[:-1])
