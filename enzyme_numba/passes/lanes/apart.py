"""Inner loops that suit lanes of their own better. The lanes around them take turns to run them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...analysis.variation import Variation
from ...ir import builder as b
from ...ir import ops
from ...ir.core import ONE, TRUE, ZERO, Value, zero
from ...ir.rewrite import Rewriter
from ...ir.types import I64


def inputs_of(loop: ops.For, variation: Variation) -> list[Value]:
    """What the loop uses from the body around it, and what its indices are made of."""
    used = [*loop.operands, *loop.captures()]
    atoms = (atom for x in used if x.type == I64 for atom in variation.polynomials[x].atoms)
    return list(filter(variation.loop.encloses, dict.fromkeys([*used, *atoms])))


def lane_by_lane(
    loop: ops.For,
    inputs: Sequence[Value],
    wide: Callable[[Value], Value],
    mask: Value,
    lanes: int,
    scalar: Rewriter,
) -> Sequence[Value]:
    def spilled(value: Value) -> Value:
        buffer = b.alloc(value.scalar_type.with_lanes(1), [lanes])
        b.emit(ops.Store(buffer, (ZERO,), value, steps=(ONE,), lanes=lanes))
        return buffer

    buffers = {x: spilled(x) for x in (mask, *map(wide, inputs)) if x.lanes > 1}
    results = [spilled(zero(result.type)) for result in loop.results]

    def turn(lane: Value) -> None:
        def own(value: Value) -> Value:
            return b.load(buffers[value], lane) if value in buffers else value

        def run() -> None:
            scalar.copies.update({value: own(wide(value)) for value in inputs})
            for buffer, found in zip(results, scalar.visit(loop)):
                b.store(buffer, [lane], found)

        b.if_else(own(mask) if mask.lanes > 1 else TRUE, run)

    b.for_loop(lanes, turn)
    return [b.one(ops.Load(buffer, (ZERO,), steps=(ONE,), lanes=lanes)) for buffer in results]
