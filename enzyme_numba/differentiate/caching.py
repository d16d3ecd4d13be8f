"""Brings the forward values that the reverse sweep uses into its scope.

Blocks are planned innermost first. What a plan needs from outside its block, be it an operand or
a cache, is then just another value that the next block out has to provide.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..analysis.costs import own_cost
from ..analysis.min_cut import NEVER, Choice, values_to_recompute
from ..analysis.overwrites import Overwrites
from ..analysis.ranges import Ranges, axes_of
from ..analysis.sweeps import WholeArrays
from ..analysis.windows import Window, WindowCopies, reused_window
from ..ir import builder as b
from ..ir import ops
from ..ir.core import ZERO, AffineMap, Block, Op, Value
from ..ir.types import I64, ScalarType, is_reference
from .tape import Tape

_COST_PER_BYTE = 1.5  # Of a trip through the tape for one loop, in additions.
_COST_PER_BYTE_ON_GPU = 20
_COST_OF_REFERENCE = 64
_COST_OF_COPYING = 6  # One element, in a loop of its own.


class Mirror(NamedTuple):
    """A block, and the block that reverses it. Their leading arguments are the same indices."""

    forward: Block
    reverse: Block


def plan_caches(
    mirrors: Sequence[Mirror], overwrites: Overwrites, escaping: set[Value], shadows: set[Value]
) -> None:
    planner = _Planner({mirror.forward for mirror in mirrors}, overwrites, escaping, shadows)
    for mirror in mirrors:
        planner.plan(*mirror)


class _Planner:
    def __init__(
        self, taped: set[Block], overwrites: Overwrites, escaping: set[Value], shadows: set[Value]
    ) -> None:
        self.taped, self.overwrites, self.escaping, self.shadows = (
            taped,
            overwrites,
            escaping,
            shadows,
        )
        self.ranges = Ranges()
        self.tape = Tape(taped, self.ranges)
        self.windows: dict[Op, Window] = {}
        self.assignments: dict[Value, ops.Assign] = {}
        self.window_copies = WindowCopies()
        self.whole_arrays = WholeArrays(overwrites.function, overwrites.aliases, self.ranges)
        self.copies: dict[tuple[Op, Value], Value] = {}  # Stand-ins for those, in the cut.

    def plan(self, forward: Block, reverse: Block) -> None:
        assert forward.owner
        again = {index: arg for (index, _), arg in zip(axes_of(forward.owner), reverse.args)}

        def local(values: Sequence[Value]) -> list[Value]:
            return [v for v in dict.fromkeys(values) if v.block is forward and v not in again]

        needed, choices = local(list(reverse.uses())), {}
        unexplored, cost_per_byte = list(needed), self.cost_per_byte(forward)
        while unexplored:
            if (value := unexplored.pop()) not in choices:
                choice = self.choice(value, cost_per_byte)
                choices[value] = choice._replace(operands=local(choice.operands))
                unexplored += choices[value].operands
        recomputed = values_to_recompute(needed, choices) if needed else set()
        wanted = {*needed, *(x for value in recomputed for x in choices[value].operands)}
        in_order = [*forward.args, *(result for op in forward.ops for result in op.results)]
        with b.inserting(reverse, 0):
            for value in filter(wanted.__contains__, in_order):
                with b.located(value.owner.location if isinstance(value.owner, Op) else None):
                    again[value] = (
                        self.recompute(value) if value in recomputed else self.store(value)
                    )
        reverse.substitute(lambda value: again.get(value, value))

    def cost_per_byte(self, block: Block) -> float:
        """Each further loop multiplies the tape, and pushes it further from the processor."""
        assert block.owner
        loops, in_kernel = 0, ops.launch_around(block.owner) is not None
        while block in self.taped and block.owner:
            loops, block = loops + len(axes_of(block.owner)), block.owner.parent
        if in_kernel:
            return _COST_PER_BYTE_ON_GPU * loops
        return _COST_PER_BYTE * (loops if block.owner is None else loops / 4)

    def is_private(self, value: Value) -> bool:
        """Whether it is a new array of numbers that does not outlive its block."""
        op = value.owner
        return (
            isinstance(op, ops.Alloc)
            and not is_reference(op.element)
            and value not in self.escaping
        )

    def choice(self, value: Value, cost_per_byte: float) -> Choice:
        op, type_ = value.owner, value.type
        store = (
            1 + int(cost_per_byte * type_.bits / 8)
            if isinstance(type_, ScalarType)
            else _COST_OF_REFERENCE
        )
        if value in self.copies.values():
            return Choice(store + _COST_OF_COPYING, NEVER, ())
        if not isinstance(op, Op) or len(op.results) > 1:
            return Choice(store, NEVER, ())
        # The forward sweep never touches a private shadow, so the reverse one can start afresh.
        if isinstance(op, ops.Alias) or (value in self.shadows and self.is_private(value)):
            return Choice(NEVER, 0, op.operands)
        if op.pure and own_cost(op) > 1 and (assignment := self.lasting_assignment(value)):
            self.assignments[value] = assignment
            return Choice(store, 1, [assignment.array])
        if op.pure:
            # An index that is computed again can be seen to be linear, unlike one that is loaded.
            is_index = type_ == I64 and own_cost(op) <= 2
            return Choice(store, 0 if is_index else own_cost(op), op.operands)
        if isinstance(op, ops.CheckIndex):
            return Choice(store, 0, [op.index])
        if isinstance(op, ops.READS) and op in self.overwrites.position:
            if not self.overwrites.after(op, op.array):
                return Choice(store, own_cost(op), op.operands)
            plain = not is_reference(type_) and reused_window(
                op, self.overwrites.aliases, self.ranges
            )
            if plain:
                self.windows[op] = plain
                return Choice(store, own_cost(op), op.operands[1:])
            if whole := not is_reference(type_) and self.whole_arrays.window_of(op):
                self.windows[op] = whole
                copy = self.copies.setdefault((whole.nest, op.array), Value(type_, op.parent))
                return Choice(store, own_cost(op), [copy, *op.operands[1:]])
        return Choice(store, NEVER, ())

    def lasting_assignment(self, value: Value) -> ops.Assign | None:
        """One that puts it into a new array for good, which can then serve as its tape."""
        for op in value.block.ops if value.block else ():
            if isinstance(op, ops.Assign) and op.value is value:
                is_new = type(op.array.owner) is ops.Alloc and op.array.block is op.nest.parent
                is_whole = op.map == AffineMap.identity(len(op.nest.extents))
                if is_new and is_whole and self.overwrites.writers[op.array] == [op]:
                    return op
        return None

    def recompute(self, value: Value) -> Value:
        """The copy names forward values, and is substituted along with the rest of its block."""
        op = value.owner
        assert isinstance(op, Op)
        if assignment := self.assignments.get(value):
            return b.place(ops.Element(assignment.array, assignment.map))[0]
        if isinstance(op, ops.CheckIndex):
            return b.place(ops.Apply("add", (op.index, ZERO)))[0]
        if isinstance(op, ops.READS) and op in self.windows:
            # This hoists what would be a cache with the same contents for every pass of some loop.
            return b.place(self.window_copies.before_nest(self.windows[op]).instead_of(op))[0]
        return b.place(op.but())[0]

    def store(self, value: Value) -> Value:
        if self.is_private(value) and (kept := self.tape.keep_array(value)) is not None:
            return kept
        return self.tape.keep(value)
