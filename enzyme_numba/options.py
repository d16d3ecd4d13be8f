"""Works out what to differentiate, and how, from a function and the options given with it."""

from __future__ import annotations

import inspect
from dataclasses import dataclass, field
from functools import cache
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from numba import njit
from numba.core.registry import CPUDispatcher
from numba.np.ufunc.dufunc import DUFunc

from .primal import Primal

# Derivatives are right under any setting of the first four, so they have no effect on them.
_NUMBA_OPTIONS = {"cache", "parallel", "fastmath", "boundscheck", "nogil", "error_model"}


class Settings(NamedTuple):
    primal: Primal
    strong_zero: bool
    nogil: bool


def settings_for(function: Any, options: dict[str, Any]) -> Settings:
    """Options that are not given are inherited from the function."""
    if unknown := options.keys() - _NUMBA_OPTIONS - {"strong_zero"}:
        known = ", ".join(sorted({*_NUMBA_OPTIONS, "strong_zero"}))
        raise TypeError(f"unknown option {min(unknown)!r}; the options are {known}")
    inherited = getattr(function, "targetoptions", {})
    strong_zero = options.get("strong_zero", getattr(function, "strong_zero", True))
    nogil = options.get("nogil", inherited.get("nogil", False))
    return Settings(_primal(function, options.get("error_model")), bool(strong_zero), bool(nogil))


def _primal(function: Any, error_model: str | None) -> Primal:
    if isinstance(function, DUFunc):
        return Primal(function, function._dispatcher.py_func)
    if isinstance(function, CPUDispatcher):
        own = function.targetoptions.get("error_model", "python")
        changed = error_model not in (None, own) and not hasattr(function, "stage")
        return Primal(
            _with_error_model(function, error_model) if changed else function, function.py_func
        )
    if inspect.isfunction(function):
        return Primal(_jitted(_Snapshot.of(function), error_model or "python"), function)
    raise TypeError(
        f"cannot differentiate {function!r}. Pass a Python function, or one that `njit`,"
        " `vectorize` or `enzyme_jit` has decorated."
    )


@cache
def _with_error_model(dispatcher: Any, error_model: str) -> Any:
    signatures = None if dispatcher._can_compile else dispatcher.nopython_signatures
    return njit(signatures, locals=dispatcher.locals, error_model=error_model)(dispatcher.py_func)


@dataclass(frozen=True)
class _Snapshot:
    """A plain function as it stands now, which changes when a name that it uses is rebound.

    Numba freezes those names, so `grad(f)` must compile again then, just as `njit(f)` would.
    """

    function: FunctionType
    identities: tuple[int, ...]
    alive: list[Any] = field(compare=False)

    @staticmethod
    def of(function: FunctionType) -> _Snapshot:
        code, cells = function.__code__, function.__closure__ or ()
        used = [code, function.__defaults__, *(cell.cell_contents for cell in cells)]
        used += map(function.__globals__.get, _names_in(code))
        return _Snapshot(function, tuple(map(id, used)), used)


@cache
def _names_in(code: CodeType) -> tuple[str, ...]:
    nested = (_names_in(inner) for inner in code.co_consts if isinstance(inner, CodeType))
    return sum(nested, code.co_names)


@cache
def _jitted(snapshot: _Snapshot, error_model: str) -> Any:
    return njit(snapshot.function, error_model=error_model)
