"""Applies users' rules in forward mode."""

from __future__ import annotations

from collections.abc import Sequence

from ..frontend.custom_calls import CustomCall, ReverseRule
from ..ir.core import Function, Value
from ..ir.rewrite import Rewriter
from ..ir.types import holds_floats
from ..passes import pipeline
from ..passes.lower_try import lower_try
from .duals import WithShadows, nothing_like
from .reverse import with_gradient
from .rule_bodies import ActiveCall, with_strong_zeros


def value_by_rule(op: CustomCall, function: Function, forward: WithShadows) -> Sequence[Value]:
    """Emit the rule in the place of an active call, and give its results their duals."""
    call = ActiveCall(op, function, forward.activity)
    operands, seeds = forward.all(op.args), [forward.dual(op.args[at]) for at in call.inputs]
    if call.forward_rule:
        joint = lower_try(call.with_tangents(call.forward_rule))
        joint = with_strong_zeros(joint, range(len(operands), len(operands) + len(seeds)))
        found = _optimised_and_inlined(joint, [*operands, *seeds])
    else:
        assert call.reverse_rule
        found = _by_transposing(call, call.reverse_rule, operands, seeds)
    floats = (result for result in op.results if holds_floats(result.type))
    for result, tangent in zip(floats, found[len(op.results) :], strict=True):
        if forward.has_dual(result):
            forward.duals[result] = tangent
    return found[: len(op.results)]


def _optimised_and_inlined(function: Function, args: Sequence[Value]) -> Sequence[Value]:
    return Rewriter().inline(pipeline.run(pipeline.BEFORE_DIFFERENTIATION, function).body, args)


def _by_transposing(
    call: ActiveCall, rule: ReverseRule, operands: Sequence[Value], seeds: Sequence[Value]
) -> list[Value]:
    """The pullback is linear, so its own pullback, taken anywhere, pushes tangents forward."""
    recording, residual_type = call.recording(rule)
    found = _optimised_and_inlined(lower_try(recording), operands)
    value, residuals = found[: len(call.op.results)], found[len(call.op.results) :]
    known = [*operands, *residuals]
    cotangents = [k for k, x in enumerate(value, len(known)) if holds_floats(x.type)]
    linear = call.transposable(call.pulling_back(rule, residual_type), cotangents, slice(None))
    linear = pipeline.run(pipeline.BEFORE_DIFFERENTIATION, linear)
    transposed = with_gradient(linear, cotangents, outputs=range(len(seeds)))
    transposed = pipeline.run(pipeline.AFTER_DIFFERENTIATION, transposed)
    found = Rewriter().inline(transposed.body, [*known, *map(nothing_like, value), *seeds])
    return [*value, *found[len(seeds) :]]
