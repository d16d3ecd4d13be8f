"""The register in which `library` says what Python's and NumPy's functions do."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from numba import njit
from numba.extending import is_jitted

from .values import Items, NumbaType, Typed

if TYPE_CHECKING:
    from .translate import Frame

Function = TypeVar("Function", bound=Callable[..., Any])


class Call(NamedTuple):
    """What a model knows of a call besides its arguments. A method's callee is `".name"`."""

    frame: Frame
    callee: Any
    result: NumbaType
    lifting: bool = False  # A derivative is known to flow through the call.
    site: Any = None  # The statement, which is the same each time that its function is inlined.


class Deferred(NamedTuple):
    """A basic op on a list. Numba does it, unless the list is opened; then `emit` does."""

    emit: Callable[[], Typed]
    writes: bool = True
    raises: bool = True


Model = Callable[..., Typed | Items | Deferred]
MODELS: dict[Any, list[Model]] = {}
ATTRIBUTES: dict[str | None, list[Model]] = {}
REWRITES: dict[Any, list[Any]] = {}
REFUSALS: dict[Any, str] = {}


def _registrar(
    table: dict[Any, list[Any]], keys: tuple[Any, ...]
) -> Callable[[Function], Function]:
    def register(entry: Function) -> Function:
        for key in keys:
            table.setdefault(key, []).append(entry)
        return entry

    return register


def model(*callees: Any) -> Callable[[Function], Function]:
    """Register `rule(call, *args, **kwargs)`, which emits ops or raises `NotModelled`.

    A class as callee covers its instances. Rules for one callee are tried in turn.
    """
    return _registrar(MODELS, callees)


def attribute(*names: str | None) -> Callable[[Function], Function]:
    """Register `rule(call, owner)` for `owner.name`. None stands for any name."""
    return _registrar(ATTRIBUTES, names)


def refuse(reason: str, *callees: Any) -> None:
    """Keep Numba's own versions from being lifted, since their derivatives would mislead."""
    REFUSALS.update(dict.fromkeys(callees, reason))


def rewrite(*callees: Any) -> Callable[[Function], Any]:
    """Register a version in the Python that we compile, used only where a derivative is needed.

    Versions for one callee are tried in turn, until Numba can type one.
    """
    jit = njit(error_model="numpy")
    return lambda version: _registrar(REWRITES, callees)(
        version if is_jitted(version) else jit(version)
    )
