"""Translates a user's rule for one call, into functions that are safe to put in its place.

They leave their array parameters as they are, and return new arrays of the right types and shapes.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from itertools import combinations, product
from typing import NamedTuple

from ..analysis.activity import Activity
from ..analysis.aliasing import Aliases
from ..analysis.linearity import nonlinear_op
from ..analysis.overwrites import Overwrites
from ..errors import UnsupportedError, refusal
from ..frontend.custom_calls import CustomCall, ForwardRule, ReverseRule
from ..frontend.values import (
    NumbaType,
    Typed,
    is_array,
    is_number,
    split,
)
from ..ir import builder as b
from ..ir import ops
from ..ir.core import Function, Value
from ..ir.rewrite import Rewriter
from ..ir.types import ArrayType, ObjectType, Type, holds_floats
from ..passes.expand_calls import expand_active_calls
from ..passes.lower_try import lower_try
from ..passes.overlap_guard import writers_in
from ..structures import leaves_of
from .contractions import contraction_products
from .duals import nothing_like
from .rule_checks import anywhere, converted, require_unchanged, shaped_like

_DEEPEST = 8  # Functions with rules that call each other.
_in_progress: ContextVar[tuple[object, ...]] = ContextVar("in_progress", default=())


class _Parameter(NamedTuple):
    type: Type
    can_be_copied: bool  # It is an array on its own, unlike a field of a record.


def _parameters(values: Iterable[Typed]) -> list[_Parameter]:
    leaves = (leaf for value in values for leaf in leaves_of(value))
    return [_Parameter(part.type, is_array(leaf.type)) for leaf in leaves for part in leaf.parts]


class ActiveCall:
    """`inputs` are the places of the operands that a derivative flows through."""

    def __init__(self, op: CustomCall, function: Function, activity: Activity) -> None:
        self.op, self.function, self.activity = op, function, activity
        self.forward_rule, self.reverse_rule = op.forward_rule, op.reverse_rule
        if not (self.forward_rule or self.reverse_rule):
            raise self.refusal("it has no rule yet", "Give it one with `defjvp` or `defvjp`.")
        args, self.result_type = op.typed_args(op.args), op.typed_result(op.results).type
        self.owners = [k for k, arg in enumerate(args) for _ in arg.parts]
        self.active = [at for at, part in enumerate(op.args) if activity.is_active(part)]
        self.inputs = [at for at in self.active if self.owners[at] not in op.constants]
        if op.code.linear_in and not op.code.linear_in.issuperset(self.inputs):
            self.reverse_rule = None  # That of a linear function is only its transpose.
        leaves = [leaf for arg in args for leaf in leaves_of(arg)]
        moving = [leaf for leaf in leaves if any(map(activity.is_active, leaf.parts))]
        for leaf in (*moving, *leaves_of(op.typed_result(op.results))):
            hides = any(holds_floats(x.type) or isinstance(x.type, ObjectType) for x in leaf.parts)
            if hides and not (is_number(leaf.type) or is_array(leaf.type)):
                raise self.refusal(
                    f"a derivative would pass through its rule in a value of type {leaf.type}",
                    "Give the rule to a function of numbers, arrays and tuples that wraps this.",
                )

    def refusal(self, reason: str, way_out: str) -> UnsupportedError:
        message = f"cannot differentiate the call to `{self.op.name}`: {reason}."
        return refusal(self.op.location, message, way_out)

    def with_tangents(self, rule: ForwardRule) -> Function:
        """From the operands and the tangents of the inputs, to the value and its float tangents."""
        op, count = self.op, len(self.op.args)

        def body(*given: Value) -> list[Value]:
            args, seeds = op.typed_args(given[:count]), dict(zip(self.inputs, given[count:]))
            duals = [seeds.get(at, part) for at, part in enumerate(given[:count])]
            tangents: list[Typed | None] = [None] * len(args)
            for k in {self.owners[at] for at in seeds}:
                places = (at for at in range(count) if self.owners[at] == k)
                parts = (duals[at] if at in seeds else nothing_like(duals[at]) for at in places)
                tangents[k] = Typed(args[k].type, tuple(parts))
            value, tangent = rule.emit(args, tangents)
            value = self._own_value(value, given[:count])
            tangent = shaped_like(
                value, tangent, f"the tangent that the rule of `{op.name}` returns"
            )
            return [*value.parts, *(part for part in tangent.parts if holds_floats(part.type))]

        operands = _parameters(op.typed_args(op.args))
        return self._translated(body, [operands[at] for at in self.inputs], watches=True)

    def recording(self, rule: ReverseRule) -> tuple[Function, NumbaType]:
        """From the operands to the value and the residuals, and the type of those."""
        found = []

        def body(*given: Value) -> list[Value]:
            value, residuals = rule.record(self.op.typed_args(given))
            found.append(residuals.type)
            return [*self._own_value(value, given).parts, *residuals.parts]

        return self._translated(body, [], watches=True), found[0]

    def pulling_back(self, rule: ReverseRule, residual_type: NumbaType) -> Function:
        """From the operands, the residuals and the cotangent, to the cotangents of the inputs."""
        op, count, kinds = self.op, len(self.op.args), (residual_type, self.result_type)

        def body(*given: Value) -> list[Value]:
            args = op.typed_args(given[:count])
            found = rule.pull_back(args, *split(kinds, given[count:]))
            names = (
                f"the cotangent that the rule of `{op.name}` returns for `{name}`"
                for name in op.parameters
            )
            wanted = {self.owners[at] for at in self.inputs}
            cotangents = [
                shaped_like(*trio) if k in wanted else trio[0]
                for k, trio in enumerate(zip(args, found, names))
            ]
            parts = [part for cotangent in cotangents for part in cotangent.parts]
            return [parts[at] for at in self.inputs]

        return self._translated(body, _parameters(map(Typed.undefined, kinds)), watches=False)

    def transposable(self, function: Function, seeds: Sequence[int], outputs: slice) -> Function:
        """The same function, opened up and shown to be linear in the parameters at `seeds`.

        It has to be run with zeros for them.
        """
        way_out = (
            "Make it linear, or give the function both `defjvp` and `defvjp`, so that each mode has"
            " a rule of its own."
        )
        function = lower_try(_with_plain_calls(function, seeds, outputs))
        body = function.body
        activity = Activity(function, [body.args[k] for k in seeds], body.yields[outputs])
        reason = (
            f"this mode has to transpose the rule of `{self.op.name}`, and cannot show that it is"
            f" linear in the {'tangents' if self.forward_rule else 'cotangent'}."
        )
        if op := nonlinear_op(function, activity):
            raise refusal(op.location, reason, way_out)
        # Whether it also adds something that does not depend on them shows when they are zero.
        error = refusal(self.op.location, reason, way_out)
        with b.appending(body, nested=False), b.located(self.op.location):
            for result in body.yields[outputs]:
                b.require(~anywhere(lambda x: abs(x) > 0, result), UnsupportedError, *error.args)
        return function

    def _own_value(self, value: Typed, operands: Sequence[Value]) -> Typed:
        if self._is_written_later:
            error = self.refusal(
                "it returns a view of an argument or of another result, and one of them is written"
                " afterwards",
                "Return a copy.",
            )
            made, given = (
                [x for x in parts if isinstance(x.type, ArrayType)]
                for parts in (value.parts, operands)
            )
            for pair in (*product(made, given), *combinations(made, 2)):
                b.require(b.one(ops.Disjoint(*pair)), UnsupportedError, *error.args)
        name = f"the value that the rule of `{self.op.name}` returns"
        return converted(self.result_type, value, name)

    @cached_property
    def _is_written_later(self) -> bool:
        op = self.op
        results = [x for x in op.results if op.code.aliases and isinstance(x.type, ArrayType)]
        overwrites = results and Overwrites(self.function, self.activity.aliases)
        return any(overwrites.after(op, x) for x in results) if overwrites else False

    def _translated(self, body: b.Body, more: Sequence[_Parameter], watches: bool) -> Function:
        """If it `watches`, a change to an operand is kept or refused; otherwise it is dropped."""
        op = self.op
        parameters = [*_parameters(op.typed_args(op.args)), *more]
        kinds = [parameter.type for parameter in parameters]
        with self._not_again(), b.located(op.location):
            function = b.function(op.name, kinds, body)
        written = writers_in(function, Aliases(function))
        operands = range(len(op.args) * watches)
        shared = {
            at
            for at in operands
            if not holds_floats(kinds[at])
            or (self.owners[at] in op.constants and at not in self.active)
        }
        copied = [
            at
            for at, parameter in enumerate(function.body.args)
            if parameters[at].can_be_copied and parameter in written and at not in shared
        ]

        def protected(*given: Value) -> Sequence[Value]:
            own = [b.copy_of(x) if at in copied else x for at, x in enumerate(given)]
            results = Rewriter().inline(function.body, own)
            for at in filter(operands.__contains__, copied):
                require_unchanged(given[at], own[at], op.name, op.parameters[self.owners[at]])
            return results

        with b.located(op.location):
            return b.function(op.name, kinds, protected)

    @contextmanager
    def _not_again(self) -> Iterator[None]:
        if self.op.owner in _in_progress.get():
            raise self.refusal(
                "its rule needs a derivative of that same function",
                "Write the derivative out, or take that of the undecorated function.",
            )
        token = _in_progress.set((*_in_progress.get(), self.op.owner))
        try:
            yield
        finally:
            _in_progress.reset(token)


def _with_plain_calls(function: Function, seeds: Sequence[int], outputs: slice) -> Function:
    """What is done to the seeds is to be transposed itself, so there a body counts, not a rule."""
    for _ in range(_DEEPEST):
        function = expand_active_calls(function, seeds, outputs)
        body = function.body
        activity = Activity(function, [body.args[k] for k in seeds], body.yields[outputs])
        calls = [x for x in body.find(CustomCall) if x in activity.active and not x.code.linear_in]
        if not calls:
            break
        for op in calls:
            Rewriter.replace(op, lambda: op.code.expand(op.args) or ())
    return function


def with_strong_zeros(function: Function, seeds: Iterable[int]) -> Function:
    """A rule that is run as it stands must let a zero seed win, just as generated code does."""
    body, exempt = function.body, contraction_products(function)
    activity = Activity(function, [body.args[k] for k in seeds], ())
    for op in body.find(ops.Apply):
        varied = [*map(activity.is_varied, op.args)]
        if op.name == "mul" and any(varied) and op not in exempt:
            op.name = "strong_mul"
        elif op.name == "div" and varied == [True, False]:
            Rewriter.replace(op, lambda: [b.apply("strong_mul", op.args[0], 1 / op.args[1])])
    return function
