"""How users' rules are called, and what they have to return. It is all as in JAX."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from numba import types
from numba.core.registry import CPUDispatcher

from ..frontend.custom_calls import ForwardRule, ReverseRule
from ..frontend.ruled_calls import staged
from ..frontend.translate import Frame
from ..frontend.values import NONE, NumbaType, Typed, is_array, is_number, part_types
from ..ir.core import zero
from ..library import arrays
from ..structures import has_floats, map_leaves

Code = Callable[..., Any]


def _emitter(rule: Code) -> Callable[..., Typed]:
    if not (inspect.isfunction(rule) or isinstance(rule, CPUDispatcher)):
        raise TypeError(f"a rule is a Python function or a jitted one, not {rule!r}")
    return staged(rule)


def _members(found: Typed, count: int, name: str, wanted: str) -> list[Typed]:
    if not (isinstance(found.type, types.BaseTuple) and len(found.type) == count):
        raise TypeError(f"a rule of `{name}` returns {found.type}, and not {wanted}")
    return found.members()


def _dense(primal: Typed, derivative: Typed | None) -> Typed:
    """With zeros for constants and for integers, so that a rule need not tell them apart."""

    def leaf(kind: NumbaType, value: Typed, own: Typed) -> Typed:
        if not (is_number(kind) or is_array(kind)):
            return NONE
        if is_array(kind):
            kind = kind.copy(readonly=False)
        if not has_floats(kind):
            kind = kind.copy(dtype=types.float64) if is_array(kind) else types.float64
        elif derivative:
            return Typed(kind, own.parts)
        if is_array(kind):
            return arrays.allocate(kind, value.shape, zeroed=True)
        return Typed(kind, tuple(map(zero, part_types(kind))))

    return map_leaves(leaf, primal.type, primal, derivative or primal)


def joint(rule: Code, function: Any) -> ForwardRule:
    emit, name, constants = _emitter(rule), function.__name__, function.constants

    def forward(args: Sequence[Typed], tangents: Sequence[Typed | None]) -> list[Typed]:
        fixed = [arg for k, arg in enumerate(args) if k in constants]
        others = [k for k in range(len(args)) if k not in constants]
        primals = Typed.tuple_of([args[k] for k in others])
        duals = Typed.tuple_of([_dense(args[k], tangents[k]) for k in others])
        return _members(emit(*fixed, primals, duals), 2, name, "the value and its tangent")

    return ForwardRule(forward)


def by_argument(rules: Sequence[Code | None], function: Any) -> ForwardRule:
    emitters = [rule and _emitter(rule) for rule in rules]

    def forward(args: Sequence[Typed], tangents: Sequence[Typed | None]) -> list[Typed]:
        value = Frame.detached().call_or_fail(function, *args)
        if any(tangents[len(rules) :]):
            raise TypeError(
                f"`{function.__name__}` has {len(args)} arguments, but `defjvps` was given"
                f" {len(rules)} rules"
            )
        terms = [
            emit(_dense(arg, tangent), value, *args)
            for emit, arg, tangent in zip(emitters, args, tangents)
            if emit and tangent
        ]
        return [value, reduce(_sum, terms, NONE)]

    return ForwardRule(forward)


def _sum(x: Typed, y: Typed) -> Typed:
    if types.none in (x.type, y.type):
        return y if x.type == types.none else x
    if isinstance(x.type, types.BaseTuple) and isinstance(y.type, types.BaseTuple):
        return Typed.tuple_of([_sum(*pair) for pair in zip(x.members(), y.members(), strict=True)])
    return Frame.detached().call_or_fail(operator.add, x, y)


def split(fwd: Code, bwd: Code, function: Any) -> ReverseRule:
    name, constants = function.__name__, function.constants
    emit_fwd, emit_bwd = _emitter(fwd), _emitter(bwd)

    def record(args: Sequence[Typed]) -> list[Typed]:
        return _members(emit_fwd(*args), 2, name, "the value and the residuals")

    def pull_back(args: Sequence[Typed], residuals: Typed, cotangent: Typed) -> list[Typed]:
        fixed = [arg for k, arg in enumerate(args) if k in constants]
        found, count = emit_bwd(*fixed, residuals, _dense(cotangent, cotangent)), len(args)
        wanted = f"a tuple of {count - len(fixed)} cotangents"
        cotangents = iter(_members(found, count - len(fixed), name, wanted))
        return [NONE if k in constants else next(cotangents) for k in range(count)]

    return ReverseRule(record, pull_back)
