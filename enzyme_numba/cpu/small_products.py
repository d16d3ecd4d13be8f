"""Matrix products that are too small to repay the copying with which BLAS starts."""

from __future__ import annotations

from collections.abc import Sequence

from llvmlite import ir as ll
from numba.core import cgutils

from ..ir.types import ScalarType
from .memory import INDEX, POINTER, helper
from .scalars import LANE, LLVM, call, filled, llvm_type, mangled, spread

MOST_WORK = 1 << 17
MOST_TRANSPOSED = 1 << 11  # Elements of `b`, which is turned round on the stack.
_ROWS = 4  # Of a tile, which is two registers wide.


def tiled_product(module: LLVM, element: ScalarType, vector_bits: int, turns_b: bool) -> LLVM:
    """`(out, a, b, rows, columns, inner, step between rows of a, step along them)`."""
    lanes, number = vector_bits // element.bits, llvm_type(element)

    def body(builder: LLVM, *args: LLVM) -> None:
        matrices = [builder.bitcast(x, number.as_pointer()) for x in args[:3]]
        rows, columns, inner = args[3:6]
        if turns_b:
            matrices[2] = _turned(builder, matrices[2], columns, inner)
        tile = _Tile(builder, matrices, args[3:], ll.VectorType(number, lanes))
        with cgutils.for_range_slice(builder, INDEX(0), rows, INDEX(_ROWS)) as (top, _):
            whole = builder.and_(columns, INDEX(-2 * lanes))
            with cgutils.for_range_slice(builder, INDEX(0), whole, INDEX(2 * lanes)) as (left, _):
                tile.add(top, left, registers=2)
            with cgutils.for_range_slice(builder, whole, columns, INDEX(lanes)) as (left, _):
                tile.add(top, left, registers=1)

    name = f"enzyme_numba.product.{element}.{turns_b}"
    return helper(module, name, ll.VoidType(), [*[POINTER] * 3, *[INDEX] * 5], body)


def _turned(builder: LLVM, matrix: LLVM, rows: LLVM, columns: LLVM) -> LLVM:
    copy = builder.alloca(matrix.type.pointee, MOST_TRANSPOSED)
    with cgutils.loop_nest(builder, [rows, columns], INDEX) as (i, j):
        found = builder.load(builder.gep(matrix, [builder.add(builder.mul(i, columns), j)]))
        builder.store(found, builder.gep(copy, [builder.add(builder.mul(j, rows), i)]))
    return copy


class _Tile:
    def __init__(
        self, builder: LLVM, matrices: Sequence[LLVM], sizes: Sequence[LLVM], vector: LLVM
    ) -> None:
        self.builder, self.vector = builder, vector
        self.out, self.a, self.b = matrices
        self.rows, self.columns, self.inner, self.row_step, self.inner_step = sizes

    def at(self, matrix: LLVM, row: LLVM, column: LLVM) -> LLVM:
        return self.builder.gep(
            matrix, [self.builder.add(self.builder.mul(row, self.columns), column)]
        )

    def load(self, pointer: LLVM, mask: LLVM | None) -> LLVM:
        pointer = self.builder.bitcast(pointer, self.vector.as_pointer())
        if mask is None:
            return self.builder.load(pointer, align=1)
        name, zeros = f"llvm.masked.load.{mangled(self.vector)}.p0", filled(self.vector, 0)
        return call(self.builder, name, self.vector, [pointer, LANE(1), mask, zeros])

    def add(self, top: LLVM, left: LLVM, registers: int) -> None:
        """Rows past the end repeat the last. A tile of one register may pass the last column."""
        builder, lanes, last = (
            self.builder,
            self.vector.count,
            self.builder.sub(self.rows, INDEX(1)),
        )
        wanted = [builder.add(top, INDEX(k)) for k in range(_ROWS)]
        rows = [call(builder, "llvm.smin.i64", INDEX, [row, last]) for row in wanted]
        starts = [builder.add(left, INDEX(k * lanes)) for k in range(registers)]
        room, numbers = (
            builder.sub(self.columns, left),
            ll.VectorType(INDEX, lanes)([*range(lanes)]),
        )
        inside = builder.icmp_signed("<", numbers, spread(builder, room, lanes))
        mask = inside if registers == 1 else None
        sums = [
            [
                cgutils.alloca_once_value(builder, self.load(self.at(self.out, y, x), mask))
                for x in starts
            ]
            for y in rows
        ]
        with cgutils.for_range(builder, self.inner) as loop:
            rights = [self.load(self.at(self.b, loop.index, x), mask) for x in starts]
            along = builder.mul(loop.index, self.inner_step)
            for row, totals in zip(rows, sums):
                place = builder.add(builder.mul(row, self.row_step), along)
                factor = spread(builder, builder.load(builder.gep(self.a, [place])), lanes)
                for right, total in zip(rights, totals):
                    args = [factor, right, builder.load(total)]
                    name = f"llvm.fmuladd.{mangled(self.vector)}"
                    builder.store(call(builder, name, self.vector, args), total)
        for row, totals in zip(rows, sums):
            for start, total in zip(starts, totals):
                self.store(
                    self.at(self.out, row, start),
                    builder.load(total),
                    None if mask is None else room,
                )

    def store(self, pointer: LLVM, value: LLVM, room: LLVM | None) -> None:
        builder = self.builder
        if room is None:
            builder.store(value, builder.bitcast(pointer, self.vector.as_pointer()), align=1)
            return
        # Masked stores are slow on some processors, so a lane past the end goes to a spare place.
        spare = cgutils.alloca_once(builder, self.vector.element)
        for lane in range(self.vector.count):
            inside = builder.icmp_signed("<", INDEX(lane), room)
            place = builder.select(inside, builder.gep(pointer, [INDEX(lane)]), spare)
            builder.store(builder.extract_element(value, LANE(lane)), place)
