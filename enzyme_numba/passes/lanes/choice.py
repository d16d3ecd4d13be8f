"""Which loops may run in lanes, and which of them pay best."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ...analysis.aliasing import Aliases
from ...analysis.costs import own_cost
from ...analysis.dependences import conditions_for_independence
from ...analysis.extremes import search_in
from ...analysis.ranges import Ranges
from ...analysis.variation import Variation
from ...analysis.windows import Window, reused_window
from ...ir import ops
from ...ir.core import Block, Function, Op
from ...ir.types import is_float, is_reference
from .apart import inputs_of
from .batches import BatchVariation
from .pairs import pairs_among
from .plan import Plan, is_adjacent
from .prices import cost_in_lanes, cost_of_loop, repeats_of, tail_is_better_masked, widths_for
from .tallies import nest_to_tally

_WIDENABLE = (
    ops.Apply | ops.Cast | ops.Select | ops.Access | ops.Alloc | ops.Dim | ops.Global
    | ops.If | ops.Loop | ops.Raise | ops.CheckIndex
)  # fmt: skip
_OUTER_IS_LONGER = 1.2  # People write short loops inside long ones, and short loops waste lanes.
_COST_OF_PASSING = 4  # One number, between a lane and a loop that it runs alone.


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


class _Choice(NamedTuple):
    """The least cost of running something, and the plans that reach it."""

    cost: float
    plans: dict[Op, Plan]


def _total(choices: Iterable[_Choice]) -> _Choice:
    parts = list(choices)
    plans = {loop: plan for part in parts for loop, plan in part.plans.items()}
    return _Choice(sum(part.cost for part in parts), plans)


class _Planner:
    def __init__(self, function: Function, vector_bits: int) -> None:
        self.aliases, self.ranges, self.vector_bits = Aliases(function), Ranges(), vector_bits
        self.alone: dict[Op, _Choice] = {}  # The best for each op, with no lanes around it.

    def best(self, block: Block) -> _Choice:
        for op in block.ops:
            self.alone[op] = self.best_for(op)
        return _total(self.alone[op] for op in block.ops)

    def best_for(self, op: Op) -> _Choice:
        inside = _total(map(self.best, op.regions))
        cost = own_cost(op) + repeats_of(op) * inside.cost
        if isinstance(op, ops.For) and isinstance(plan := self.plan(op), Plan):
            self.set_apart(op.body, plan)
            masks_tail = tail_is_better_masked(plan, inside.cost, self.vector_bits)
            plan = plan._replace(masks_tail=masks_tail)
            wide = cost_of_loop(plan, inside.cost)
            if wide < cost * (_OUTER_IS_LONGER if inside.plans and not plan.transposed else 1):
                plans = {k: x for k, x in inside.plans.items() if _runs_once_for_all(k, plan)}
                for inner in plan.apart:
                    plans |= self.alone[inner].plans
                return _Choice(wide, {op: plan} | plans)
        return _Choice(cost, inside.plans)

    def set_apart(self, block: Block, plan: Plan) -> None:
        for op in block.ops:
            if isinstance(op, ops.For) and self.alone[op].plans and self.can_run_alone(op, plan):
                passed = len(inputs_of(op, plan.variation)) + len(op.results)
                # It gains nothing from a long outer loop.
                cost = (self.alone[op].cost + _COST_OF_PASSING * passed) * _OUTER_IS_LONGER
                if 2 * cost * plan.widths[-1] < cost_in_lanes(op, plan):
                    plan.set_apart(op, cost)
                    continue
            for region in op.regions:
                self.set_apart(region, plan)

    def can_run_alone(self, inner: ops.For, plan: Plan) -> bool:
        """Neither lanes' own arrays nor copies made among the lanes are of use to it."""
        loop = plan.variation.loop
        if loop.batch or any(is_reference(x.type) for x in inputs_of(inner, plan.variation)):
            return False
        plans = self.alone[inner].plans.values()
        nests = {window.nest for x in plans for window, _ in x.transposed.values()}
        nests.update(nest for x in plans for nest in x.tallied.values())
        return nests.isdisjoint(inner.up_to(loop)[:-1])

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
            return "iterations may use different arrays"
        # Iterations after the one that raises must not leave traces where the user can look.
        raises = any(isinstance(op, ops.Raise) and not op.implicit for op in inside)
        if raises and not all(
            isinstance(root.owner, ops.Alloc) for root in self.aliases.written_by(loop)
        ):
            return "it both raises and writes to an argument"
        conditions = conditions_for_independence(loop, self.aliases, self.ranges.polynomials)
        if conditions is None:
            return "one iteration may write an element that another uses"
        widths = widths_for(loop, self.vector_bits)
        plan = Plan(self.aliases, variation, conditions, search, {}, {}, {}, [], {}, widths)
        accesses = (op for op in inside if isinstance(op, ops.Load | ops.Accumulate))
        outside = (op for op in accesses if not loop.encloses(op.array))
        scattered = [op for op in outside if not self.make_adjacent(op, plan)]
        # Pairs of additions that partly overlap would stall the processor.
        pairable = [op for op in scattered if op.results or op.indices[-1] not in variation.varying]
        plan.pairs.extend(pairs_among(pairable, self.ranges.polynomials, self.aliases))
        return plan

    def variation_in(self, loop: ops.For) -> Variation | None:
        """None if lanes could disagree about which array a name means."""
        if loop.batch:
            batch = BatchVariation(loop, self.ranges.polynomials, self.aliases)
            return batch if batch.agrees_on_arrays() else None
        references = [value for value in loop.body.definitions() if is_reference(value.type)]
        if not all(isinstance(value.owner, ops.Alloc | ops.Global) for value in references):
            return None
        if any(is_reference(op.array.element_type) for op in loop.body.find(ops.Access)):
            return None
        return Variation(loop, self.ranges.polynomials)

    def make_adjacent(self, access: ops.Load | ops.Accumulate, plan: Plan) -> bool:
        """Let an access use a copy that suits the lanes, if it will use that many times.

        False if its lanes stay far apart.
        """
        loop, steps = plan.variation.loop, plan.steps(access)
        if steps is None or is_adjacent(steps):
            return steps is not None
        if not any(step.terms for step in steps):
            adds = isinstance(access, ops.Accumulate) and is_float(access.value.type) and steps
            if adds and (nest := nest_to_tally(access.array, loop, self.aliases)):
                plan.tallied[access] = nest
            return True
        window = reused_window(access, self.aliases, self.ranges)
        if window and window.nest in loop.ancestors():
            plan.transposed[access] = window, next(k for k, step in enumerate(steps) if step.terms)
        elif isinstance(access, ops.Load):
            window = reused_window(access, self.aliases, self.ranges, lambda op: op is not loop)
            if window and _can_pack(window, plan.variation):
                plan.packed[access] = window
        return access in plan.packed or access in plan.transposed


def _runs_once_for_all(inner: Op, plan: Plan) -> bool:
    """What each lane adds to an array from outside counts once a lane, however alike it is."""
    own = map(plan.variation.loop.encloses, plan.aliases.written_by(inner))
    return plan.variation.loop.batch and plan.variation.is_uniform(inner) and all(own)


def _can_pack(window: Window, variation: Variation) -> bool:
    """Whether each axis of the window is either one place in each lane, or the same in all."""
    return all(
        low == high or variation.varying.isdisjoint(low.atoms + high.atoms)
        for low, high in zip(window.low, window.high)
    )
