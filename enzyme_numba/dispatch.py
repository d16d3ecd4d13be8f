"""Makes a request callable, from Python and from `@njit`, by way of a Numba dispatcher."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol
from uuid import uuid4

from numba import types
from numba.core import sigutils
from numba.core.registry import CPUDispatcher
from numba.core.typing import make_concrete_template
from numba.extending import intrinsic

from .budget import Budget, note_version
from .compilation import compilation
from .cpu.boxing import box_quickly
from .cpu.codegen import emit_call
from .cpu.handoff import optimise_once
from .cpu.target import vector_bits
from .disk.entries import Entry, keep_helpers_private
from .frontend.overrides import compiling
from .frontend.translate import Frame
from .frontend.values import NumbaType, Typed, part_types, split
from .ir import builder as b
from .ir.core import Function, Location, Value
from .ir.rewrite import Rewriter
from .options import Gpu, Settings
from .passes import pipeline
from .passes.inline_custom_calls import inline_custom_calls


class Request(Protocol):
    """Its methods take arguments by position, with those of `*args` spread out."""

    def stage(self, args: Sequence[Typed]) -> Typed:
        """Emit the computation."""

    def promoted(self, arg_types: Sequence[NumbaType]) -> list[NumbaType]:
        """With floats for the integers that are to be differentiated."""


class _Staged(NamedTuple):
    function: Function
    result_type: NumbaType
    entry: Entry | None


class Derivative(CPUDispatcher):
    """Compiles once for each set of argument types."""

    strong_zero = True

    def __init__(
        self, request: Request, name: str, parameters: inspect.Signature, options: dict[str, Any]
    ) -> None:
        self.request, self.options = request, options
        self.tape_limit = options.get("tape_limit")
        self.budget = Budget(self.tape_limit)
        self._parameters, self.is_linked = parameters, False
        self._uncompiled: dict[tuple[NumbaType, ...], _Staged] = {}
        stub = stub_for(name, parameters, self._new_intrinsic())
        # Unless these are set, Numba takes them from the first caller and applies them to our code.
        fixed = {"nopython": True, "fastmath": False, "error_model": "python"}
        super().__init__(stub, targetoptions=fixed | {"nogil": options["nogil"]})

    def stage(self, args: Sequence[Typed]) -> Typed:
        """Emit the computation in place of a call, given one value per parameter."""
        args = spread_arguments(self._parameters, args)
        if not (passes := self.options.get("post_passes")):
            return self.request.stage(args)
        function, result_type = _as_function(
            self.__name__, self.request.stage, [x.type for x in args]
        )
        body = pipeline.run_users(passes, function).body
        return Typed(result_type, Rewriter().inline(body, Typed.tuple_of(args).parts))

    def staged(self, arg_types: Sequence[NumbaType]) -> tuple[Function, NumbaType]:
        """As a function of the parts of its arguments, and the type of its result."""
        with compiling(self):
            function, result_type = _as_function(self.__name__, self.stage, arg_types)
        return inline_custom_calls(function), result_type

    def get_overload(self, signature: Any) -> Any:
        """Numba asks for this when it compiles a caller."""
        self.is_linked = True
        return self.compile(tuple(signature))

    def forget(self) -> None:
        self._reset_overloads()
        self._uncompiled.clear()
        self.py_func.__globals__["compute"] = self._new_intrinsic()

    def _new_intrinsic(self) -> Any:
        """It remembers what it was for each set of types."""
        return intrinsic(lambda context, args: self._typed_intrinsic)

    @compilation
    def compile(self, signature: Any) -> Any:
        """Differentiates before Numba sees the stub, so that errors reach the user unwrapped."""
        given = tuple(sigutils.normalize_signature(signature)[0])
        if staged := self._prepared(given):
            del self._uncompiled[given]
            passes = pipeline.for_cpu(vector_bits(self.targetctx), self.options["parallel"])
            function, entry = pipeline.run(passes, staged.function), staged.entry
            called = staged.result_type(types.Tuple(self.with_defaults(given)))
            self._typed_intrinsic = called, partial(_generate, function, bool(entry))
            # Symbols with one name collide, also when a cache brings one from another process.
            self.py_func.__qualname__ = self.__name__ + uuid4().hex
            super().compile(signature)
            if entry:
                entry.save(self.overloads[given])
        return self.overloads[given].entry_point

    def _prepared(self, given: tuple[NumbaType, ...]) -> _Staged | None:
        """None if there is machine code already, here or on the disk."""
        if given not in self.overloads and given not in self._uncompiled:
            entry = self.entry_for(given)
            if entry and (compiled := entry.load()):
                note_version(self, given, entry)
                self._cache_hits[given] += 1
                linkable = compiled.entry_point, compiled.fndesc, [compiled.library]
                self.targetctx.insert_user_function(*linkable)
                self.add_overload(compiled)
            else:
                self._uncompiled[given] = _Staged(*self.budget.staged(self, given, entry), entry)
        return self._uncompiled.get(given)

    def with_defaults(self, given: Sequence[NumbaType]) -> list[NumbaType]:
        default_type = self.typingctx.resolve_value_type_prefer_literal
        return [default_type(x.value) if isinstance(x, types.Omitted) else x for x in given]

    def entry_for(self, given: tuple[NumbaType, ...]) -> Entry | None:
        """Its place in the disk cache, if it has one."""
        if not self.options.get("cache"):
            return None
        with compiling(self):  # Loaded code depends on the absence of rules too.
            return Entry.of(self.targetctx, self, given)

    def made_from(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments of the constructor, and the attributes that are set afterwards."""
        later = {"strong_zero": self.strong_zero, "budget": self.budget}
        return (self.request, self.__name__, self._parameters, self.options), later

    fingerprinted = made_from

    @compilation
    def get_call_template(self, args: Sequence[NumbaType], kws: dict[str, NumbaType]) -> Any:
        """A caller that is being differentiated inlines it, so its machine code can wait."""
        parameters, given = self._folded(args, kws)
        staged = self._prepared(given)
        result_type = staged.result_type if staged else self.overloads[given].signature.return_type
        template = make_concrete_template(self.__name__, self.__name__, [result_type(*given)])
        return template, parameters, given, {}

    def inline(self, args: Sequence[Typed]) -> Typed:
        """Emit a call with positional arguments. To type it first would be to do the work twice."""
        cast, rest = Frame.detached().cast, iter(args)

        def argument(kind: NumbaType) -> Typed:
            if isinstance(kind, types.StarArgTuple | types.StarArgUniTuple):
                return Typed.joining(kind, map(cast, rest, kind))
            return Typed(kind) if isinstance(kind, types.Omitted) else cast(next(rest), kind)

        return self.stage([*map(argument, self._folded([x.type for x in args], {})[1])])

    def _folded(self, args: Sequence[NumbaType], kws: dict[str, NumbaType]) -> Any:
        """Each literal would be compiled for, and an integer may be one only provisionally."""
        _, folded = self.fold_argument_types(args, kws)
        spread = [*folded[:-1], *folded[-1]] if is_variadic(self._parameters) else folded
        plain = self.request.promoted(
            [x if isinstance(x, types.Omitted) else _unliteral(x) for x in spread]
        )
        return self.fold_argument_types(tuple(plain), {})


def _as_function(
    name: str, stage: Callable[[Sequence[Typed]], Typed], arg_types: Sequence[NumbaType]
) -> tuple[Function, NumbaType]:
    found: list[Typed] = []

    def body(*parts: Value) -> Sequence[Value]:
        found.append(stage(split(arg_types, parts)))
        return found[0].parts

    parameters = [part for type_ in arg_types for part in part_types(type_)]
    return b.function(name, parameters, body), found[0].type


class GpuDerivative(Derivative):
    """Calls from Python run on the GPU. Inside other code it runs wherever that does."""

    def __init__(
        self,
        request: Request,
        name: str,
        parameters: inspect.Signature,
        options: dict[str, Any],
        gpu: Gpu,
        location: Location,
    ) -> None:
        from .gpu.functions import GpuFunction  # The back end is loaded only for those who use it.

        super().__init__(request, name, parameters, options)
        self.gpu = gpu
        self._afresh = partial(GpuFunction, self.staged, parameters, location, gpu)
        self._on_gpu = self._afresh()

    def forget(self) -> None:
        super().forget()
        self._on_gpu = self._afresh()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._on_gpu(args, kwargs)


_derivatives: dict[tuple[Request, Settings], Derivative] = {}


def derivative_for(
    kind: str,
    request: Request,
    settings: Settings,
    parameters: Callable[[inspect.Signature], inspect.Signature] = lambda own: own,
) -> Derivative:
    """Equal requests share one. `parameters` gives its own from those of the function."""
    key, primal = (request, settings), settings.primal
    if (found := _derivatives.get(key)) is None:
        common = (
            request,
            f"{kind}_{primal.name}",
            parameters(primal.signature),
            dict(settings.options),
        )
        made = (
            GpuDerivative(*common, settings.gpu, primal.location)
            if settings.gpu
            else Derivative(*common)
        )
        made.strong_zero = settings.strong_zero
        found = _derivatives.setdefault(key, made)
    return found


def unused_name(wanted: str, parameters: inspect.Signature) -> str:
    return unused_name(f"{wanted}_", parameters) if wanted in parameters.parameters else wanted


def is_variadic(parameters: inspect.Signature) -> bool:
    return any(p.kind is p.VAR_POSITIONAL for p in parameters.parameters.values())


def spread_arguments(parameters: inspect.Signature, args: Sequence[Typed]) -> list[Typed]:
    """From one value per parameter to one per argument, with the defaults filled in."""
    frame = Frame.detached()
    args = [frame.constant(x.type.value) if isinstance(x.type, types.Omitted) else x for x in args]
    return [*args[:-1], *args[-1].members()] if is_variadic(parameters) else args


def _unliteral(type_: NumbaType) -> NumbaType:
    if isinstance(type_, types.BaseAnonymousTuple):
        return types.Tuple([_unliteral(member) for member in type_])
    return types.unliteral(type_)


def _generate(
    function: Function, is_cached: bool, context: Any, builder: Any, signature: Any, args: Any
) -> Any:
    optimise_once(context.active_code_library)
    box_quickly(context, function, signature.return_type)
    if is_cached:
        keep_helpers_private(context.active_code_library)
    return emit_call(context, builder, function, signature, args)


def stub_for(name: str, parameters: inspect.Signature, compute: Any, as_tuple: bool = True) -> Any:
    """A function with these parameters that passes them all to `compute`, perhaps in one tuple.

    The user's names go into the code object afterwards, so they are never read as source.
    """
    given = list(parameters.parameters.values())
    plain = [
        p.replace(name=f"p{k}", default=p.empty, annotation=p.empty) for k, p in enumerate(given)
    ]
    namespace = {"compute": compute, "__name__": __name__}
    arguments = "".join(f"{p.name}, " for p in plain)
    spread = ", ".join("*" * (p.kind is p.VAR_POSITIONAL) + p.name for p in plain)
    call = f"compute(({arguments}))" if as_tuple else f"compute({spread})"
    exec(f"def stub{inspect.Signature(plain)}: return {call}", namespace)
    stub = namespace["stub"]
    names = {new.name: old.name for new, old in zip(plain, given)}
    variables = tuple(names[variable] for variable in stub.__code__.co_varnames)
    stub.__code__ = stub.__code__.replace(co_varnames=variables, co_name=name)
    optional = [p for p in given if p.default is not p.empty]
    stub.__defaults__ = tuple(p.default for p in optional if p.kind is not p.KEYWORD_ONLY)
    stub.__kwdefaults__ = {p.name: p.default for p in optional if p.kind is p.KEYWORD_ONLY}
    stub.__name__ = stub.__qualname__ = name
    return stub
