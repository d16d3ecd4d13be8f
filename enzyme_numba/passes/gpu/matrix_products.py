"""Matrix products on the GPU: a tiled kernel for the host, and plain loops for a single thread."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

from ...ir import builder as b
from ...ir import ops
from ...ir.core import ONE, Function, Value, constant
from ...ir.rewrite import Rewriter
from ...ir.types import I64
from .offload_nests import blocks_for, unravelled

_SIDE = 16  # Of a block of threads, and the length of one stretch of the sum.
_REACH = 4  # Each thread computes this many rows of this many columns.
_TILE = _SIDE * _REACH
_ENOUGH_BLOCKS = 256
_SHORTEST_SHARE = 8  # Stretches, below which a sum is not worth splitting between blocks.


def _sizes_of(op: ops.MatMul) -> tuple[Value, ...]:
    """Emit the rows and columns of the result, and the length of the sum."""
    return *b.shape_of(op.out), b.shape_of(op.a)[0 if op.transpose_a else 1]


def multiply_in_threads(function: Function) -> Function:
    for op in function.body.find(ops.MatMul):
        Rewriter.replace(op, lambda: _as_loops(op))
    return function


def _as_loops(op: ops.MatMul) -> Sequence[Value]:
    rows, columns, length = _sizes_of(op)

    def entry(i: Value, j: Value) -> None:
        def term(k: Value) -> list[Value]:
            left = b.load(op.a, *((k, i) if op.transpose_a else (i, k)))
            return [left * b.load(op.b, *((j, k) if op.transpose_b else (k, j)))]

        b.emit(ops.Accumulate(op.out, (i, j), *b.for_loop(length, term)))

    b.loop_nest([rows, columns], entry)
    return ()


def launch_product(op: ops.MatMul) -> None:
    """A block computes a tile. If tiles are few and the sum is long, blocks share that too."""
    rows, columns, length = _sizes_of(op)

    def launch() -> None:
        tiles = [blocks_for(columns, _TILE), blocks_for(rows, _TILE)]
        stretches = blocks_for(length, _SIDE)
        wanted = constant(_ENOUGH_BLOCKS) // b.product(tiles)
        shares = b.apply("max", b.apply("min", wanted, stretches // _SHORTEST_SHARE), 1)

        def thread(x: Value, y: Value, _: Value, tile: Value, share: Value, __: Value) -> None:
            left, top = (k * _TILE for k in unravelled(tile, tiles))
            stages = [_Stage(op.a, not op.transpose_a, top), _Stage(op.b, op.transpose_b, left)]

            def stretch(number: Value, *so_far: Value) -> Sequence[Value]:
                for stage in stages:
                    stage.fill((number * shares + share) * _SIDE, x, y)
                b.emit(ops.Barrier())
                sums = b.for_loop(_SIDE, products, so_far)
                b.emit(ops.Barrier())
                return sums

            def products(k: Value, *so_far: Value) -> list[Value]:
                pairs = product(stages[0].read(k, y), stages[1].read(k, x))
                return [b.apply("muladd", *pair, total) for pair, total in zip(pairs, so_far)]

            zeros = [constant(0, op.out.element_type)] * _REACH**2
            totals = b.for_loop((stretches - share + shares - 1) // shares, stretch, zeros)
            for place, total in enumerate(totals):
                i, j = top + place // _REACH * _SIDE + y, left + place % _REACH * _SIDE + x
                b.emit(ops.Accumulate(op.out, (i, j), total, mask=(i < rows) & (j < columns)))

        grid = b.product(tiles), shares, ONE
        b.emit(ops.Launch(grid, (_SIDE, _SIDE, 1), b.region([I64] * 6, thread)))

    b.if_else((rows > 0) & (columns > 0), launch)


class _Stage:
    """The part of a factor that a block needs for one stretch of the sum, in shared memory."""

    def __init__(self, matrix: Value, sums_along_rows: bool, start: Value) -> None:
        self.matrix, self.sums_along_rows, self.start = matrix, sums_along_rows, start
        shape = constant(_SIDE), constant(_TILE + 1)  # The odd length spreads a column over banks.
        self.shared = b.one(ops.SharedAlloc(matrix.element_type, shape))

    def fill(self, first: Value, x: Value, y: Value) -> None:
        """Threads that are neighbours in `x` read neighbouring elements."""
        k, own = (x, y) if self.sums_along_rows else (y, x)
        for place in (own + step * _SIDE for step in range(_REACH)):
            at = (self.start + place, first + k)[:: 1 if self.sums_along_rows else -1]
            inside = b.all_of(i < n for i, n in zip(at, b.shape_of(self.matrix)))
            b.store(self.shared, [k, place], b.one(ops.Load(self.matrix, at, mask=inside)))

    def read(self, k: Value, own: Value) -> list[Value]:
        return [b.load(self.shared, k, own + step * _SIDE) for step in range(_REACH)]
