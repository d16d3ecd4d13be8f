"""The small part of an array that a read inside a loop nest keeps coming back to."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ..ir import builder as b
from ..ir import ops
from ..ir.core import Op, Value
from .aliasing import Aliases
from .polynomials import Polynomial
from .ranges import Ranges, axes_of


class Window(NamedTuple):
    """Throughout `nest`, `array` stays the same and is read only between `low` and `high`."""

    nest: Op
    array: Value
    low: list[Polynomial]
    high: list[Polynomial]

    def copy(self) -> tuple[Value, list[Value]]:
        """Emit a copy of the window. Returns it, and the index in the array at which it starts."""
        starts = [b.apply("max", low.emit(), 0) for low in self.low]
        stops = [
            b.apply("min", (high + 1).emit(), n)
            for high, n in zip(self.high, b.shape_of(self.array))
        ]
        room = [
            b.apply("max", (high - low + 1).emit(), 0) for low, high in zip(self.low, self.high)
        ]
        copy = b.one(ops.CacheAlloc(self.array.element_type, tuple(room)))

        def fill(*point: Value) -> None:
            element = b.load(self.array, *(start + k for start, k in zip(starts, point)))
            b.emit(ops.CacheStore(copy, point, element))

        b.loop_nest([stop - start for start, stop in zip(starts, stops)], fill)
        return copy, starts


def reused_window(
    read: ops.Load | ops.Element,
    aliases: Aliases,
    ranges: Ranges,
    may_leave: Callable[[Op], bool] = lambda op: True,
) -> Window | None:
    """The window for the widest nest in which some loop only repeats the reads of the others.

    Every index moves by at most one per step of a loop, so a window is never bigger than the work.
    """
    indices, best = ranges.polynomials.indices(read), None
    repeats = has_loop = False
    for nest in read.ancestors():
        stable = not (nest.encloses(read.array) or aliases.writes_to(nest, read.array))
        if not (stable and may_leave(nest)) or (isinstance(nest, ops.If) and has_loop):
            break
        for index, _ in axes_of(nest):
            slopes = [polynomial.split(index)[0].number for polynomial in indices]
            if slopes.count(0) < len(slopes) - 1 or not set(slopes) <= {-1, 0, 1}:
                return best
            has_loop, repeats = True, repeats or not any(slopes)
        loop_indices = {index for op in read.ancestors() for index, _ in axes_of(op)}
        if any(nest.encloses(a) and a not in loop_indices for p in indices for a in p.atoms):
            break
        low, high = (
            [ranges.bound_outside(nest, p, upper) for p in indices] for upper in (False, True)
        )
        if None in low + high:
            break
        if repeats:
            best = Window(nest, read.array, [*filter(None, low)], [*filter(None, high)])
    return best
