"""Makes a request callable, from Python and from `@njit`, by way of a Numba dispatcher."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Protocol

from numba import types
from numba.core.registry import CPUDispatcher
from numba.extending import intrinsic

from .cpu.codegen import emit_call
from .cpu.target import vector_bits
from .frontend.values import NumbaType, Typed, part_types, split
from .ir import builder as b
from .ir.core import Function, Value
from .passes import pipeline


class Request(Protocol):
    def stage(self, args: Sequence[Typed]) -> Typed:
        """Emit the computation for one argument per parameter."""


class Derivative(CPUDispatcher):
    """Compiles once for each set of argument types."""

    def __init__(self, request: Request, name: str, parameters: inspect.Signature, nogil: bool) -> None:
        self.request = request
        stub = _stub(name, parameters, _as_intrinsic(request))
        # Unless these are set, Numba takes them from the first caller and applies them to our code.
        options = {"nopython": True, "fastmath": False, "error_model": "python", "nogil": nogil}
        super().__init__(stub, targetoptions=options)

    def stage(self, args: Sequence[Typed]) -> Typed:
        return self.request.stage(args)

    def get_call_template(self, args: Sequence[NumbaType], kws: dict[str, NumbaType]) -> Any:
        """Without literal types, each of which would be compiled for separately."""
        plain = {name: types.unliteral(type_) for name, type_ in kws.items()}
        return super().get_call_template(tuple(map(types.unliteral, args)), plain)


def staged(request: Request, arg_types: Sequence[NumbaType]) -> tuple[Function, NumbaType]:
    """A request as a function of the parts of its arguments, and the type of its result."""
    found: list[Typed] = []

    def body(*parts: Value) -> Sequence[Value]:
        found.append(request.stage(split(arg_types, parts)))
        return found[0].parts

    parameters = part_types(types.Tuple(list(arg_types)))
    return b.function("derivative", parameters, body), found[0].type


def _as_intrinsic(request: Request) -> Any:
    @cache
    def typed(args: NumbaType) -> tuple[Any, Callable[..., Any]]:
        function, result_type = staged(request, list(args))

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            lowered = pipeline.run(pipeline.for_cpu(vector_bits(context)), function)
            return emit_call(context, builder, lowered, signature, values)

        return result_type(args), generate

    return intrinsic(lambda context, args: typed(args))


def _stub(name: str, parameters: inspect.Signature, compute: Any) -> Any:
    """A function with these parameters that passes them all to `compute` in one tuple.

    The user's names go into the code object afterwards, so they are never read as source.
    """
    given = list(parameters.parameters.values())
    plain = [p.replace(name=f"p{k}", default=p.empty, annotation=p.empty) for k, p in enumerate(given)]
    namespace = {"compute": compute, "__name__": __name__}
    arguments = "".join(f"{p.name}, " for p in plain)
    exec(f"def stub{inspect.Signature(plain)}: return compute(({arguments}))", namespace)
    stub = namespace["stub"]
    names = {new.name: old.name for new, old in zip(plain, given)}
    variables = tuple(names[variable] for variable in stub.__code__.co_varnames)
    stub.__code__ = stub.__code__.replace(co_varnames=variables, co_name=name)
    optional = [p for p in given if p.default is not p.empty]
    stub.__defaults__ = tuple(p.default for p in optional if p.kind is not p.KEYWORD_ONLY)
    stub.__kwdefaults__ = {p.name: p.default for p in optional if p.kind is p.KEYWORD_ONLY}
    stub.__name__ = stub.__qualname__ = name
    return stub
