"""Calls that have no model, and that generated source therefore makes just as the user's did."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types
from numba.core import ir

from ..errors import refusal
from ..frontend.custom_calls import CustomCall
from ..frontend.statements import NumbaCode, operand_names
from ..frontend.values import is_real, split
from ..ir import builder as b
from ..ir import ops
from ..ir.core import TRUE, Function, Value
from ..ir.ops.opaque import TRY
from ..ir.rewrite import Rewriter
from ..ir.types import Type, is_reference
from ..passes.expand_calls import expand_every_call

_WAY_OUT = "Write it with loops or with other functions."


@dataclass(eq=False, kw_only=True)
class PythonCall(ops.Foreign):
    """`function(*arguments)`, where each None among the arguments stands for the next operand."""

    function: Callable[..., Any]
    arguments: tuple[str | None, ...]

    @staticmethod
    def pure(name: str, function: Any, count: int, results: tuple[Type, ...]) -> PythonCall:
        return PythonCall(
            name,
            results,
            writes=False,
            aliases=False,
            external=False,
            raises=False,
            way_out=_WAY_OUT,
            function=function,
            arguments=(None,) * count,
        )


def without_numba_code(function: Function) -> Function:
    """Numba's CPU lowering is of no use here, so each statement left to it must become a call."""
    function = expand_every_call(function)
    for op in function.body.find(ops.Opaque):
        if op.code is TRY:
            raise refusal(op.location, "cannot run `try` on the GPU.", "Use `if` instead.")
        if isinstance(op, CustomCall) and op.body and _is_on_numbers(op):
            continue  # Its rule or its body will take its place.
        if isinstance(op.code, NumbaCode) and not isinstance(op, ops.Global):
            Rewriter.replace(op, lambda: _as_call(op))
    return function


def _is_on_numbers(op: ops.Opaque) -> bool:
    return not any(is_reference(value.type) for value in (*op.args, *op.results))


def _as_call(op: ops.Opaque) -> Sequence[Value]:
    code = op.code
    assert isinstance(code, NumbaCode)
    statement = code.statement
    if isinstance(statement, ir.DynamicRaise):
        return b.emit(ops.Raise(TRUE, statement.exc_class))
    values = dict(zip(operand_names(statement), split(code.arg_types, op.args)))
    function, variables = _callee_of(code)
    args = [values[variable.name] for variable in variables]
    result = code.result_type
    results = result if isinstance(result, types.BaseTuple) else [result] * len(op.results)
    plain = all(is_real(x.type) or isinstance(x.type, types.StringLiteral) for x in args)
    if not (_runs_anywhere(function) and plain and all(map(is_real, results))):
        name = code.name.partition(":")[0]
        raise refusal(op.location, f"cannot run {name} on the GPU.", _WAY_OUT)
    call = PythonCall.pure(code.name, function, len(args), code.result_types)
    call.arguments = tuple(None if x.parts else x.type.literal_value for x in args)
    call.external = code.external
    return b.emit(ops.Opaque(call, tuple(x.value for x in args if x.parts)))


def _runs_anywhere(function: Any) -> bool:
    module = getattr(function, "__module__", None)
    return isinstance(function, np.ufunc) or module in ("builtins", "_operator", "math")


def _callee_of(code: NumbaCode) -> tuple[Any, list[Any]]:
    statement = code.statement
    if isinstance(statement, ir.Print) and not statement.vararg:
        return print, statement.args
    expression: Any = getattr(statement, "value", None)
    match getattr(expression, "op", None):
        case "binop":
            return expression.fn, [expression.lhs, expression.rhs]
        case "inplace_binop":
            return expression.immutable_fn, [expression.lhs, expression.rhs]
        case "call" if not (expression.kws or expression.vararg):
            callee = code.body.types[expression.func.name]
            return isinstance(callee, types.Function) and callee.typing_key, expression.args
    return None, []
