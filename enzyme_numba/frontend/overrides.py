"""The register of users' rules, and of the compiled code that a change to one would leave stale."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

from numba.core.compiler_lock import global_compiler_lock


class Dependent(Protocol):
    is_linked: bool  # Other machine code calls it, so it cannot be taken back.

    def forget(self) -> None:
        """Compile again on the next call."""


_overrides: dict[Hashable, Any] = {}
_dependents: dict[Hashable, set[Dependent | None]] = defaultdict(set)
_consulted: ContextVar[set[Hashable]] = ContextVar("consulted")


@contextmanager
def compiling(dependent: Dependent | None) -> Iterator[None]:
    """A context whose look-ups, if it ends well, bind `dependent`. None can never forget."""
    token = _consulted.set(keys := set[Hashable]())
    try:
        yield
    finally:
        _consulted.reset(token)
    for key in keys:
        _dependents[key].add(dependent)


def override_of(key: Hashable) -> Any:
    """That there is none also goes into the code that is being compiled."""
    if (keys := _consulted.get(None)) is not None:
        keys.add(key)
    else:
        _dependents[key].add(None)
    return _overrides.get(key)


@global_compiler_lock
def set_overrides(name: str, entries: dict[Hashable, Any]) -> None:
    stale = {dependent for key in entries for dependent in _dependents[key]}
    forgetful = [x for x in stale if x is not None and not x.is_linked]
    if len(forgetful) < len(stale):
        raise RuntimeError(
            f"a derivative through `{name}` is already part of jitted code or of a `vjp`, which"
            " would not see this rule. Define the rule first, or give it to a new function."
        )
    for dependent in forgetful:
        dependent.forget()
    for key in entries:
        del _dependents[key]
    _overrides.update(entries)
