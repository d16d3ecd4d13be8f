"""What each kind of derivative computes, as IR emitted in place of a call to it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from numba import types

from . import library  # noqa: F401
from .differentiate.forward import with_tangents
from .differentiate.reverse import with_gradient
from .frontend.casts import convert
from .frontend.values import (
    NONE,
    NotModelled,
    NumbaType,
    Typed,
    is_array,
    part_types,
    split,
)
from .ir import builder as b
from .ir.core import Function, Value
from .ir.rewrite import Rewriter
from .ir.types import holds_floats
from .library import arrays
from .passes import pipeline
from .passes.expand_calls import expand_active_calls
from .passes.extremes import isolate_extremes
from .passes.overlap_guard import guard_against_overlap
from .passes.weak_zero import weaken_zeros
from .primal import Primal


def _is_inexact(type_: NumbaType) -> bool:
    return isinstance(type_.dtype if is_array(type_) else type_, types.Float | types.Complex)


def _map_leaves(function: Callable[..., Typed], value: Typed, *others: Typed) -> Typed:
    """Apply `function` to whatever is not a tuple, and keep the structure of `value`."""
    if not isinstance(value.type, types.BaseTuple):
        return function(value, *others)
    leaves = [
        _map_leaves(function, *group)
        for group in zip(value.members(), *(x.members() for x in others))
    ]
    kind = getattr(value.type, "instance_class", None)
    return Typed.joining(types.BaseTuple.from_types([leaf.type for leaf in leaves], kind), leaves)


def _promoted(type_: NumbaType) -> NumbaType:
    return types.float64 if isinstance(type_, types.Integer) else type_


def _derivative_type(type_: NumbaType) -> NumbaType:
    return type_.copy(readonly=False) if is_array(type_) else type_


def _float_places(args: Sequence[Typed], chosen: Sequence[int]) -> list[int]:
    """Where the floating-point parts of some arguments stand among the parts of all."""
    owners = [(k, part) for k, arg in enumerate(args) for part in arg.parts]
    return [at for at, (k, part) in enumerate(owners) if k in chosen and holds_floats(part.type)]


def _derivative_of(value: Typed, floats: list[Value]) -> Typed:
    """A value like this one, made of the first of `floats`. What has no derivative becomes None."""

    def leaf(primal: Typed) -> Typed:
        own = [floats.pop(0) for part in primal.parts if holds_floats(part.type)]
        return (
            Typed(_derivative_type(primal.type), tuple(own)) if _is_inexact(primal.type) else NONE
        )

    return _map_leaves(leaf, value)


def _prepared(
    primal: Primal, args: Sequence[Typed], inputs: Sequence[int], outputs: slice
) -> tuple[Function, NumbaType]:
    """The primal as a function of the parts of `args`, ready to be differentiated."""
    arg_types, found = [arg.type for arg in args], []

    def body(*parts: Value) -> Sequence[Value]:
        found.append(primal.inline(split(arg_types, parts)))
        return found[0].parts

    function = b.function(primal.name, [part.type for arg in args for part in arg.parts], body)
    function = expand_active_calls(function, inputs, outputs)
    names = [primal.parameter_name(k) for k, arg in enumerate(args) for _ in arg.parts]
    function = guard_against_overlap(function, names)
    return pipeline.run(pipeline.BEFORE_DIFFERENTIATION, function), found[0].type


@dataclass(frozen=True)
class Gradient:
    """The request behind `grad` and `value_and_grad`."""

    primal: Primal
    argnums: int | tuple[int, ...]
    with_value: bool
    has_aux: bool
    strong_zero: bool

    def chosen(self, count: int) -> list[int]:
        numbers = self.argnums if isinstance(self.argnums, tuple) else (self.argnums,)
        if not all(-count <= k < count for k in numbers):
            raise TypeError(
                f"argnums is {self.argnums}, but `{self.primal.name}` has {count} arguments"
            )
        return [k % count for k in numbers]

    def promoted(self, arg_types: Sequence[NumbaType]) -> list[NumbaType]:
        chosen = self.chosen(len(arg_types))
        return [_promoted(type_) if k in chosen else type_ for k, type_ in enumerate(arg_types)]

    def stage(self, args: Sequence[Typed]) -> Typed:
        chosen = self.chosen(len(args))
        for k in chosen:
            self.primal.require_differentiable(k, args[k].type)
        inputs = _float_places(args, chosen)
        function, result_type = _prepared(self.primal, args, inputs, slice(1))
        self.check_result(result_type)
        function = with_gradient(isolate_extremes(function, inputs), inputs)
        function = pipeline.run(pipeline.AFTER_DIFFERENTIATION, function)
        function = function if self.strong_zero else weaken_zeros(function)
        parts = list(Rewriter().inline(function.body, [part for arg in args for part in arg.parts]))
        result = Typed(result_type, tuple(parts[: len(parts) - len(inputs)]))
        floats = parts[len(result.parts) :]
        gradients = {k: _derivative_of(args[k], floats) for k in sorted(set(chosen))}
        many = isinstance(self.argnums, tuple)
        gradient = Typed.tuple_of([gradients[k] for k in chosen]) if many else gradients[chosen[0]]
        if self.with_value:
            return Typed.tuple_of([result, gradient])
        return Typed.tuple_of([gradient, result.members()[1]]) if self.has_aux else gradient

    def check_result(self, type_: NumbaType) -> None:
        is_pair = isinstance(type_, types.BaseTuple) and len(type_) == 2
        if self.has_aux and not is_pair:
            raise TypeError(
                f"with has_aux=True, `{self.primal.name}` must return a pair, not {type_}"
            )
        value = type_[0] if self.has_aux else type_
        if not isinstance(value, types.Float):
            raise TypeError(
                f"a gradient needs one real floating-point result, but `{self.primal.name}` returns"
                f" {value}. Return a float, or use `jvp` for other results."
            )


@dataclass(frozen=True)
class Tangent:
    """The request behind `jvp`. Its two arguments are the tuples of values and of tangents."""

    primal: Primal
    strong_zero: bool

    def promoted(self, arg_types: Sequence[NumbaType]) -> list[NumbaType]:
        args, tangents = arg_types
        moving = [tangent != types.none for tangent in tangents] + [False] * len(args)
        return [types.Tuple([_promoted(x) if m else x for x, m in zip(args, moving)]), tangents]

    def stage(self, given: Sequence[Typed]) -> Typed:
        args, tangents = (value.members() for value in given)
        if len(args) != len(tangents):
            raise TypeError(f"jvp got {len(args)} arguments but {len(tangents)} tangents")
        self.primal.signature.bind_partial(*args)
        seeds: dict[int, Value] = {}
        for k, tangent in enumerate(tangents):
            self.collect(k, args[k], tangent, sum(len(arg.parts) for arg in args[:k]), seeds)
        function, result_type = _prepared(self.primal, args, list(seeds), slice(None))
        function = with_tangents(function, list(seeds))
        function = function if self.strong_zero else weaken_zeros(function)
        parts = [*(part for arg in args for part in arg.parts), *seeds.values()]
        parts = list(Rewriter().inline(function.body, parts))
        result = Typed(result_type, tuple(parts[: len(part_types(result_type))]))
        self.primal.require_plain_result(result_type)
        return Typed.tuple_of([result, _derivative_of(result, parts[len(result.parts) :])])

    def collect(
        self, position: int, value: Typed, tangent: Typed, start: int, seeds: dict[int, Value]
    ) -> None:
        """Note the parts of a tangent, converted to its value's type, under the places of its value's."""
        name = self.primal.parameter_name(position)
        if tangent.type == types.none:
            return
        self.primal.require_differentiable(position, value.type)
        if isinstance(value.type, types.BaseTuple) and isinstance(tangent.type, types.BaseTuple):
            if len(value.type) == len(tangent.type):
                for member, own in zip(value.members(), tangent.members()):
                    self.collect(position, member, own, start, seeds)
                    start += len(member.parts)
                return
        if is_array(value.type) and is_array(tangent.type) and value.type.ndim == tangent.type.ndim:
            same = b.all_of(map(Value.equals, value.shape, tangent.shape))
            b.require(same, ValueError, f"the tangent of `{name}` does not have its shape")
            wanted = _derivative_type(value.type)
            alike = (tangent.type.dtype, tangent.type.layout) == (wanted.dtype, wanted.layout)
            tangent = Typed(value.type, (tangent if alike else arrays.copy(tangent, wanted)).parts)
        try:
            seeds.update(enumerate(convert(tangent, value.type).parts, start))
        except NotModelled:
            raise TypeError(
                f"the tangent of `{name}` is {tangent.type}, which does not match {value.type}"
            ) from None
