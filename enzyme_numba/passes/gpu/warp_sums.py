"""Adds up within a warp what its lanes add to one element, wherever they happen to be in step."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile

from ...analysis.aliasing import Aliases
from ...analysis.collisions import Collisions
from ...analysis.divergence import Divergence
from ...ir import builder as b
from ...ir import ops
from ...ir.core import TRUE, ZERO, Block, Function, Value
from ...ir.types import Type
from .block_sums import add_unless_zero
from .butterflies import batches, sum_across

_FEWEST_LANES = 4
_SCRAMBLE = 0x9E3779B1  # Keeps nearby points of a loop nest apart in 32 bits.


def sum_in_warps(function: Function) -> Function:
    aliases = Aliases(function)
    collisions = Collisions(aliases)
    for launch in function.body.find(ops.Launch):
        divergence = Divergence(launch, aliases)
        groups: dict[tuple[int, Type, int], list[ops.Accumulate]] = defaultdict(list)
        stretches = (
            run for block in launch.body.blocks() for run in runs_of_accumulations(block, aliases)
        )
        for number, stretch in enumerate(stretches):
            for op in stretch:
                width = _lanes_alike(op, launch, divergence)
                if width >= _FEWEST_LANES and collisions.between_threads(op, op, within_block=True):
                    groups[number, op.value.type, width].append(op)
        for (_, _, width), group in groups.items():
            for batch in batches(group, width):
                _combine(launch, batch, width)
    return function


def runs_of_accumulations(block: Block, aliases: Aliases) -> Iterator[list[ops.Accumulate]]:
    """Runs of accumulations that can all wait for the last."""
    run: list[ops.Accumulate] = []
    for op in block.ops:
        if isinstance(op, ops.Accumulate):
            run.append(op)
            continue
        touched = aliases.read_by(op) | aliases.written_by(op)
        if op.regions or any(touched & aliases.roots[other.array] for other in run):
            yield run
            run = []
    yield run


def _lanes_alike(op: ops.Accumulate, launch: ops.Launch, divergence: Divergence) -> int:
    """The size of the groups of neighbouring lanes that all name the same element."""
    if launch.threads < ops.WARP_SIZE or op.mask is not TRUE:
        return 1
    varying = divergence.axes([op.array, *op.indices])
    alike = takewhile(lambda axis: axis not in varying, range(3))
    count = math.prod(launch.block[axis] for axis in alike)
    return ops.WARP_SIZE if count == launch.threads else math.gcd(count, ops.WARP_SIZE)


def _combine(launch: ops.Launch, group: Sequence[ops.Accumulate], width: int) -> None:
    block = group[0].parent

    def together() -> None:
        lane = launch.thread_number(launch.thread_index)
        total, holds = sum_across([op.value for op in group], lane, width)
        for op, here in zip(group, holds):
            add_unless_zero((op.array, op.indices), total, here)

    def one_by_one() -> None:
        for op in group:
            b.emit(op.but())

    with b.inserting(block, block.ops.index(group[-1])):
        key: Value = ZERO
        for loop in reversed([op for op in group[0].ancestors() if isinstance(op, ops.Loop)]):
            key = key * _SCRAMBLE + loop.index if launch.encloses(loop.index) else key
        b.if_else(b.one(ops.InStep(key)), together, one_by_one)
    for op in group:
        block.ops.remove(op)
