"""The value now, and the reverse sweep whenever it is asked for."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from hashlib import sha256
from itertools import count, islice
from pickle import PicklingError
from typing import Any

from numba import types

from ..budget import Budget
from ..cpu.atomics import atomic_exchange
from ..cpu.pullbacks import PullbackType
from ..differentiate.checkpoints import adds_checkpoints
from ..differentiate.duals import nothing_like
from ..disk.fingerprint import Fingerprint, Unhashed
from ..dispatch import Derivative
from ..frontend import models
from ..frontend.custom_calls import has_reverse_rules
from ..frontend.overrides import compiling
from ..frontend.translate import Frame
from ..frontend.values import NumbaType, Typed, part_types, split
from ..ir import builder as b
from ..ir import ops
from ..ir.core import Function, Value, constant, undef
from ..ir.printer import to_text
from ..ir.rewrite import Rewriter
from ..ir.types import I64, ArrayType, Type, holds_floats, is_float
from ..library.records import padded_type
from ..structures import has_floats, padded, seeds_from, unpacked
from .call import Call, WithRespectTo
from .gradient import gradient_function
from .linear_maps import Map, Problem

_BUSY = "this pullback is running in another thread, or was interrupted. Call `vjp` for another."
_CHANGED = (
    "something that `{}` uses has changed since its `vjp` was loaded from the disk, and the"
    " pullback would not match. Make the change before the first `vjp`, or pass `cache=False`."
)
_serials = count()


@dataclass(frozen=True)
class SplitCall(WithRespectTo):
    """The request behind `vjp`. With no `argnums`, it is for every argument that holds floats.

    `overwritten` are the arguments that the caller may change meanwhile, or None for all.
    """

    overwritten: tuple[int, ...] | None
    options: tuple[tuple[str, Any], ...]

    def stage(self, args: Sequence[Typed]) -> Typed:
        self.primal.signature.bind(*args)
        arg_types = tuple(arg.type for arg in args)
        split_call = current = _split_call(self, arg_types)
        if split_call.scales and adds_checkpoints():  # A tape would need a type of its own.
            current = _Split(self, arg_types)
        parts = Rewriter().inline(current.forward.body, [x for arg in args for x in arg.parts])
        return Typed(split_call.result_type, parts)


class _Split:
    """Made once for a request and its types, since the pullback's type stands for its code."""

    def __init__(self, request: SplitCall, arg_types: tuple[NumbaType, ...]) -> None:
        self.made_from = request, arg_types
        if request.argnums == ():
            floats = (k for k, x in enumerate(arg_types) if has_floats(padded_type(x)))
            request = replace(request, argnums=tuple(floats))
        self.request, self.count = request, len(arg_types)
        self.reverse: Map
        self.taping: Function | None = None
        kinds = [part for type_ in arg_types for part in part_types(type_)]
        with compiling(None):  # Pullbacks that were made with these rules may still be about.
            is_cached = dict(request.options)["cache"]
            self.fingerprint = Fingerprint.of(*self.made_from) if is_cached else None
            self.forward = b.function(
                request.primal.name, kinds, lambda *x: self._sweep(split(arg_types, x))
            )

    def _sweep(self, args: Sequence[Typed]) -> Sequence[Value]:
        request = self.request
        self.call = call = Call(request.primal, args, request.chosen(len(args)))
        value_type = request.without_aux(call.result_type)
        request.primal.require_plain_result(value_type)
        self.scales = isinstance(value_type, types.Float) and not has_reverse_rules(
            call.expand(slice(1))
        )
        result, residuals = self._at_once() if self.scales else self._taped()
        value = result.members()[0] if request.has_aux else result
        # A cotangent has to have the shape of the value, and a gradient that of its argument.
        outlines = [value, *(call.args[k] for k in call.chosen)]
        self.outline_types = [outline.type for outline in outlines]
        kept = [*(x for outline in outlines for x in _lengths(outline)), *residuals]
        self.origin = _Origin(*self.made_from, self._stamp())
        name = f"pullback of {request.primal.name} ({self.origin.stamp or next(_serials)})"
        type_ = PullbackType(name, [x.type for x in kept], self.origin)
        result = unpacked(result, call.result_type)
        first, *aux = result.members() if request.has_aux else [result]
        found = Typed.tuple_of([first, Typed(type_, tuple(kept)), *aux])
        self.result_type = found.type
        return found.parts

    def _stamp(self) -> str | None:
        """The same in another process if the residuals mean the same there."""
        if not (self.fingerprint and self.fingerprint.is_as_frozen):
            return None
        if self.taping and Budget(dict(self.request.options)["tape_limit"]).fits_machine(
            self.taping
        ):
            return None
        text = to_text(self.taping) if self.taping else ""
        return sha256((self.fingerprint.digest + text).encode()).hexdigest()[:32]

    def _at_once(self) -> tuple[Typed, Sequence[Value]]:
        """For one number, the gradient is smaller than any tape, and has only to be scaled."""
        product = "strong_mul" if self.request.strong_zero else "mul"

        def scaled(part: Value, factor: Value) -> Value:
            if is_float(part.type):
                return b.apply(product, part, b.cast(factor, part.type))
            copy = b.alloc(part.element_type, b.shape_of(part))
            b.generic(b.shape_of(part), lambda *_: b.assign(copy, scaled(b.element(part), factor)))
            return copy

        self.reverse = lambda parts: [scaled(part, parts[-1]) for part in parts[:-1]]
        result, gradient = self.call.run(gradient_function(self.call), self.request.strong_zero)
        return result, list(gradient)

    def _taped(self) -> tuple[Typed, Sequence[Value]]:
        call, request = self.call, self.request
        result = Typed.undefined(call.packed_type)
        parts = (result.members()[0] if request.has_aux else result).parts
        outputs = [k for k, part in enumerate(parts) if holds_floats(part.type)]
        function = call.prepared(call.inputs, slice(len(parts)))
        problem = Problem(function, call.parts, call.inputs, outputs, request.strong_zero)
        at_risk = range(self.count) if request.overwritten is None else request.overwritten
        sweeps = problem.split(call.places_of(at_risk))
        self.taping = sweeps.forward
        self.reverse = lambda parts: problem.emit(sweeps.reverse, parts)
        result, residuals = call.run(call.guarded(sweeps.forward), request.strong_zero)
        if not sweeps.has_state:
            return result, list(residuals)
        self.reverse = partial(_one_at_a_time, self.reverse)
        return result, [b.alloc(I64, [], zeroed=True), *residuals]

    def pull(self, pullback: Typed, cotangent: Typed) -> Typed:
        rest = iter(pullback.parts)
        value, *outlines = [_outline(type_, rest) for type_ in self.outline_types]
        given = seeds_from(value, padded(cotangent), "the cotangent")
        pairs = [(part, seed) for part, seed in zip(value.parts, given) if holds_floats(part.type)]
        seeds = [nothing_like(part) if seed is None else seed for part, seed in pairs]
        floats = iter(self.reverse([*rest, *seeds]))
        gradients = self.call.gradients(floats, dict(zip(self.call.chosen, outlines)))
        return self.request.in_order(gradients, self.count)


_split_call = cache(_Split)


@dataclass(frozen=True)
class _Origin:
    """Where a pullback came from. If that was the disk, it is split only when there is a need."""

    request: SplitCall
    arg_types: tuple[NumbaType, ...]
    stamp: str | None

    @property
    def apply(self) -> Derivative:
        return _applying(self.request.options)

    def pull(self, pullback: Typed, cotangent: Typed) -> Typed:
        found = _split_call(self.request, self.arg_types)
        if found.origin.stamp != self.stamp:
            raise RuntimeError(_CHANGED.format(self.request.primal.name))
        return found.pull(pullback, cotangent)

    def fingerprinted(self) -> Any:
        return self.stamp and (self.stamp, Unhashed(self.request.primal))

    def __reduce__(self) -> Any:
        if not self.stamp:
            raise PicklingError("this kind of pullback belongs to one process")
        return _Origin, (self.request, self.arg_types, self.stamp)


def _lengths(value: Typed) -> list[Value]:
    """The shapes of its arrays of floats, and its other arrays, which may say how it was packed."""
    held = (part for part in value.parts if isinstance(part.type, ArrayType))
    return [
        x
        for part in held
        for x in (b.shape_of(part) if holds_floats(part.type) else [b.copy_of(part)])
    ]


def _outline(type_: NumbaType, lengths: Iterator[Value]) -> Typed:
    """The inverse of `_lengths`, for a value whose floats nobody reads."""

    def part(kind: Type) -> Value:
        if not isinstance(kind, ArrayType):
            return undef(kind)
        return (
            b.alloc(kind.element, islice(lengths, kind.ndim))
            if holds_floats(kind)
            else next(lengths)
        )

    return Typed(type_, tuple(map(part, part_types(type_))))


def _one_at_a_time(reverse: Map, parts: Sequence[Value]) -> Sequence[Value]:
    """The first residual says whether a run has started and not ended."""
    frame, flag = Frame.detached(), Typed.of(types.Array(types.int64, 0, "C"), parts[0])

    def set_to(number: int) -> Value:
        return frame.call(
            atomic_exchange, flag, Typed.tuple_of([]), Typed.index(constant(number))
        ).value

    b.emit(ops.Raise(set_to(1).differs(0), RuntimeError, (_BUSY,)))
    found = reverse(parts[1:])
    set_to(0)
    return found


@dataclass(frozen=True)
class _PullBack:
    """The request behind the call of any pullback, whose type says what is to be done."""

    def promoted(self, arg_types: Sequence[NumbaType]) -> list[NumbaType]:
        return list(arg_types)

    def stage(self, args: Sequence[Typed]) -> Typed:
        return args[0].type.origin.pull(*args)


@cache
def _applying(options: tuple[tuple[str, Any], ...]) -> Derivative:
    parameters = inspect.signature(lambda pullback, cotangent: None)
    return Derivative(_PullBack(), "pullback", parameters, dict(options))


@models.model(PullbackType)
def _when_differentiated(call: models.Call, pullback: Typed, cotangent: Typed) -> Typed:
    return pullback.type.origin.pull(pullback, cotangent)
