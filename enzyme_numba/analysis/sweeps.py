"""Which reads are part of a loop nest that goes over about all of an array, and leaves it alone.

One copy of that array can stand in on the tape for any number of values made from its elements.
"""

from __future__ import annotations

from ..ir import ops
from ..ir.core import Function, Op, Value
from ..ir.folding import unclamped
from .aliasing import Aliases
from .allocations import Allocations
from .polynomials import Polynomial, literal
from .ranges import Ranges, axes_of
from .windows import Window

_WIDEST_BORDER = 8


class WholeArrays:
    def __init__(self, function: Function, aliases: Aliases, ranges: Ranges) -> None:
        self.allocations = Allocations(function)
        self.aliases, self.polynomials = aliases, ranges.polynomials

    def window_of(self, read: ops.Load | ops.Element) -> Window | None:
        shape = [self.polynomials[n] for n in self.allocations.shape_of(read.array) or ()]
        if not (shape and read.array.array_type.contiguous) or ops.launch_around(read):
            return None
        uncovered = list(shape)
        for nest in read.ancestors():
            counts = [count for _, count in axes_of(nest) if count is not None]
            if not counts or not all(self.cover(count, uncovered) for count in counts):
                return None
            if not uncovered:
                high = [length - 1 for length in shape]
                window = Window(nest, read.array, [literal(0)] * len(shape), high, is_whole=True)
                return window if self.is_steady(window, nest) else None
        return None

    def cover(self, count: Value, lengths: list[Polynomial]) -> bool:
        """Strike out the length that differs from `count` only by a border."""
        steps = self.polynomials[unclamped(count)]
        for length in lengths:
            if (border := (length - steps).number) is not None and 0 <= border <= _WIDEST_BORDER:
                lengths.remove(length)
                return True
        return False

    def is_steady(self, window: Window, nest: Op) -> bool:
        atoms = (atom for length in window.high for atom in length.atoms)
        known = all(x.block in {op.parent for op in (nest, *nest.ancestors())} for x in atoms)
        is_outside = not nest.encloses(window.array)
        writers = (op for op in nest.walk() if not op.regions)
        return known and is_outside and not any(self.changes(op, window.array) for op in writers)

    def changes(self, op: Op, array: Value) -> bool:
        if isinstance(op, ops.Write | ops.MappedWrite):
            return self.aliases.may_alias_now(op.array, array)
        return self.aliases.writes_to(op, array)
