"""Takes a function through our passes, if that gains something and changes only its rounding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from numba import types
from numba.core.errors import NumbaRuntimeError
from numba.core.ir_utils import compute_cfg_from_blocks

from ..analysis.aliasing import Aliases
from ..frontend.inference import TypedBody, is_plain_dispatcher, typer_for
from ..frontend.overrides import compiling
from ..frontend.translate import inline
from ..frontend.values import Typed, is_array, is_number, is_singleton, part_types, split
from ..ir import builder as b
from ..ir import ops
from ..ir.core import Function, Op, Value
from ..ir.types import ObjectType
from ..passes import pipeline
from ..passes.dead_code import remove_dead_code
from ..passes.inline_custom_calls import inline_custom_calls
from ..passes.lower_try import lower_try
from ..passes.overlap_guard import guard_against_overlap
from ..structures import leaves_of, overlap_groups
from .restarts import is_index_check, late_failures, visible_ops


class LeftToNumba(Exception):
    """Its message says why."""


class IgnoresRules:
    """A rule that is defined later changes no value."""

    is_linked = False

    def forget(self) -> None:
        pass


def optimised(dispatcher: Any, signature: Any, vector_bits: int) -> Function:
    """Lowered IR that raises, short of running out of memory, only before its first effect."""
    options = dispatcher.targetoptions
    callees = _callees(dispatcher, signature)
    with compiling(IgnoresRules()):
        function = inline_custom_calls(_translated(dispatcher, signature))
    if any(callee.targetoptions.get("parallel") for callee in callees) and not options["parallel"]:
        raise LeftToNumba("a helper has threads of its own")
    function = pipeline.run(pipeline.BEFORE_DIFFERENTIATION, _guarded(function, signature))
    _require_restartable([op for op in late_failures(function) if isinstance(op, ops.Opaque)])
    function = pipeline.run(pipeline.for_cpu(vector_bits, options["parallel"]), function)
    _require_gain(function)
    if not any(callee.targetoptions.get("boundscheck") for callee in (dispatcher, *callees)):
        for check in filter(is_index_check, late_failures(function)):
            check.parent.ops.remove(check)
    _require_restartable(late_failures(function))
    return remove_dead_code(function)


def _callees(dispatcher: Any, signature: Any) -> list[Any]:
    """The jitted functions that it reaches, which have to be worth inlining."""
    try:
        bodies = [typer_for(dispatcher).body(signature.args, signature.return_type)]
    except NumbaRuntimeError:  # Typing came round to the same function, under its own name.
        raise LeftToNumba("it is recursive") from None
    found: list[Any] = []
    for body in bodies:
        for type_ in body.types.values():
            if isinstance(type_, types.RecursiveCall):
                raise LeftToNumba("it is recursive")
            if not isinstance(type_, types.Dispatcher):
                continue
            if hasattr(type_.dispatcher, "request"):  # Inlined, it would escape its `tape_limit`.
                raise LeftToNumba("it calls a derivative")
            if is_plain_dispatcher(type_.dispatcher):
                typer = typer_for(type_.dispatcher)
                if typer.original not in found:
                    found.append(typer.original)
                    bodies += dict.fromkeys(typer.bodies.values())
    if not (found or _repeats(bodies[0])):
        raise LeftToNumba("it has no loop or array")
    return found


def _repeats(body: TypedBody) -> bool:
    has_arrays = any(isinstance(type_, types.Array) for type_ in body.types.values())
    return has_arrays or bool(compute_cfg_from_blocks(body.blocks).loops())


def _translated(dispatcher: Any, signature: Any) -> Function:
    def body(*parts: Value) -> Sequence[Value]:
        return inline(dispatcher, split(signature.args, parts), signature.return_type).parts

    parameters = [part for type_ in signature.args for part in part_types(type_)]
    return remove_dead_code(lower_try(b.function(dispatcher.__name__, parameters, body)))


def _guarded(function: Function, signature: Any) -> Function:
    """Our passes assume that what is written overlaps nothing, and our arrays have no identity."""
    body, aliases = function.body, Aliases(function)
    given = aliases.reach(body.args)
    has_objects = any(isinstance(arg.type, ObjectType) for arg in body.args)
    if has_objects and visible_ops(function):
        raise LeftToNumba("it has side effects, and takes an object that may hold any array")
    for leaf in leaves_of(Typed(signature.return_type, body.yields)):
        is_plain = is_number(leaf.type) or is_singleton(leaf.type) or is_array(leaf.type)
        if (has_objects or not is_plain) and aliases.reach(leaf.parts) & given:
            raise LeftToNumba("its result may hold part of an argument")
    groups = [("", size) for type_ in signature.args for size in overlap_groups(type_)]
    return guard_against_overlap(function, groups)


def _require_restartable(late: Sequence[Op]) -> None:
    if late:
        line = f"line {late[0].location.line}" if late[0].location else "it"
        raise LeftToNumba(f"{line} may raise during or after a side effect")


def _require_gain(function: Function) -> None:
    body = function.body
    for loop in body.find(ops.For):
        if loop.parallel and not any(isinstance(op, ops.Parallel) for op in loop.ancestors()):
            raise LeftToNumba("a `prange` loop would lose its threads")
    has_lanes = any(result.lanes > 1 for op in body.walk() for result in op.results)
    if not (has_lanes or body.find(ops.Parallel)):
        raise LeftToNumba("none of its loops can use lanes or threads")
