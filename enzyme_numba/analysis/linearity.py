"""Whether a function is affine in some of its parameters."""

from __future__ import annotations

import math

from ..ir import ops
from ..ir.core import Function, Op, number_of
from ..ir.types import is_float
from .activity import Activity

_ADDITIVE = {"add", "plus", "sub", "neg"}
_PRODUCTS = {"mul", "strong_mul", "muladd", "fma"}


def nonlinear_op(function: Function, activity: Activity) -> Op | None:
    """An op that may keep it from being so. `activity` is that from those parameters."""
    return next((op for op in function.body.walk() if not _is_affine(op, activity)), None)


def _is_affine(op: Op, activity: Activity) -> bool:
    varied = [*map(activity.is_varied, op.operands)]
    if not any(varied):
        return True
    match op:
        case ops.Apply() if not is_float(op.result.type):
            # A test for NaN or infinity gives the same for all the values that matter.
            return op.args[0] is op.args[1] or math.inf in map(number_of, op.args)
        case ops.Apply(name="abs"):
            return not activity.is_active(op.result) and _is_only_tested(op)
        case ops.Apply() if op.name in _PRODUCTS:
            return not all(varied[:2])
        case ops.Apply():
            return op.name in _ADDITIVE or (op.name == "div" and not varied[1])
        case ops.Cast():
            return is_float(op.result.type)
        case ops.MatMul():
            return not (activity.is_varied(op.a) and activity.is_varied(op.b))
        case ops.Opaque():
            is_linear = not any(v for k, v in enumerate(varied) if k not in op.code.linear_in)
            return is_linear or not op.results
    return True


def _is_only_tested(op: ops.Apply) -> bool:
    users = (other for other in op.parent.walk() if op.result in other.operands)
    return all(isinstance(x, ops.Apply) and not is_float(x.result.type) for x in users)
