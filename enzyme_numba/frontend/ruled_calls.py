"""Calls whose value comes from Numba and whose derivative comes from a hand-written rule.

A rule is translated when the derivative is made, and becomes part of it. Derivatives of higher
order then differentiate the rule like any other code.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from numba import njit, types
from numba.core import errors, ir
from numba.core.registry import CPUDispatcher

from ..ir import builder as b
from ..ir import ops
from ..ir.core import Value
from .inference import TypedBody, call_signature
from .statements import NumbaCode
from .translate import Frame
from .values import Typed, part_types, split


class NoDerivative(Exception):
    """A rule does not cover this use. The message completes "cannot differentiate ..."."""


@dataclass(frozen=True)
class Rule:
    """Both functions emit ops, and leave the arrays that they are given as they are.

    - `tangent(args, result, tangents)` gives the result's. A constant argument's tangent is None.
    - `cotangents(args, result, cotangent)` gives a tuple with one for each argument. Without it,
      reverse mode transposes `tangent`.
    """

    tangent: Callable[[Sequence[Typed], Typed, Sequence[Typed | None]], Typed]
    cotangents: Callable[[Sequence[Typed], Typed, Typed], Typed] | None = None
    linear_in: int | None = None  # An argument in which the function itself is linear.


@dataclass(eq=False)
class TypedCall(ops.Opaque):
    def typed_args(self, parts: Sequence[Value]) -> list[Typed]:
        """The arguments, given a value for each of `args`. The callee is left out."""
        assert isinstance(self.code, NumbaCode)
        return split(self.code.arg_types, parts)[1:]

    def typed_result(self, parts: Sequence[Value]) -> Typed:
        assert isinstance(self.code, NumbaCode)
        return Typed(self.code.result_type, tuple(parts))


@dataclass(eq=False)
class RuledCall(TypedCall):
    """A call that only reads its arguments, and returns numbers and new arrays."""

    rule: Rule


def code_of_call(callee: Typed, args: Sequence[Typed], name: str) -> NumbaCode:
    signature = call_signature(callee.type, [arg.type for arg in args], {})
    operands, loc = [callee, *args], ir.unknown_loc
    target, *sources = (ir.Var(None, f"${k}", loc) for k in range(len(operands) + 1))
    call = ir.Expr.call(sources[0], sources[1:], (), loc)
    known = {source.name: operand.type for source, operand in zip(sources, operands)}
    body = TypedBody({}, known | {target.name: signature.return_type}, {call: signature}, None)
    return NumbaCode(
        name,
        part_types(signature.return_type),
        writes=False,
        aliases=False,
        external=False,
        has_rule=True,
        statement=ir.Assign(call, target, loc),
        body=body,
        error_model="numpy",
        lift=lambda operands: None,
    )


def ruled_call(callee: Typed, args: Sequence[Typed], rule: Rule, raises: bool) -> Typed:
    code = code_of_call(callee, args, "a call with a rule")
    owners = [k for k, operand in enumerate([callee, *args], -1) for _ in operand.parts]
    code.raises = raises
    code.linear_in = frozenset(at for at, k in enumerate(owners) if k == rule.linear_in)
    parts = tuple(part for operand in (callee, *args) for part in operand.parts)
    return Typed(code.result_type, b.emit(RuledCall(code, parts, rule)))


def staged(function: Callable[..., Any]) -> Callable[..., Typed]:
    """What emits the body of a Python function, on the `Typed` values that it is given.

    Its divisions are IEEE. That is not an option of `njit` here, because Numba would compile the
    library functions that it calls again, for seconds, under any options but the user's.
    """
    jitted = function if isinstance(function, CPUDispatcher) else njit(function)

    def emit(*args: Typed) -> Typed:
        with warnings.catch_warnings():
            # They are about code that the user did not write, and that we compile differently.
            warnings.simplefilter("ignore", errors.NumbaPerformanceWarning)
            return Frame.detached().with_error_model("numpy").call_or_fail(jitted, *args)

    return emit


class RuledFunction(CPUDispatcher):
    """A jitted function whose body is never differentiated."""

    def __init__(self, function: Callable[..., Any], rule: Rule) -> None:
        options = {"nopython": True, "error_model": "python", "boundscheck": None}
        super().__init__(function, targetoptions=options)
        self.rule = rule

    def stage(self, args: Sequence[Typed]) -> Typed:
        return ruled_call(Typed(types.Dispatcher(self)), args, self.rule, raises=True)
