"""Runs Numba as far as its typed IR, and no further."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from numba import types
from numba.core import compiler, errors, ir, ir_utils, sigutils, typed_passes, typing
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.untyped_passes import ReconstructSSA

from ..disk.bindings import note_frozen
from ..interrupts import deliver_interrupt
from .deferral import Promise, are_overloads_deferred, overloads_wrapped_in
from .liveness import quick_liveness
from .sparse_ssa import SparseSSA
from .try_blocks import find_guarded
from .values import NumbaType

typing_context = cpu_target.typing_context


@dataclass(eq=False)
class TypedBody:
    """A function's typed IR. Variables are mutable again: there are no phi nodes."""

    blocks: dict[int, Any]
    types: dict[str, NumbaType]
    signatures: dict[Any, Any]
    return_type: NumbaType
    guarded: dict[int, str] = field(default_factory=dict)  # See `try_blocks.find_guarded`.

    def statements(self) -> Iterator[Any]:
        for block in self.blocks.values():
            yield from block.body


class Typer(CPUDispatcher):
    """Stands in for a dispatcher, and types calls without compiling them.

    Helpers are nearly always inlined, so their machine code is made only if someone asks for it.
    """

    def __init__(self, original: Any, pipeline: type[TypeOnly] | None = None) -> None:
        options = {k: v for k, v in original.targetoptions.items() if k != "parallel"}
        super().__init__(original.py_func, original.locals, options, pipeline or TypeOnly)
        self.original = original
        self.bodies: dict[Any, TypedBody] = {}

    @global_compiler_lock
    def body(self, args: tuple[NumbaType, ...], return_type: NumbaType = None) -> TypedBody:
        if (args, return_type) not in self.bodies:
            deliver_interrupt()
            note_frozen(self.py_func)
            with self._compiling_counter, overloads_wrapped_in(_OverloadTyper), quick_liveness():
                body = self._compiler.compile(args, return_type).body
            self.bodies[args, return_type] = self.bodies[args, body.return_type] = body
        return self.bodies[args, return_type]

    def compile(self, signature: Any) -> None:
        args, return_type = sigutils.normalize_signature(signature)
        try:
            found = typing.signature(self.body(tuple(args), return_type).return_type, *args)
        except errors.ForceLiteralArg as request:  # The caller has to know which arguments.
            fold = self._compiler.fold_argument_types
            raise request.bind_fold_arguments(lambda *given: fold(*given)[1]) from None
        name = SimpleNamespace(modname=self.__module__, qualname=self.__qualname__, uid=0)
        typed = SimpleNamespace(signature=found, fndesc=name, objectmode=False, entry_point=None)
        self.overloads.setdefault(found.args, typed)

    def get_overload(self, args: tuple[NumbaType, ...]) -> Any:
        return self.original.compile(tuple(args))


class _OverloadTyper(Typer):
    """Numba remembers it as the implementation of an `@overload`, also for its own callers."""

    def get_overload(self, args: tuple[NumbaType, ...]) -> Promise:
        typed = self.overloads[tuple(args)]
        typed.entry_point = typed.entry_point or Promise(self.original, tuple(args))
        if not are_overloads_deferred():
            typed.entry_point.keep()  # Its errors belong to the typing of the caller.
        return typed.entry_point


def call_signature(callee: NumbaType, args: Sequence[NumbaType], kwargs: dict[str, Any]) -> Any:
    """Types a call that stands in no function."""
    with overloads_wrapped_in(_OverloadTyper):
        return typing_context.resolve_function_type(callee, args, kwargs)


def typer_for(dispatcher: Any) -> Typer:
    if isinstance(dispatcher, Typer):
        return dispatcher
    if "_typer" not in vars(dispatcher):
        dispatcher._typer = Typer(dispatcher)
    return dispatcher._typer


@register_pass(mutates_CFG=False, analysis_only=False)
class _UseTypers(FunctionPass):
    """Swaps the helpers that are only ever called, and can still take new types, for typers."""

    _name = "enzyme_numba_use_typers"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        statements = [s for block in state.func_ir.blocks.values() for s in block.body]
        passed_around = {var.name for s in statements for var in _uses_besides_callee(s)}
        for statement in statements:
            source = getattr(statement, "value", None)
            if (
                isinstance(source, ir.Global | ir.FreeVar)
                and is_plain_dispatcher(source.value)
                and source.value._can_compile
                and statement.target.name not in passed_around
            ):
                source.value = typer_for(source.value)
        return True


def is_plain_dispatcher(candidate: Any) -> bool:
    """Whether it is a jitted function whose Python body says what it computes."""
    return isinstance(candidate, CPUDispatcher) and not hasattr(candidate, "stage")


def is_kernel(candidate: Any) -> bool:
    """Whether `cuda.jit` made it. Each implementation and each simulator has a class of its own."""
    names = {kind.__name__ for kind in type(candidate).__mro__}
    return not names.isdisjoint({"CUDADispatcher", "FakeCUDAKernel"})


def _uses_besides_callee(statement: Any) -> list[Any]:
    value = statement.value if isinstance(statement, ir.Assign) else None
    if isinstance(value, ir.Expr) and value.op == "call":
        return [var for var in value.list_vars() if var is not value.func]
    return used_variables(statement)


def used_variables(statement: Any) -> list[Any]:
    if not isinstance(statement, ir.Assign):
        return statement.list_vars()
    value = statement.value
    return [value] if isinstance(value, ir.Var) else getattr(value, "list_vars", list)()


@register_pass(mutates_CFG=True, analysis_only=False)
class _KeepBody(FunctionPass):
    _name = "enzyme_numba_keep_body"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        body = _tidied(state.func_ir.blocks, state.typemap, state.calltypes, state.return_type)
        state.cr = SimpleNamespace(body=body, typing_error=None)
        return True


class TypeOnly(compiler.CompilerBase):
    swaps_callees: type[FunctionPass] = _UseTypers

    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_untyped_pipeline(self.state)
        passes.passes = [
            (SparseSSA if kind is ReconstructSSA else kind, text) for kind, text in passes.passes
        ]
        passes.pipeline_name = "nopython"  # Its errors are those of `njit`.
        passes.add_pass(self.swaps_callees)
        passes.add_pass(typed_passes.NopythonTypeInference)
        passes.add_pass(typed_passes.PreLowerStripPhis)
        passes.add_pass(typed_passes.InlineOverloads)
        passes.add_pass(typed_passes.NopythonRewrites)
        passes.add_pass(_KeepBody)
        passes.finalize()
        return [passes]


def body_of_compiled(compiled: Any) -> TypedBody:
    """The typed IR that Numba keeps with machine code, for its annotations."""
    kept = compiled.type_annotation
    return _tidied(kept.blocks, kept.typemap, kept.calltypes, compiled.signature.return_type)


def _tidied(given: dict[int, Any], typemap: Any, signatures: Any, result: NumbaType) -> TypedBody:
    """A copy whose blocks are as long as can be, which makes each `for` header one block."""
    blocks = {label: block.copy() for label, block in given.items()}
    for block in blocks.values():
        block.body = [statement for statement in block.body if not isinstance(statement, ir.Del)]
    guarded = find_guarded(blocks)
    reachable = ir_utils.compute_cfg_from_blocks(blocks).nodes()
    blocks = ir_utils.simplify_CFG({k: block for k, block in blocks.items() if k in reachable})
    for block in list(blocks.values()):
        kinds = [getattr(getattr(x, "value", None), "op", None) for x in block.body]
        if "iternext" in kinds and "getiter" in kinds:  # Its loop never goes round again.
            place = kinds.index("iternext")
            label = max(blocks) + 1
            blocks[label] = ir.Block(block.scope, block.loc)
            blocks[label].body, block.body[place:] = block.body[place:], [ir.Jump(label, block.loc)]
    return TypedBody(blocks, typemap, signatures, result, guarded)


def overload_body(function_type: NumbaType, signature: Any) -> tuple[Any, Any] | None:
    """The dispatcher and the signature behind a call that an `@overload` resolved."""
    chosen = function_type.get_impl_key(signature)
    for template in function_type.templates:
        for entry in getattr(template, "_impl_cache", {}).values():
            dispatcher = entry[0] if isinstance(entry, tuple) else None  # Intrinsics have others.
            for compiled in dispatcher.overloads.values() if dispatcher else ():
                if compiled.entry_point is chosen:
                    return dispatcher, compiled.signature
    return None


def attribute_overloads(owner: NumbaType, name: str) -> list[Callable[..., Any]]:
    """What `@overload_method` or `@overload_attribute` registered for `owner.name`."""
    templates = typing_context._get_attribute_templates(types.unliteral(owner))
    return [type(t)._overload_func for t in templates if getattr(t, "_attr", None) == name]
