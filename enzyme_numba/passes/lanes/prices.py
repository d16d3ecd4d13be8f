"""What a loop would cost in lanes, and how many suit it."""

from __future__ import annotations

import math

from ...analysis.costs import expected_count, own_cost, size
from ...ir import ops
from ...ir.core import Op, number_of
from ...ir.primitives import LIBM
from ...ir.types import ScalarType, is_float
from .plan import Plan, is_adjacent

_ONE_LANE_AT_A_TIME = {*LIBM, "floordiv", "mod"}
_COST_OF_STARTING = 12
_COST_OF_A_WINNER = 40
_COST_OF_A_MASKED_STORE = 24  # Before AVX-512, processors take them apart in microcode.
# The largest that run in four registers at a time, and in two.
_BODIES, _BODIES_AROUND_LOOPS = (12, 300), (40, 120)
_MOST_SUMS = 8, 16  # Registers for them, out of 16 and out of the 32 of AVX-512.
_MOST_BESIDE_LOOPS = 100  # In four registers, more work than this is mostly spills.
_LEAN_BODY = 40  # With so little to load and store, it is one long chain.
_WORK_FOR_A_GATHER = 6
_LONG = 512  # A loop that stands alone matters only if it is long.


def repeats_of(op: Op) -> float:
    if not isinstance(op, ops.Loop):
        return 0.5
    is_open = isinstance(op, ops.For) and not op.short and number_of(op.count) is None
    around = any(isinstance(outer, ops.Loop) for outer in op.ancestors())
    return _LONG if is_open and not (around or op.body.find(ops.Loop)) else expected_count(op)


def widths_for(loop: ops.For, vector_bits: int) -> list[int]:
    """Several registers at a time hide latency, and spread the cost of what is uniform."""
    types = [value.type for value in loop.body.definitions()]
    floats = [t.bits for t in types if isinstance(t, ScalarType) and is_float(t)]
    lanes = vector_bits // min(floats, default=64)
    hottest = max(size(inner.body) for inner in innermost_loops(loop))
    if loop.batch:
        return [4 * lanes, 2 * lanes, lanes][hottest > _BODIES_AROUND_LOOPS[1] :]
    # Without inner loops, the processor overlaps iterations by itself, and spills cost more.
    small, medium = _BODIES_AROUND_LOOPS if loop.body.find(ops.Loop) else _BODIES
    is_lean = hottest <= _LEAN_BODY and len(loop.body.find(ops.Access)) <= 2
    registers = 4 if hottest <= small or is_lean else 2 if hottest <= medium else 1
    own = sum(own_cost(op) for op in loop.body.ops)
    registers = min(registers, 2) if own > _MOST_BESIDE_LOOPS else registers
    inner = [x for x in innermost_loops(loop) if x is not loop]
    if any(is_float(x.type) for op in inner for x in op.carried):
        registers = (
            4 if hottest <= medium else 2
        )  # Only other lanes can fill the waits of a recurrence.
    if any(len(op.results) * registers > _MOST_SUMS[vector_bits == 512] for op in inner):
        registers = min(registers, 2)
    if floats.count(64) * 3 > floats.count(32) > 0:  # Doubles then take two registers each.
        registers = max(registers // 2, 1)
    return [lanes * registers, lanes] if registers > 1 else [lanes]


def innermost_loops(loop: ops.Loop) -> list[ops.Loop]:
    return [op for op in (loop, *loop.body.find(ops.Loop)) if not op.body.find(ops.Loop)]


def tail_is_better_masked(plan: Plan, one_iteration: float, vector_bits: int) -> bool:
    loop = plan.variation.loop
    if plan.search or number_of(loop.count) is not None:
        return False
    writes = [op for op in loop.body.find(ops.Write) if not loop.encloses(op.array)]
    runs = sum(math.prod(map(repeats_of, op.up_to(loop)[:-1])) for op in writes)
    masked = sum(cost_in_lanes(op, plan) for op in loop.body.ops)
    masked += runs * _COST_OF_A_MASKED_STORE * (vector_bits < 512)
    return masked < one_iteration * plan.widths[-1] / 2


def _only_moves_elements(plan: Plan) -> bool:
    """Gathers and scatters are no faster in lanes, so it takes some arithmetic to gain."""
    loop = plan.variation.loop
    if loop.batch or loop.body.find(ops.Loop):
        return False
    scattered = sum(plan.steps(op) is None for op in loop.body.find(ops.Access))
    work = sum(own_cost(op) for op in loop.body.find(ops.Apply) if is_float(op.result.type))
    return work < _WORK_FOR_A_GATHER * scattered


def cost_of_loop(plan: Plan, one_iteration: float) -> float:
    loop = plan.variation.loop
    one_vector = sum(cost_in_lanes(op, plan) for op in loop.body.ops)
    if _only_moves_elements(plan):
        return math.inf
    vectors, rest = divmod(repeats_of(loop), plan.widths[-1])
    if loop.batch:
        tail = one_vector * (rest > 0)
    elif number_of(loop.count) is not None or not vectors:
        tail = rest * one_iteration
    else:
        tail = min(one_iteration, one_vector) if plan.masks_tail else one_iteration
    ends = _COST_OF_STARTING + 4 * len(loop.results) + _COST_OF_A_WINNER * bool(plan.search)
    return vectors * one_vector + tail + ends


def cost_in_lanes(op: Op, plan: Plan) -> float:
    """That of one register's worth of iterations."""
    cost, lanes, varying = own_cost(op), plan.widths[-1], plan.variation.varying
    if op in plan.apart:
        return plan.apart[op] * lanes
    if op.regions:
        inside = sum(cost_in_lanes(inner, plan) for region in op.regions for inner in region.ops)
        return cost + inside * repeats_of(op) * (2 if plan.variation.diverges(op) else 1)
    if varying.isdisjoint(op.operands):
        return cost * lanes / plan.widths[0]
    if op in plan.transposed:
        return cost + 1
    if isinstance(op, ops.Access) and op not in plan.packed:
        steps = plan.steps(op)
        if steps is not None and not any(step.terms for step in steps):
            reduces = op.array not in varying and op not in plan.tallied
            return cost + 6 * reduces * lanes / plan.widths[0]
        if steps is None or op.array in varying or not is_adjacent(steps):
            is_paired = any(op in pair[:2] for pair in plan.pairs)
            return (cost + (1 if steps else 3)) * lanes / (1 + is_paired)
    is_serial = isinstance(op, ops.Apply) and op.name in _ONE_LANE_AT_A_TIME
    return (cost + 1) * lanes if is_serial else cost
