"""Array expressions, ufuncs and in-place operators, each of which becomes one generic."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import types
from numba.core import ir
from numba.np.ufunc.dufunc import DUFunc

from ..frontend.casts import convert
from ..frontend.models import Call, model, rewrite
from ..frontend.values import NONE, NotModelled, Typed, is_array, is_number
from ..ir import builder as b
from .arrays import broadcast, element, fill_by, map_elements, require_arrays
from .scalars import ARITHMETIC, OPERATORS, apply_ufunc, compute

_IN_PLACE = {getattr(operator, f"i{op.__name__.rstrip('_')}"): f for op, f in ARITHMETIC.items()}


@model("arrayexpr")
def array_expression(call: Call, variables: dict[str, Typed]) -> Typed:
    """As in Numba, the operators inside are those of single numbers, with no errors raised."""
    frame = call.frame.with_error_model("numpy")
    values = [
        convert(value, value.type.type) if isinstance(value.type, types.Optional) else value
        for value in variables.values()
    ]

    def evaluate(tree: Any, elements: dict[str, Typed]) -> Typed:
        if isinstance(tree, ir.Var):
            return elements[tree.name]
        if isinstance(tree, ir.Const):
            return frame.constant(tree.value)
        function, operands = tree
        return frame.call(function, *(evaluate(operand, elements) for operand in operands))

    return map_elements(
        call.result, lambda *x: evaluate(call.callee, dict(zip(variables, x))), *values
    )


def _into(call: Call, ufunc: Any, args: Sequence[Typed], out: Typed) -> Typed:
    """As in Numba, an input that overlaps `out` sees the elements that were already written."""
    require_arrays(out)
    views = [broadcast(arg, out.shape) for arg in args]
    return fill_by(out, lambda *_: apply_ufunc(call, ufunc, [*map(element, views)]), "sequential")


@model(np.ufunc, DUFunc, *OPERATORS)
def ufunc_call(call: Call, *args: Typed) -> Typed:
    ufunc = OPERATORS.get(call.callee, call.callee)
    if ufunc.nout > 1:
        raise NotModelled
    if len(args) == ufunc.nin + 1:
        return _into(call, ufunc, args[:-1], args[-1])
    if is_array(call.result):
        return map_elements(call.result, lambda *x: apply_ufunc(call, ufunc, x), *args)
    if not is_number(call.result) or (
        call.callee in OPERATORS and not any(is_array(a.type) for a in args)
    ):
        raise NotModelled
    numbers = [
        call.frame.call(operator.getitem, a, Typed.tuple_of([])) if is_array(a.type) else a
        for a in args
    ]
    return convert(apply_ufunc(call, ufunc, numbers), call.result)


@model(*_IN_PLACE)
def in_place(call: Call, target: Typed, other: Typed) -> Typed:
    return _into(call, _IN_PLACE[call.callee], [target, other], target)


@model(abs)
def absolute(call: Call, array: Typed) -> Typed:
    return map_elements(call.result, lambda x: apply_ufunc(call, np.absolute, [x]), array)


@model(np.where)
def where(call: Call, condition: Typed, x: Typed, y: Typed) -> Typed:
    def choose(test: Typed, *arms: Typed) -> Typed:
        truth = convert(test, types.boolean).value
        parts = zip(*(convert(arm, call.result.dtype).parts for arm in arms))
        return Typed(call.result.dtype, tuple(b.select(truth, *pair) for pair in parts))

    return map_elements(call.result, choose, condition, x, y)


@model(np.clip, ".clip")
def clip(call: Call, a: Typed, a_min: Typed = NONE, a_max: Typed = NONE) -> Typed:
    limits = {f: x for f, x in ((max, a_min), (min, a_max)) if x.type != types.none}
    require_arrays(a)
    if not limits or not (call.lifting or all(is_number(x.type) for x in limits.values())):
        raise NotModelled

    def clipped(x: Typed, *bounds: Typed) -> Typed:
        for function, bound in zip(limits, bounds):
            x = call.frame.call(function, x, bound)
        return x

    return map_elements(call.result, clipped, a, *limits.values())


@model(np.sinc)
def sinc(call: Call, x: Typed) -> Typed:
    def of_number(number: Typed) -> Typed:
        if isinstance(number.type, types.Complex):
            raise NotModelled
        return compute("sinc", [number], types.float64, types.float64)

    if is_array(x.type):
        return map_elements(call.result, of_number, x)
    return convert(of_number(x), call.result)


@rewrite(np.divmod)
def _quotient_and_remainder(x: Any, y: Any) -> tuple[Any, Any]:
    return np.floor_divide(x, y), np.remainder(x, y)


@rewrite(np.divmod)
def _quotient_and_remainder_into(x: Any, y: Any, quotient: Any, remainder: Any) -> tuple[Any, Any]:
    quotient[:], remainder[:] = np.divmod(x, y)
    return quotient, remainder
