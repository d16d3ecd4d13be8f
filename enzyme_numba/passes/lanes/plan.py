"""Which loops may run in lanes, and which of them pay best."""

from __future__ import annotations

from typing import NamedTuple

from ...analysis.aliasing import Aliases
from ...analysis.costs import expected_count, own_cost, size
from ...analysis.dependences import Conditions, conditions_for_independence
from ...analysis.extremes import Search, search_in
from ...analysis.polynomials import Polynomial
from ...analysis.ranges import Ranges
from ...analysis.variation import Variation
from ...analysis.windows import Window, reused_window
from ...ir import ops
from ...ir.core import Block, Function, Op, number_of
from ...ir.primitives import LIBM
from ...ir.types import ScalarType, is_float, is_reference
from .batches import BatchVariation

_WIDENABLE = (
    ops.Apply | ops.Cast | ops.Select | ops.Access | ops.Alloc | ops.Dim | ops.Global
    | ops.If | ops.Loop | ops.Raise | ops.CheckIndex
)  # fmt: skip
_ONE_LANE_AT_A_TIME = {*LIBM, "floordiv", "mod"}
_COST_OF_STARTING = 12
_OUTER_IS_LONGER = 1.2  # People write short loops inside long ones, and short loops waste lanes.
_SMALL_BODY, _MEDIUM_BODY = 40, 120


class Plan(NamedTuple):
    aliases: Aliases
    variation: Variation
    conditions: Conditions
    search: Search | None
    packed: dict[Op, Window]  # Scattered reads that an inner loop repeats, and are gathered once.
    # Accesses that an outer loop repeats, which use a copy with this axis, that of the lanes, last.
    transposed: dict[Op, tuple[Window, int]]
    widths: list[int]  # The numbers of lanes to run with, in turn, while enough iterations remain.

    def steps(self, access: ops.Access) -> list[Polynomial] | None:
        """Per axis, from one lane to the next, or None if the lanes are scattered."""
        steps = [self.variation.step(index) for index in access.indices]
        return None if None in steps else [self.conditions.assuming(s) for s in steps if s]


def plan_lanes(function: Function, vector_bits: int) -> dict[Op, Plan]:
    return _Planner(function, vector_bits).best(function.body)[1]


def verdicts_on_loops(function: Function, vector_bits: int) -> dict[Op, str]:
    planner = _Planner(function, vector_bits)
    plans = planner.best(function.body)[1]

    def verdict(loop: ops.Loop) -> str:
        if loop in plans:
            return f"runs in {plans[loop].widths[0]} lanes"
        if not plans.keys().isdisjoint(loop.ancestors()):
            return "shares the lanes of a loop around it"
        plan = planner.plan(loop) if isinstance(loop, ops.For) else "its length is not known ahead"
        if isinstance(plan, Plan):
            inner = not plans.keys().isdisjoint(loop.walk())
            plan = (
                "they pay more in a loop inside it"
                if inner
                else "they would cost more than they save"
            )
        return f"no lanes: {plan}"

    return {loop: verdict(loop) for loop in function.body.find(ops.Loop)}


class _Planner:
    def __init__(self, function: Function, vector_bits: int) -> None:
        self.aliases, self.ranges, self.vector_bits = Aliases(function), Ranges(), vector_bits

    def best(self, block: Block) -> tuple[float, dict[Op, Plan]]:
        """The least cost of running a block, and the plans that reach it."""
        total, plans = 0.0, dict[Op, Plan]()
        for op in block.ops:
            inner = [self.best(region) for region in op.regions]
            cost = own_cost(op) + _repeats(op) * sum(cost for cost, _ in inner)
            chosen = {loop: plan for _, found in inner for loop, plan in found.items()}
            if isinstance(op, ops.For) and isinstance(plan := self.plan(op), Plan):
                lanes = plan.widths[-1]
                vectors, rest = divmod(_repeats(op), lanes)
                rest = rest if number_of(op.count) is not None else 1
                vectors, rest = (-(-_repeats(op) // lanes), 0) if op.batch else (vectors, rest)
                wide = (
                    vectors * _cost_in_lanes(op.body, plan)
                    + _COST_OF_STARTING
                    + 4 * len(op.results)
                )
                wide += rest * inner[0][0] + (8 * plan.widths[0] if plan.search else 0)
                if wide < cost * (_OUTER_IS_LONGER if chosen and not plan.transposed else 1):
                    alike = {k: x for k, x in chosen.items() if _runs_once_for_all(k, plan)}
                    cost, chosen = wide, {op: plan} | (alike if op.batch else {})
            total, plans = total + cost, plans | chosen
        return total, plans

    def plan(self, loop: ops.For) -> Plan | str:
        """Or else the reason why there can be none."""
        search, inside = search_in(loop), list(loop.body.walk())
        widenable = _WIDENABLE | ops.Alias if loop.batch else _WIDENABLE
        if loop.carried and not search:
            return "each iteration needs a value from the one before"
        if odd := next((op for op in inside if not isinstance(op, widenable)), None):
            name = (
                odd.code.name.partition(":")[0]
                if isinstance(odd, ops.Opaque)
                else f"a {odd.mnemonic}"
            )
            return f"it contains {name}"
        if (variation := self.variation_in(loop)) is None:
            return "iterations may use different arrays, or arrays of different shapes"
        # Iterations after the one that raises must not leave traces where the user can look.
        raises = any(isinstance(op, ops.Raise) and not op.implicit for op in inside)
        if raises and not all(
            isinstance(root.owner, ops.Alloc) for root in self.aliases.written_by(loop)
        ):
            return "it both raises and writes to an argument"
        conditions = conditions_for_independence(loop, self.aliases, self.ranges.polynomials)
        if conditions is None:
            return "one iteration may write an element that another uses"
        plan = Plan(self.aliases, variation, conditions, search, {}, {}, self.widths(loop))
        for access in inside:
            if isinstance(access, ops.Load | ops.Accumulate) and not loop.encloses(access.array):
                self.make_adjacent(access, plan)
        return plan

    def variation_in(self, loop: ops.For) -> Variation | None:
        """None if lanes could disagree about which array a name means, or about its shape."""
        if loop.batch:
            batch = BatchVariation(loop, self.ranges.polynomials, self.aliases)
            return batch if batch.agrees_on_arrays() else None
        references = [value for value in loop.body.definitions() if is_reference(value.type)]
        if not all(isinstance(value.owner, ops.Alloc | ops.Global) for value in references):
            return None
        if any(is_reference(op.array.element_type) for op in loop.body.find(ops.Access)):
            return None
        found = Variation(loop, self.ranges.polynomials)
        shapes = (length for op in loop.body.find(ops.Alloc) for length in op.shape)
        return found if found.varying.isdisjoint(shapes) else None

    def make_adjacent(self, access: ops.Load | ops.Accumulate, plan: Plan) -> None:
        """Let an access whose lanes are far apart use a copy, if it will use that many times."""
        loop, steps = plan.variation.loop, plan.steps(access)
        if not steps or _is_adjacent(steps) or not any(step.terms for step in steps):
            return
        window = reused_window(access, self.aliases, self.ranges)
        if window and window.nest in loop.ancestors():
            plan.transposed[access] = window, next(k for k, step in enumerate(steps) if step.terms)
        elif isinstance(access, ops.Load):
            window = reused_window(access, self.aliases, self.ranges, lambda op: op is not loop)
            if window and _can_pack(window, plan.variation):
                plan.packed[access] = window

    def widths(self, loop: ops.For) -> list[int]:
        """Several registers at a time hide latency, and spread the cost of what is uniform."""
        types = [value.type for value in loop.body.definitions()]
        floats = [t.bits for t in types if isinstance(t, ScalarType) and is_float(t)]
        lanes = self.vector_bits // min(floats, default=64)
        hottest = max((size(inner.body) for inner in _innermost(loop)), default=0)
        if loop.batch:
            return [4 * lanes, 2 * lanes, lanes][hottest > _MEDIUM_BODY :]
        registers = 4 if hottest <= _SMALL_BODY else 2 if hottest <= _MEDIUM_BODY else 1
        return [lanes * registers, lanes] if registers > 1 else [lanes]


def _runs_once_for_all(inner: Op, plan: Plan) -> bool:
    """What each lane adds to an array from outside counts once a lane, however alike it is."""
    own = map(plan.variation.loop.encloses, plan.aliases.written_by(inner))
    return plan.variation.is_uniform(inner) and all(own)


def _can_pack(window: Window, variation: Variation) -> bool:
    """Whether each axis of the window is either one place in each lane, or the same in all."""
    return all(
        low == high or variation.varying.isdisjoint(low.atoms + high.atoms)
        for low, high in zip(window.low, window.high)
    )


def _innermost(loop: ops.Loop) -> list[ops.Loop]:
    return [op for op in (loop, *loop.body.find(ops.Loop)) if not op.body.find(ops.Loop)]


def _repeats(op: Op) -> float:
    return expected_count(op) if isinstance(op, ops.Loop) else 0.5


def _is_adjacent(steps: list[Polynomial]) -> bool:
    return bool(steps) and steps[-1].number in (1, -1) and not any(s.terms for s in steps[:-1])


def _cost_in_lanes(block: Block, plan: Plan) -> float:
    """That of one register's worth of iterations."""
    total, lanes, varying = 0.0, plan.widths[-1], plan.variation.varying
    for op in block.ops:
        cost: float = own_cost(op)
        if op.regions:
            repeats = _repeats(op) * (2 if plan.variation.diverges(op) else 1)
            cost += repeats * sum(_cost_in_lanes(region, plan) for region in op.regions)
        elif varying.isdisjoint(op.operands):
            cost *= lanes / plan.widths[0]
        elif op in plan.transposed:
            cost += 1
        elif isinstance(op, ops.Access) and op not in plan.packed:
            steps = plan.steps(op)
            if steps is not None and not any(step.terms for step in steps):
                cost += 0 if op.array in varying else 6 * lanes / plan.widths[0]
            elif steps is None or op.array in varying or not _is_adjacent(steps):
                cost = (cost + (1 if steps else 2)) * lanes
        elif isinstance(op, ops.Apply) and op.name in _ONE_LANE_AT_A_TIME:
            cost = (cost + 1) * lanes
        total += cost
    return total
