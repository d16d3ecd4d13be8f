"""Tables with one row for each snapshot of a loop's state.

Arrays are restored where they are, so what overlaps or is swapped in the first run is so again.
"""

from __future__ import annotations

from collections.abc import Sequence

from ...analysis.footprints import array_bytes, item_bytes
from ...ir import builder as b
from ...ir import ops
from ...ir.core import Value, constant
from ...ir.types import F64, ArrayType, ScalarType
from . import generators
from .state import State


def snapshot_bytes(loop: ops.For, state: State) -> Value:
    """With arrays that steps allocate at their first size."""
    fixed = sum(item_bytes(x.type) for x in (loop.index, *loop.carried))
    arrays = [*state.arrays, *(loop.inits[k] for k in (*state.renewed, *state.changing))]
    start = constant(fixed + state.draws * generators.state_size(), F64)
    return sum(map(array_bytes, arrays), start)


def _row(table: Value, slot: Value) -> Value:
    return b.part_of(table, [slot], b.shape_of(table)[1:])


def _put_back(array: Value, saved: Value, constants: Sequence[Value]) -> None:
    is_other = b.all_of(b.one(ops.Disjoint(array, x)) for x in constants)
    b.if_else(is_other, lambda: b.copy_elements(array, saved))


class Snapshots:
    def __init__(self, loop: ops.For, state: State, rows: Value) -> None:
        self.state = state
        self.carried = [b.alloc(x.type, [rows]) for x in loop.carried]
        self.contents = {x: b.alloc(x.element_type, [rows, *b.shape_of(x)]) for x in state.arrays}
        kinds = {k: loop.carried[k].array_type for k in state.changing}
        self.copies = {k: b.alloc(ArrayType(x.element, x.ndim), [rows]) for k, x in kinds.items()}
        size = [rows, constant(generators.state_size())]
        self.generators = [b.alloc(ScalarType("u", 8), size)] if state.draws else []

    def save(self, slot: Value, carried: Sequence[Value]) -> None:
        for table, value in zip(self.carried, carried, strict=True):
            b.emit(ops.SnapshotStore(table, (slot,), value))
        for array, table in self.contents.items():
            b.copy_elements(_row(table, slot), array)
        for k, table in self.copies.items():
            b.emit(ops.SnapshotStore(table, (slot,), b.copy_of(carried[k])))
        for table in self.generators:
            generators.exchange(_row(table, slot), saving=True)

    def restore(self, slot: Value) -> list[Value]:
        """Returns the carried values."""
        carried = [b.load(table, slot) for table in self.carried]
        for array, table in self.contents.items():
            _put_back(array, _row(table, slot), self.state.arrays[array])
        for k, table in self.copies.items():
            _put_back(carried[k], b.load(table, slot), self.state.changing[k])
        for table in self.generators:
            generators.exchange(_row(table, slot), saving=False)
        return carried
