"""Puts users' rules in the place of their calls, ahead of reverse mode."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..analysis.activity import Activity
from ..frontend.custom_calls import CustomCall, ForwardRule, Recorded, ReverseRule
from ..ir import builder as b
from ..ir import ops
from ..ir.core import Function, Op, Value
from ..ir.rewrite import Rewriter
from ..ir.types import holds_floats
from ..passes import pipeline
from ..passes.dead_code import remove_dead_code
from ..passes.lower_try import lower_try
from .grafts import graft
from .rule_bodies import ActiveCall, with_strong_zeros


def open_custom_calls(function: Function, activity_in: Callable[[Function], Activity]) -> Function:
    """A rule may pass its tangents to a linear function, whose turn comes next."""
    while calls := function.body.find(CustomCall):
        if (activity := activity_in(function)).active.isdisjoint(calls):
            break
        function = remove_dead_code(_Opener(function, activity).rewrite(function))
    return function


class _Opener(Rewriter):
    def __init__(self, function: Function, activity: Activity) -> None:
        super().__init__()
        self.function, self.activity = function, activity

    def visit(self, op: Op) -> Sequence[Value]:
        if not (isinstance(op, CustomCall) and op in self.activity.active):
            return super().visit(op)
        call = ActiveCall(op, self.function, self.activity)

        def opened(*operands: Value) -> Sequence[Value]:
            held = [graft(x, None) if at in call.active else x for at, x in enumerate(operands)]
            if call.reverse_rule:
                return _recorded(call, call.reverse_rule, operands, held)
            assert call.forward_rule
            return _linearised(call, call.forward_rule, operands, held)

        function = lower_try(b.function(op.name, [x.type for x in op.args], opened))
        function = pipeline.run(pipeline.BEFORE_DIFFERENTIATION, function)
        return Rewriter().inline(function.body, self.all(op.args))


def _linearised(
    call: ActiveCall, rule: ForwardRule, operands: Sequence[Value], held: Sequence[Value]
) -> list[Value]:
    """The rule runs once, on zero tangents that have the derivatives of the inputs.

    The tangent that it returns then has the derivative of the result, and reverse mode transposes
    and tapes the rule like any other code.
    """
    count, taps = len(call.op.results), [graft(None, operands[at]) for at in call.inputs]
    seeds = range(len(held), len(held) + len(taps))
    function = call.transposable(call.with_tangents(rule), seeds, slice(count, None))
    found = Rewriter().inline(function.body, [*held, *taps])
    tangents = iter(found[count:])
    return [graft(x, next(tangents)) if holds_floats(x.type) else x for x in found[:count]]


def _recorded(
    call: ActiveCall, rule: ReverseRule, operands: Sequence[Value], held: Sequence[Value]
) -> Sequence[Value]:
    recording, residual_type = call.recording(rule)
    found, count = Rewriter().inline(recording.body, held), len(call.op.results)
    sources = [operands[at] if at in call.inputs else x for at, x in enumerate(held)]
    args = (*sources, *found[count:], *found[:count])
    pull_back = lower_try(call.pulling_back(rule, residual_type))
    pull_back = with_strong_zeros(pull_back, range(len(args) - count, len(args)))
    code = ops.Foreign(
        call.op.code.name,
        call.op.code.result_types,
        writes=False,
        aliases=False,
        external=False,
        raises=False,
        has_rule=True,
    )
    return b.emit(Recorded(code, args, tuple(call.inputs), pull_back))
