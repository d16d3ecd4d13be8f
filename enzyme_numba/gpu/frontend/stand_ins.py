"""Swaps what a kernel takes from `numba.cuda` for functions that Numba's CPU typing knows.

Names are followed as dotted paths, since outside a running kernel the simulator has no objects
behind most of them.
"""

from __future__ import annotations

import inspect
import math
import sys
from collections.abc import Callable
from enum import Enum, EnumMeta
from functools import cache
from types import ModuleType
from typing import Any

from numba import njit, types
from numba.core import ir
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir_utils import build_definitions, find_topo_order
from numba.extending import is_jitted, type_callable

from ...custom.functions import CustomFunction
from ...errors import refusal
from ...frontend.inference import TypeOnly, Typer, is_kernel
from ...frontend.models import Model, model
from ...ir.core import Location

FUNCTIONS: dict[str, Any] = {}
REGISTERS: dict[str, Any] = {}  # These are read without a call.
_NO_ORDER = "the reverse sweep of one block cannot wait for that of another"
_SPLIT = "Split the kernel into two launches, and record them on a `Tape`."
_REFUSED = {
    **{f"cuda.{x}": (_NO_ORDER, _SPLIT) for x in ("cg", "threadfence", "threadfence_system")},
    "cuda.threadfence_block": ("a fence has no reverse", "Use `cuda.syncthreads()`."),
    "cuda.fp16": ("half precision is not supported", "Compute in float32."),
}
_UNKNOWN = "it is not supported", "Write this step with other functions."


def stand_in(
    path: str, result_type: Callable[..., Any], table: dict[str, Any] = FUNCTIONS
) -> Callable[[Model], Model]:
    """Register the model of `path`. `result_type` takes the arguments' types, by the same names."""

    def function() -> None:
        raise TypeError(f"`{path}` exists only inside kernels")

    function.__name__ = function.__qualname__ = path
    type_callable(function)(lambda context: result_type)
    table[path] = function
    return model(function)


def source_of(function: Any) -> Any:
    return getattr(function, "fn", None) or getattr(function, "py_func", function)


def _is_device_function(candidate: Any) -> bool:
    """Whether it is compiled from its own Python body when a kernel calls it."""
    if isinstance(candidate, CustomFunction):
        return False
    if not inspect.isfunction(candidate):
        return is_kernel(candidate) or (
            is_jitted(candidate) and inspect.isfunction(candidate.py_func)
        )
    modules = (sys.modules.get(f"numba.{name}.typing.templates") for name in ("core", "cuda"))
    return any(
        "register_jitable" in repr(getattr(template, "_overload_func", None))
        for module in filter(None, modules)
        for function, type_ in module.builtin_registry.globals
        if function is candidate
        for template in type_.templates
    )


@cache
def device_version(function: Any) -> Typer:
    """The typer of a kernel, or of any jitted function that a kernel calls."""
    original = njit(source_of(function), error_model="numpy")
    original._typer = typer = Typer(original, _DeviceTypeOnly)
    if not getattr(function, "_can_compile", True):
        for signature in function.signatures:
            declared = function.overloads[signature].signature
            typer.compile(declared.return_type(*signature))
        typer.disable_compile()
    return typer


def _namespaces() -> dict[int, str]:
    """The paths of the objects that a kernel's globals can be."""
    cuda = sys.modules["numba.cuda"]
    found = {id(cuda): "cuda", id(math): "math", id(sys.modules["numba"]): "numba"}
    roots = {"cuda": cuda, "math": math, "cuda.libdevice": sys.modules.get("numba.cuda.libdevice")}
    for path in (*FUNCTIONS, *REGISTERS, *_REFUSED):
        for prefix, root in roots.items():
            name = path.removeprefix(f"{prefix}.").partition(".")[0]
            if path.startswith(f"{prefix}.") and (found_object := getattr(root, name, None)):
                found[id(found_object)] = f"{prefix}.{name}"
    return found


def _is_ordinary(found: Any) -> bool:
    """Whether the CPU front end knows it, though it comes from `numba.cuda`."""
    return is_jitted(found) or isinstance(found, types.Type)


def _calling(function: Any, args: list[Any], statement: Any) -> list[Any]:
    """Statements that give the target of `statement` the result of a call."""
    target, loc = statement.target, statement.loc
    callee = ir.Var(target.scope, f"{target.name}.callee", loc)
    return [
        ir.Assign(ir.Global(function.__name__, function, loc), callee, loc),
        ir.Assign(ir.Expr.call(callee, args, (), loc), target, loc),
    ]


class _Names:
    """What the variables of a function in SSA form are known to stand for."""

    def __init__(self) -> None:
        self.namespaces = _namespaces()
        self.paths: dict[str, str] = {}
        self.holders: dict[str, Any] = {}  # Modules, enumerations and their members.
        self.extremes: dict[str, str] = {}

    def resolved(self, statement: Any) -> list[Any]:
        source, name, loc = statement.value, statement.target.name, statement.loc
        path, found = self._meaning(source)
        if found is min or found is max:
            self.extremes[name] = f"builtins.{found.__name__}"
        if getattr(source, "op", None) == "call" and source.func.name in self.extremes:
            return self._pairwise(statement)
        if isinstance(found, ModuleType | EnumMeta | Enum):
            self.holders[name] = found
        if isinstance(found, Enum) or self._is_of_member(source):
            statement.value = ir.Const(getattr(found, "value", found), loc)
        if path and path.startswith("cuda") and not _is_ordinary(found):
            self.paths[name] = path
        if path in REGISTERS:
            return _calling(REGISTERS[path], [], statement)
        if path in FUNCTIONS:
            statement.value = ir.Global(path, FUNCTIONS[path], loc)
        elif _is_device_function(found):
            statement.value = ir.Global(name, device_version(found), loc)
        elif name in self.paths and self._is_namespace(self.paths[name]):
            statement.value = ir.Const(None, loc)
        elif path not in _REFUSED and isinstance(found, ModuleType | types.Type):
            statement.value = ir.Global(name, found, loc)
        elif name in self.paths:
            reason, way_out = _REFUSED.get(self.paths[name], _UNKNOWN)
            where = Location(loc.filename, loc.line)
            raise refusal(where, f"cannot differentiate a kernel with `{path}`: {reason}.", way_out)
        return [statement]

    def _pairwise(self, statement: Any) -> list[Any]:
        """Of exactly two floats, CUDA's `min` and `max` pass over a NaN."""
        call = statement.value
        if len(call.args) != 2 or call.kws or call.vararg:
            return [statement]
        return _calling(FUNCTIONS[self.extremes[call.func.name]], call.args, statement)

    def _is_of_member(self, source: Any) -> bool:
        is_attribute = getattr(source, "op", None) == "getattr"
        return is_attribute and isinstance(self.holders.get(source.value.name), Enum)

    @staticmethod
    def _is_namespace(path: str) -> bool:
        return any(known.startswith(f"{path}.") for known in (*FUNCTIONS, *REGISTERS))

    def _meaning(self, source: Any) -> tuple[str | None, Any]:
        """The path of what an assignment gives, and the object if there is one."""
        if isinstance(source, ir.Var):
            return self.paths.get(source.name), self.holders.get(source.name)
        if isinstance(source, ir.Global | ir.FreeVar):
            return self.namespaces.get(id(source.value)), source.value
        if not (isinstance(source, ir.Expr) and source.op == "getattr"):
            return None, None
        owner, module = source.value.name, self.holders.get(source.value.name)
        found = getattr(module, source.attr, None) if module is not None else None
        if owner in self.paths and (module is None or id(module) in self.namespaces):
            return f"{self.paths[owner]}.{source.attr}", found
        return self.namespaces.get(id(found)), found


@register_pass(mutates_CFG=False, analysis_only=False)
class _UseStandIns(FunctionPass):
    _name = "enzyme_numba_use_stand_ins"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        names, blocks = _Names(), state.func_ir.blocks
        for label in find_topo_order(blocks):
            blocks[label].body = [
                new
                for old in blocks[label].body
                for new in (names.resolved(old) if isinstance(old, ir.Assign) else [old])
            ]
        state.func_ir._definitions = build_definitions(blocks)
        return True


class _DeviceTypeOnly(TypeOnly):
    swaps_callees = _UseStandIns
