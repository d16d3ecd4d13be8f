"""The register in which `library` says what Python's and NumPy's functions do."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from numba import njit

from .values import Items, NumbaType, Typed

if TYPE_CHECKING:
    from .translate import Frame

Function = TypeVar("Function", bound=Callable[..., Any])


class Call(NamedTuple):
    """What a model knows of a call besides its arguments. A method's callee is `".name"`."""

    frame: Frame
    callee: Any
    result: NumbaType


Model = Callable[..., Typed | Items]
MODELS: dict[Any, list[Model]] = {}
ATTRIBUTES: dict[str, list[Model]] = {}
REWRITES: dict[Any, list[Any]] = {}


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


def attribute(*names: str) -> Callable[[Function], Function]:
    """Register `rule(call, owner)` for `owner.name`."""
    return _registrar(ATTRIBUTES, names)


def rewrite(*callees: Any) -> Callable[[Function], Any]:
    """Register a version in the Python that we compile, used only where a derivative is needed.

    Versions for one callee are tried in turn, until Numba can type one.
    """
    return lambda version: _registrar(REWRITES, callees)(njit(error_model="numpy")(version))
