"""Hands an element from one iteration to the next in a register, and not through memory.

That shortens a recurrence such as `x[i] -= c[i] * x[i + 1]`, and lets it be split off.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

from ..analysis.aliasing import Aliases
from ..analysis.polynomials import Polynomial, Polynomials
from ..ir import builder as b
from ..ir import ops
from ..ir.core import TRUE, ZERO, Function, Op, Value
from ..ir.rewrite import Rewriter
from ..ir.types import is_float
from .loops import added

_MOST_CARRIED = 8
_Place = list[Polynomial]


def carry_recurrences(function: Function, candidates: set[Op]) -> set[Op]:
    """Returns the loops that have replaced some candidates."""
    aliases, made = Aliases(function), set[Op]()
    for loop in function.body.find(ops.For):
        if loop in candidates and not loop.body.find(ops.Loop):
            carrier = _Carrier(loop, aliases)
            if 0 < len(carrier.handed_on) <= _MOST_CARRIED:
                carrier.replace(loop, carrier.emit)
                made.add(carrier.made)
                aliases = Aliases(function)  # The loop's results are new, and may be arrays.
    return made


class _Cell:
    """An element, as one iteration sees it, and the accesses to it."""

    def __init__(self, array: Value, place: _Place) -> None:
        self.array, self.place, self.accesses = array, place, list[ops.Access]()

    @property
    def is_written(self) -> bool:
        return any(isinstance(op, ops.Write) for op in self.accesses)

    def is_apart_from(self, other: _Cell) -> bool:
        return any((x - y).number for x, y in zip(self.place, other.place))


class _Carrier(Rewriter):
    def __init__(self, loop: ops.For, aliases: Aliases) -> None:
        super().__init__()
        self.loop, self.aliases, self.polynomials = loop, aliases, Polynomials()
        self.made: Op = loop
        self.handed_on: dict[_Cell, _Cell] = {}  # To each, from what it was an iteration earlier.
        by_array = defaultdict(list)
        for op in loop.body.find(ops.Access):
            by_array[op.array].append(op)
        for array, accesses in by_array.items():
            if is_float(array.element_type) and self.sees_all_writes(array):
                self.plan(self.cells_of(accesses))
        cells = {*self.handed_on, *self.handed_on.values()}
        self.cell_of = {op: cell for cell in cells for op in cell.accesses}
        self.known: dict[_Cell, Value] = {}

    def sees_all_writes(self, array: Value) -> bool:
        writes = (op for op in self.loop.body.walk() if op.effects().writes)
        others = (op for op in writes if not (isinstance(op, ops.Write) and op.array is array))
        hidden = any(self.aliases.may_alias_now(array, x) for op in others for x in op.operands)
        is_plain = not (self.loop.encloses(array) or self.aliases.may_repeat(array))
        return is_plain and not (hidden or self.loop.body.find(ops.Opaque))

    def cells_of(self, accesses: Sequence[ops.Access]) -> list[_Cell]:
        """None, unless each iteration uses them all, and those that it writes are distinct."""
        cells: list[_Cell] = []
        for op in accesses:
            place = self.polynomials.indices(op)
            if op.parent is not self.loop.body or op.mask is not TRUE or not self.is_linear(op):
                return []
            if not any(cell.place == place for cell in cells):
                cells.append(_Cell(op.array, place))
            next(cell for cell in cells if cell.place == place).accesses.append(op)
        pairs = (pair for pair in combinations(cells, 2) if any(x.is_written for x in pair))
        return cells if all(x.is_apart_from(y) for x, y in pairs) else []

    def is_linear(self, access: ops.Access) -> bool:
        """Also whether it was checked before the loop, which makes an early load safe."""
        waiting = [*access.indices]
        while waiting:
            if self.loop.encloses(value := waiting.pop()) and value is not self.loop.index:
                if getattr(value.owner, "name", None) not in ("add", "sub", "mul", "neg"):
                    return False
                waiting += value.owner.operands  # type: ignore[union-attr]
        slopes = (x.split(self.loop.index)[0] for x in self.polynomials.indices(access))
        return all(slope.number is not None for slope in slopes)

    def plan(self, cells: Sequence[_Cell]) -> None:
        step = -1 if self.loop.descending else 1
        for _ in cells:  # A value may pass through several cells that are only read.
            for cell in (x for x in cells if not isinstance(x.accesses[0], ops.Store)):
                earlier = [x + x.split(self.loop.index)[0] * step for x in cell.place]
                source = next((x for x in cells if x.place == earlier), None)
                if source and (source.is_written or source in self.handed_on):
                    self.handed_on[cell] = source

    def emit(self) -> Sequence[Value]:
        loop, kept = self.loop, len(self.loop.inits)
        first = loop.count - 1 if loop.descending else ZERO

        def initial(cell: _Cell) -> Value:
            at = (x.emit(lambda atom: first if atom is loop.index else atom) for x in cell.place)
            return b.one(ops.Load(cell.array, tuple(at), mask=loop.count > 0))

        def body(*args: Value) -> Sequence[Value]:
            self.known = dict(zip(self.handed_on, args[1 + kept :]))
            found = self.inline(loop.body, args[: 1 + kept])
            return [*found[:kept], *(self.known[x] for x in self.handed_on.values()), *found[kept:]]

        inits = (*loop.inits, *map(initial, self.handed_on))
        types = [*(x.type for x in loop.body.args), *(x.type for x in inits[kept:])]
        self.made = loop.but(inits=inits, body=b.region(types, body))
        results = b.emit(self.made)
        return [*results[:kept], *results[len(inits) :]]

    def visit(self, op: Op) -> Sequence[Value]:
        if not (isinstance(op, ops.Access) and (cell := self.cell_of.get(op))):
            return super().visit(op)
        access = op.mapped(self.__getitem__)
        if cell not in self.known and not isinstance(op, ops.Store):
            self.known[cell] = b.one(access.as_kind(ops.Load))
        if not isinstance(access, ops.Write):
            return [self.known[cell]]
        if isinstance(access, ops.Accumulate):
            access = access.as_kind(ops.Store, value=added(self.known[cell], access.value))
        self.known[cell] = access.value
        return b.emit(access)
