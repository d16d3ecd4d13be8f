"""Computes the elements of a temporary array where they are read, so that it need not exist."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from ..analysis.aliasing import Aliases
from ..analysis.costs import size
from ..ir import builder as b
from ..ir import ops
from ..ir.core import ONE, ZERO, AffineMap, Function, Op, Value
from ..ir.rewrite import Rewriter

_CHEAP_TO_REPEAT = 4


def fuse_generics(function: Function) -> Function:
    aliases, users = Aliases(function), defaultdict(list)
    for op in function.body.walk():
        for operand in op.operands:
            users[operand].append(op)
    yielded = {value for block in function.body.blocks() for value in block.yields}
    producers: dict[Value, ops.Assign] = {}
    feeding: dict[Op, set[Value]] = defaultdict(set)  # What has been fused into a nest reads.
    for write in function.body.find(ops.Assign):
        reads = [op for op in users[write.array] if op is not write]
        if write.array in yielded or not _fills_temporary(write):
            continue
        if (consumer := _sole_consumer(write, reads)) is not None:
            block, inputs = consumer.parent.ops, aliases.read_by(write.nest) | feeding[write.nest]
            until = block[block.index(write.nest) : block.index(consumer) + 1]
            if all(inputs.isdisjoint(aliases.written_by(op)) for op in until[1:]):
                producers[write.array] = write
                feeding[consumer] |= inputs
    return _Fuser(producers).rewrite(function)


def _axes(map_: AffineMap) -> list[int | None]:
    """For each row, the dimension that it picks, if that is all it does."""
    picks = AffineMap.identity(map_.dimensions).rows
    return [picks.index(row) if row in picks else None for row in map_.rows]


def _fills_temporary(write: ops.Assign) -> bool:
    """Whether its nest does nothing but set each element of a new array once."""
    nest, allocation, axes = write.nest, write.array.owner, _axes(write.map)
    if not isinstance(allocation, ops.Alloc) or set(axes) != set(range(len(nest.extents))):
        return False
    whole = allocation.shape == tuple(nest.extents[axis] for axis in axes if axis is not None)
    alone = not any(
        op.effects().writes or op.effects().external for op in nest.walk() if op is not write
    )
    return (
        whole
        and alone
        and write.parent is nest.body
        and not (nest.results or nest.body.find(ops.Generic))
    )


def _sole_consumer(write: ops.Assign, reads: Sequence[Op]) -> ops.Generic | None:
    elements = [op for op in reads if isinstance(op, ops.Element)]
    if len(elements) < len(reads) or len({op.nest for op in elements}) != 1:
        return None
    nest, block = elements[0].nest, write.nest.parent
    if (
        nest.body.find(ops.Generic)
        or nest.parent is not block
        or block.ops.index(nest) <= block.ops.index(write.nest)
    ):
        return None
    moving = {
        d for row in elements[0].map.rows for d, step in enumerate(row[1:]) if step is not ZERO
    }
    stretched = any(d not in moving and extent is not ONE for d, extent in enumerate(nest.extents))
    repeats = stretched or len({op.map for op in elements}) > 1
    return None if repeats and size(write.nest.body) > _CHEAP_TO_REPEAT else nest


class _Fuser(Rewriter):
    def __init__(self, producers: dict[Value, ops.Assign]) -> None:
        super().__init__()
        self.producers = producers
        self.fused = {write.nest for write in producers.values()}
        self.indices: Sequence[Value] = ()  # The consumer's.
        self.point: AffineMap | None = None  # From the consumer's indices to the producer's.

    def visit(self, op: Op) -> Sequence[Value]:
        if op in self.fused or (isinstance(op, ops.Assign) and op.array in self.producers):
            return ()
        if isinstance(op, ops.Generic):
            self.indices = op.body.args
        if not isinstance(op, ops.Element):
            return super().visit(op)
        read = op.mapped(self.__getitem__)
        map_ = read.map.after(self.point) if self.point else read.map
        if op.array not in self.producers:
            return b.emit(read.but(map=map_))
        write, outer = self.producers[op.array], self.point
        axes = _axes(write.map)
        self.point = AffineMap(
            map_.dimensions, tuple(map_.rows[axes.index(d)] for d in range(len(axes)))
        )
        self.inline(write.nest.body, self.point(self.all(self.indices)))
        self.point = outer
        return [self[write.value]]
