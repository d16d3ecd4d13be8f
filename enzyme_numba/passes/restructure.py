"""Reshapes the loops that cannot run in lanes as they stand."""

from __future__ import annotations

from ..ir import ops
from ..ir.core import Function, Op
from .carries import carry_recurrences
from .lanes.choice import plan_lanes
from .outer_products import batch_outer_products
from .recurrences import split_off_shared_work, split_recurrences
from .wavefronts import skew_recurrences


def restructure_scalar_loops(function: Function, vector_bits: int) -> Function:
    plans = plan_lanes(function, vector_bits)
    loops = function.body.find(ops.For)
    scalar: set[Op] = {
        op for op in loops if not op.short and plans.keys().isdisjoint([op, *op.ancestors()])
    }
    for plan in plans.values():
        if plan.variation.loop.batch:
            split_off_shared_work(function, plan.variation, vector_bits)
    if scalar:
        batch_outer_products(function, scalar)
        skew_recurrences(function, scalar)
        scalar |= carry_recurrences(function, scalar)
        split_recurrences(function, scalar, vector_bits)
    return function
