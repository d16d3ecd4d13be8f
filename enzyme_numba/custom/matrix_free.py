"""Solves with the Jacobian of an equation, or with its transpose, without forming it.

Each of the two solves is the other's transpose, and both have derivatives in terms of themselves,
so they serve every mode and order.
"""

from __future__ import annotations

import inspect
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..derivatives.linear_maps import Problem
from ..derivatives.tangent import Tangent
from ..differentiate.duals import nothing_like
from ..dispatch import Derivative
from ..frontend.custom_calls import ForwardRule, ReverseRule
from ..frontend.translate import Frame
from ..frontend.values import NONE, NumbaType, Typed, split
from ..ir import builder as b
from ..ir.core import Value, constant
from ..ir.types import F32, F64
from ..passes import pipeline
from ..passes.expand_calls import expand_active_calls
from ..primal import Primal
from .equations import Equation
from .functions import CustomFunction
from .gmres import gmres
from .vectors import VECTOR


@dataclass(frozen=True)
class _Product:
    """The request for the Jacobian, or its transpose, times `v`. It takes `v, x, *parameters`."""

    equation: Equation
    is_transposed: bool

    def promoted(self, arg_types: Sequence[NumbaType]) -> list[NumbaType]:
        return list(arg_types)

    def stage(self, args: Sequence[Typed]) -> Typed:
        v, x, *parameters = args
        if not self.is_transposed:
            return self.equation.slope(x, parameters, v)

        def product(*parts: Value) -> Sequence[Value]:
            v, x, *parameters = split([arg.type for arg in args], parts)
            return self.equation.slope(x, parameters, v).parts

        parts = Typed.tuple_of(args).parts
        function = b.function("product", [part.type for part in parts], product)
        function = expand_active_calls(function, [0], slice(None))
        function = pipeline.run(pipeline.BEFORE_DIFFERENTIATION, function)
        problem = Problem(function, parts, [0], [0], strong_zero=True)
        found = problem.emit(problem.reversed(), [nothing_like(v.value), *parts[1:], v.value])
        return Typed.of(VECTOR, found[-1])


class MatrixFree:
    def __init__(self, equation: Equation) -> None:
        parameters, options = (
            inspect.signature(lambda *args: None),
            {"nogil": False, "parallel": False},
        )
        products = [
            Derivative(_Product(equation, flag), "product", parameters, options)
            for flag in (False, True)
        ]
        self.solves = [*map(_solving, products)]
        for solve, times, transpose in zip(self.solves, products, self.solves[::-1]):
            solve.linear_in = frozenset([0])
            solve.define(lambda own: ForwardRule(partial(_with_tangent, own, times)))
            solve.define(lambda own: ReverseRule(partial(_record, own), partial(_pull, transpose)))

    def solve(self, x: Typed, parameters: Sequence[Typed], rhs: Typed) -> Typed:
        is_single = any(getattr(part.type, "element", part.type) == F32 for part in x.parts)
        eps = constant(np.finfo(np.float32 if is_single else float).eps, F64)
        return _call(self.solves[0], rhs, Typed.of(VECTOR.dtype, eps), x, *parameters)


def _solving(times: Derivative) -> CustomFunction:
    def solve(rhs: Any, precision: float, *context: Any) -> Any:
        return gmres(times, rhs, context, precision)

    return CustomFunction(solve)


def _call(function: Any, *args: Typed) -> Typed:
    return Frame.detached().call_or_fail(function, *args)


def _with_tangent(
    solve: Any, times: Derivative, args: Sequence[Typed], tangents: Sequence[Typed | None]
) -> list[Typed]:
    """If `A u = b`, then `A du = db - dA u`."""
    u, (change, _, *moves) = _call(solve, *args), tangents
    if any(moves):
        given = [u, *args[2:]], [NONE, *(move or NONE for move in moves)]
        request = Tangent(Primal(times, times.py_func), strong_zero=True)
        drift = request.stage([*map(Typed.tuple_of, given)]).members()[1]
        change = _call(operator.sub, change, drift) if change else _call(operator.neg, drift)
    return [u, _call(solve, change, *args[1:]) if change else NONE]


def _record(solve: Any, args: Sequence[Typed]) -> list[Typed]:
    return [_call(solve, *args), NONE]


def _pull(transpose: Any, args: Sequence[Typed], _: Typed, cotangent: Typed) -> list[Typed]:
    return [_call(transpose, cotangent, *args[1:]), *[NONE] * (len(args) - 1)]
