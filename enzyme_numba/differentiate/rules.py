"""Applies the hand-written rule of a call, in either mode."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import compress

from numba import types

from ..errors import refusal
from ..frontend.casts import convert
from ..frontend.custom_calls import Recorded
from ..frontend.ruled_calls import NoDerivative, RuledCall
from ..frontend.values import Typed, is_array
from ..ir import builder as b
from ..ir.core import Value, zero
from ..ir.rewrite import Rewriter
from ..ir.types import F64, ObjectType, holds_floats, is_float
from ..library import arrays
from ..passes import pipeline
from ..passes.expand_calls import expand_active_calls
from .duals import WithShadows, nothing_like
from .reverse import ReverseSweep, adjoint_of, with_gradient

_WAY_OUT = "Pass its inputs through `stop_gradient` if no gradient should flow through them."


def derive_tangents(op: RuledCall, forward: WithShadows) -> None:
    """Give duals to the results of an active call that has just been copied."""

    def tangent_of(arg: Typed) -> Typed | None:
        if not any(map(forward.activity.is_active, arg.parts)):
            return None
        duals = (forward.duals.get(part) for part in arg.parts)
        return Typed(arg.type, tuple(map(_or_nothing, duals, forward.all(arg.parts))))

    args, result = op.typed_args(forward.all(op.args)), op.typed_result(forward.all(op.results))
    with _refusing(op):
        found = op.rule.tangent(args, result, [*map(tangent_of, op.typed_args(op.args))])
    for part, amount in zip(op.results, _laid_out(found, result)):
        if forward.has_dual(part):
            forward.duals[part] = amount


@adjoint_of.register
def _adjoint(op: RuledCall | Recorded, sweep: ReverseSweep) -> None:
    def as_it_was(part: Value) -> Value:
        if not sweep.overwrites.after(op, part):
            return part
        if isinstance(part.type, ObjectType):
            reason = f"the reverse sweep needs this {part.type.handle}, which may have changed."
            raise refusal(op.location, reason, "Use an array or a tuple.")
        with b.inserting(op.parent, op.parent.ops.index(op) + 1):
            return b.copy_of(part)

    def cotangent_of(part: Value) -> Value | None:
        if not sweep.activity.is_active(part):
            return None
        return sweep.adjoint(part) if is_float(part.type) else sweep.shadows[part]

    operands, results = ([*map(as_it_was, parts)] for parts in (op.args, op.results))
    seeds, wanted = [*map(cotangent_of, op.results)], [*map(sweep.activity.is_active, op.args)]
    if isinstance(op, Recorded):
        given = [*operands[: len(operands) - len(results)], *map(_or_nothing, seeds, results)]
        for at, amount in zip(op.inputs, Rewriter().inline(op.pull_back.body, given)):
            sweep.add_cotangent(op.args[at], amount)
        return
    with _refusing(op):
        amounts = (_pulled_back if op.rule.cotangents else _transposed)(
            op, operands, results, seeds, wanted
        )
    for part, amount in zip(compress(op.args, wanted), amounts, strict=True):
        sweep.add_cotangent(part, amount)


def _pulled_back(
    op: RuledCall,
    operands: Sequence[Value],
    results: Sequence[Value],
    seeds: Sequence[Value | None],
    wanted: Sequence[bool],
) -> list[Value]:
    """The cotangents of the wanted operands, by the reverse rule."""
    assert op.rule.cotangents
    args, cotangent = op.typed_args(operands), op.typed_result([*map(_or_nothing, seeds, results)])
    found = op.rule.cotangents(args, op.typed_result(results), cotangent)
    amounts = _laid_out(found, Typed.tuple_of(args))
    return [*compress(amounts, wanted[len(wanted) - len(amounts) :])]


def _transposed(
    op: RuledCall,
    operands: Sequence[Value],
    results: Sequence[Value],
    seeds: Sequence[Value | None],
    wanted: Sequence[bool],
) -> Sequence[Value]:
    """The same by the forward rule: it is linear, so its gradient anywhere is its transpose."""
    moving = [*compress(range(len(operands)), wanted)]
    given = [*operands, *results, *(seed for seed in seeds if seed is not None)]

    def pairing(*parameters: Value) -> list[Value]:
        rest = iter(parameters)
        args = op.typed_args(own := [next(rest) for _ in operands])
        result = op.typed_result([next(rest) for _ in results])
        weights = [None if seed is None else next(rest) for seed in seeds]
        directions = dict(zip((own[k] for k in moving), rest))
        tangents = [
            Typed(arg.type, tuple(_or_nothing(directions.get(x), x) for x in arg.parts))
            if directions.keys() & arg.parts
            else None
            for arg in args
        ]
        pairs = zip(weights, _laid_out(op.rule.tangent(args, result, tangents), result))
        total: Value = zero(F64)
        for weight, amount in pairs:
            if weight is not None:
                total = b.apply("plus", total, b.cast(_inner_product(weight, amount), F64))
        return [total]

    inputs = range(len(given), len(given) + len(moving))
    given += [nothing_like(operands[k]) for k in moving]
    function = b.function("pairing", [value.type for value in given], pairing)
    function = expand_active_calls(function, inputs, slice(1))
    function = with_gradient(pipeline.run(pipeline.BEFORE_DIFFERENTIATION, function), inputs)
    return Rewriter().inline(function.body, given)[1:]


@contextmanager
def _refusing(op: RuledCall) -> Iterator[None]:
    try:
        yield
    except NoDerivative as error:
        raise refusal(op.location, f"cannot differentiate {error}.", _WAY_OUT) from None


def _or_nothing(dual: Value | None, part: Value) -> Value:
    return nothing_like(part) if dual is None else dual


def _laid_out(derivative: Typed, primal: Typed) -> list[Value]:
    """A copy of what a rule returned, in the types and the order of axes that `primal` has."""
    if isinstance(primal.type, types.BaseTuple):
        pairs = zip(derivative.members(), primal.members(), strict=True)
        return [part for pair in pairs for part in _laid_out(*pair)]
    if derivative.type == types.none or not any(holds_floats(x.type) for x in primal.parts):
        return [*map(nothing_like, primal.parts)]
    if is_array(primal.type):
        layout = "F" if primal.type.layout == "F" else "C"
        derivative = arrays.broadcast(derivative, primal.shape)
        return [*arrays.copy(derivative, primal.type.copy(layout=layout)).parts]
    return [*convert(derivative, primal.type).parts]


def _inner_product(x: Value, y: Value) -> Value:
    if is_float(x.type):
        return x * y
    return b.generic(b.shape_of(x), lambda *_: [b.element(x) * b.element(y)], "reduction")[0]
