"""What the derivative of a launch computes, for one request."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import cache
from itertools import takewhile
from typing import Any, NamedTuple

from .. import library  # noqa: F401
from ..activities import Forward, Mode
from ..compilation import compilation
from ..differentiate.forward import with_tangents
from ..differentiate.reverse import with_gradient
from ..differentiate.unset_factors import zero_unset_factors
from ..frontend.custom_calls import CustomCall
from ..frontend.values import NumbaType, part_types, split
from ..ir import builder as b
from ..ir.core import ONE, Function, Op, Value
from ..ir.rewrite import Rewriter
from ..ir.types import I64, ObjectType, holds_floats, is_reference
from ..passes import pipeline
from ..passes.dead_code import drop_writes_to
from ..passes.expand_calls import expand_active_calls
from ..passes.gpu.pipeline import KERNEL_BEFORE_DIFFERENTIATION
from ..passes.gpu.user_atomics import resolve_active_atomics
from ..passes.inline_custom_calls import inline_custom_calls
from ..passes.overlap_guard import guard_against_overlap
from ..passes.weak_zero import weaken_zeros
from ..primal import Primal
from ..structures import overlap_groups
from .calls import without_numba_code
from .frontend.launches import emit_launch, without_checks
from .frontend.stand_ins import device_version, source_of
from .program import Program

CONFIGURATION = 4  # The parameters before the arguments: the grid, and the bytes of shared memory.


class Parameter(NamedTuple):
    type: NumbaType
    is_active: bool = False
    is_needed: bool = True  # Whether the caller looks at what is written to it.
    same_as: int | None = None  # An earlier argument that is the very same array, shadow and all.


class KernelOptions(NamedTuple):
    kernel: Any
    strong_zero: bool = True
    fastmath: bool = False
    tape_limit: int | None = None

    @staticmethod
    def of(kernel: Any, given: dict[str, Any]) -> KernelOptions:
        known = KernelOptions._fields[1:]
        if unknown := given.keys() - known:
            raise TypeError(f"unknown option {min(unknown)!r}; the options are {', '.join(known)}")
        if (limit := given.get("tape_limit")) is not None and operator.index(limit) < 1:
            raise ValueError(f"`tape_limit` is a positive number of bytes, not {limit}")
        inherited = {"fastmath": bool(getattr(kernel, "targetoptions", {}).get("fastmath"))}
        return KernelOptions(kernel, **inherited | given)

    @property
    def primal(self) -> Primal:
        return Primal(device_version(self.kernel), source_of(self.kernel))


class KernelRequest(NamedTuple):
    """Its program takes the configuration, the parts of each argument, and those of the shadows.

    Arguments that are the same as another are left out. With no mode, it is the launch itself.
    """

    options: KernelOptions
    mode: Mode | None
    parameters: tuple[Parameter, ...]
    block: tuple[int, ...]
    flat_axes: tuple[bool, ...]  # The axes along which the grid is one block long.


def owners_of(parameters: Sequence[Parameter]) -> list[int]:
    """For each part that a program takes after the configuration, the argument that it is from."""
    own = [(k, parameter) for k, parameter in enumerate(parameters) if parameter.same_as is None]
    return [k for k, parameter in own for _ in part_types(parameter.type)]


@cache
@compilation
def compiled(request: KernelRequest) -> tuple[Program, Program]:
    """The launch, and what refuses arguments that overlap. Both take the same parts."""
    options, mode, parameters = request[:3]
    owners = dict(enumerate(owners_of(parameters), CONFIGURATION))
    function = _launching(request)
    args, has_rules = function.body.args, bool(function.body.find(CustomCall))
    inputs = [
        at for at, k in owners.items() if parameters[k].is_active and holds_floats(args[at].type)
    ]
    arrays = [at for at in inputs if is_reference(args[at].type)]
    unneeded = [at for at, k in owners.items() if not parameters[k].is_needed]
    if mode:
        function = _prepared(function, inputs, arrays)
        if mode is Forward:
            function = with_tangents(function, inputs, in_place=True)
        else:
            function = with_gradient(zero_unset_factors(function), inputs, in_place=True)
        function = pipeline.run(pipeline.AFTER_DIFFERENTIATION, function)
        function = function if options.strong_zero else weaken_zeros(function)
    if has_rules:
        function = without_numba_code(inline_custom_calls(function, without_checks))
    if unneeded:
        drop_writes_to([function.body.args[at] for at in unneeded], function)
    shadows = [owners[at] for at in (inputs if mode is Forward else arrays)]
    body, work = function.body, set(function.body.ops)
    guard_against_overlap(function, _overlap_groups(request, shadows))
    checks = list(takewhile(lambda op: op not in work, body.ops))

    def only(some_ops: Sequence[Op], results: Sequence[Value]) -> Program:
        def copy(*args: Value) -> Sequence[Value]:
            copier = Rewriter(dict(zip(body.args, args)))
            copier.run(some_ops)
            return copier.all(results)

        part = b.function(function.name, [arg.type for arg in body.args], copy)
        return Program(part, options.fastmath, options.tape_limit)

    return only(body.ops[len(checks) :], body.yields), only(checks, ())


def _launching(request: KernelRequest) -> Function:
    primal, parameters = request.options.primal, request.parameters
    own = {k: parameter.type for k, parameter in enumerate(parameters) if parameter.same_as is None}
    for k, type_ in own.items():
        if any(isinstance(part, ObjectType) for part in part_types(type_)):
            raise TypeError(
                f"`{primal.parameter_name(k)}` is {type_}, but a kernel takes numbers, arrays,"
                " and tuples of them"
            )

    def host(*parts: Value) -> None:
        *lengths, shared_bytes = parts[:CONFIGURATION]
        grid = [ONE if is_flat else length for is_flat, length in zip(request.flat_axes, lengths)]
        values = dict(zip(own, split(own.values(), parts[CONFIGURATION:])))
        args = [values[k if x.same_as is None else x.same_as] for k, x in enumerate(parameters)]
        emit_launch(primal, args, grid, request.block, shared_bytes)

    types = [I64] * CONFIGURATION + [part for type_ in own.values() for part in part_types(type_)]
    return pipeline.run(KERNEL_BEFORE_DIFFERENTIATION, b.function(primal.name, types, host))


def _prepared(function: Function, inputs: Sequence[int], arrays: Sequence[int]) -> Function:
    """Arrays that are results for a moment let the usual check find calls without a rule."""
    function.body.yields = tuple(function.body.args[at] for at in arrays)
    function = expand_active_calls(function, inputs, slice(None))
    function.body.yields = ()
    return resolve_active_atomics(function, inputs, arrays)


def _overlap_groups(request: KernelRequest, shadows: Sequence[int]) -> list[tuple[str, int]]:
    """`shadows` has the argument behind each part of a shadow."""
    name, groups = request.options.primal.parameter_name, [("", CONFIGURATION)]
    for k, parameter in enumerate(request.parameters):
        if parameter.same_as is None:
            groups += [(name(k), size) for size in overlap_groups(parameter.type)]
    for k in dict.fromkeys(shadows):
        sizes = overlap_groups(request.parameters[k].type)
        sizes = [shadows.count(k)] if len(sizes) == 1 else [1] * shadows.count(k)
        groups += [(f"{name(k)}'s shadow", size) for size in sizes]
    return groups
