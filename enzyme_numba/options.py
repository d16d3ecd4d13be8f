"""Works out what to differentiate, and how, from a function and the options given with it."""

from __future__ import annotations

import inspect
import math
from dataclasses import dataclass, field
from functools import cache
from numbers import Real
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from numba import njit
from numba.core.caching import NullCache
from numba.core.registry import CPUDispatcher
from numba.np.ufunc.dufunc import DUFunc

from .frontend.inference import is_plain_dispatcher
from .primal import Primal

# Derivatives are right under any setting of the first two, which have no effect on the CPU.
_NUMBA_OPTIONS = {"fastmath", "boundscheck", "cache", "parallel", "nogil", "error_model"}
_MEANING = {"error_model": "python", "parallel": False}  # These say what the function does.
_OWN_OPTIONS = {"strong_zero", "target", "tape_limit", "post_passes"}
Options = tuple[tuple[str, Any], ...]


class Gpu(NamedTuple):
    """The options that go with `target="cuda"`."""

    fastmath: bool
    tape_limit: int | None


class Settings(NamedTuple):
    primal: Primal
    strong_zero: bool
    options: Options  # Those that the derivative itself is compiled with.
    gpu: Gpu | None


def settings_for(function: Any, options: dict[str, Any]) -> Settings:
    """Options that are not given are inherited from the function."""
    if unknown := options.keys() - _NUMBA_OPTIONS - _OWN_OPTIONS:
        known = ", ".join(sorted(_NUMBA_OPTIONS | _OWN_OPTIONS))
        raise TypeError(f"unknown option {min(unknown)!r}; the options are {known}")
    if (model := options.get("error_model", "python")) not in ("python", "numpy"):
        raise ValueError(f'error_model is "python" or "numpy", not {model!r}')
    inherited = getattr(function, "options", getattr(function, "targetoptions", {}))
    inherited = {"cache": _is_cached(function)} | inherited
    strong_zero = options.get("strong_zero", getattr(function, "strong_zero", True))
    flags: Options = tuple(
        (name, bool((inherited | options).get(name))) for name in ("nogil", "parallel", "cache")
    )
    if "post_passes" in options:
        flags += (("post_passes", tuple(options["post_passes"])),)
    flags += (("tape_limit", tape_limit_for(function, options)),)
    given = tuple((name, options[name]) for name in _MEANING if name in options)
    return Settings(_primal(function, given), bool(strong_zero), flags, gpu_for(function, options))


def _is_cached(function: Any) -> bool:
    """Numba does not keep this with the other options."""
    is_ufunc = isinstance(function, DUFunc)
    own = function._dispatcher.cache if is_ufunc else getattr(function, "_cache", None)
    return own is not None and type(own) is not NullCache


def tape_limit_for(function: Any, options: dict[str, Any]) -> int | None:
    limit = options.get("tape_limit", getattr(function, "tape_limit", None))
    if limit is None:
        return None
    if isinstance(limit, bool) or not (isinstance(limit, Real) and 1 <= float(limit) < math.inf):
        raise ValueError(f"tape_limit is a positive number of bytes, not {limit!r}")
    return int(float(limit))


def gpu_for(function: Any, options: dict[str, Any]) -> Gpu | None:
    """None if the target is the CPU."""
    inherited = getattr(function, "gpu", None)
    target = options.get("target", "cuda" if inherited else "cpu")
    if target not in ("cpu", "cuda"):
        raise ValueError(f'the target is "cpu" or "cuda", not {target!r}')
    if target == "cpu":
        return None
    own = inherited or Gpu(bool(getattr(function, "targetoptions", {}).get("fastmath")), None)
    return Gpu(bool(options.get("fastmath", own.fastmath)), tape_limit_for(function, options))


def _primal(function: Any, options: Options) -> Primal:
    if isinstance(function, DUFunc):
        return Primal(function, function._dispatcher.py_func)
    if isinstance(function, CPUDispatcher):
        own = _MEANING | function.targetoptions
        changed = any(own[name] != value for name, value in options) and is_plain_dispatcher(
            function
        )
        return Primal(_with_options(function, options) if changed else function, function.py_func)
    if inspect.isfunction(function):
        return Primal(_jitted(_Snapshot.of(function), options), function)
    raise TypeError(
        f"cannot differentiate {function!r}. Pass a Python function, or one that `njit`,"
        " `vectorize` or `enzyme_jit` has decorated."
    )


@cache
def _with_options(dispatcher: Any, options: Options) -> Any:
    signatures = None if dispatcher._can_compile else dispatcher.nopython_signatures
    own = {name: dispatcher.targetoptions.get(name, default) for name, default in _MEANING.items()}
    return njit(signatures, locals=dispatcher.locals, **own | dict(options))(dispatcher.py_func)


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
        used = frozen_by(function)
        return _Snapshot(function, tuple(map(id, used)), used)


def frozen_by(function: FunctionType) -> list[Any]:
    """The objects that Numba would build into it."""
    code = function.__code__
    used = [code, function.__defaults__, *map(function.__globals__.get, _names_in(code))]
    for cell in function.__closure__ or ():
        used.append(cell.cell_contents)
    return used


@cache
def _names_in(code: CodeType) -> tuple[str, ...]:
    nested = (_names_in(inner) for inner in code.co_consts if isinstance(inner, CodeType))
    return sum(nested, code.co_names)


@cache
def _jitted(snapshot: _Snapshot, options: Options) -> Any:
    return njit(snapshot.function, **dict(options))
