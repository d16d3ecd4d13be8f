"""Keeps the value in our disk cache, or it could be stale beside a derivative that is not."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numba import njit
from numba.core import sigutils, typeinfer
from numba.core.caching import NullCache
from numba.core.registry import CPUDispatcher
from numba.core.targetconfig import ConfigStack

from ..disk.entries import Entry
from ..frontend.overrides import compiling
from .optimise import IgnoresRules


class _Cache(NullCache):
    """Numba asks it before each compilation, and gives it the result afterwards."""

    def __init__(self, dispatcher: Any) -> None:
        self.dispatcher = dispatcher
        self.missed: dict[Any, Entry | None] = {}

    def load_overload(self, signature: Any, context: Any) -> Any:
        args, result_type = sigutils.normalize_signature(signature)
        caller = ConfigStack.top_or_none()  # Options that are not set are taken from it.
        inherited = caller and (caller.fastmath and caller.fastmath.flags, caller.error_model)
        with compiling(IgnoresRules()):
            entry = Entry.of(context, self.dispatcher, tuple(args), result_type, inherited)
        if (compiled := entry.load() if entry else None) is None:
            self.missed[tuple(args)] = entry
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        args, _ = sigutils.normalize_signature(signature)
        if entry := self.missed.pop(tuple(args), None):
            entry.save(compiled)


def njit_with_our_cache(signatures: Any, cache: bool = False, **options: Any) -> Callable[..., Any]:
    """`njit` would compile the signatures before the cache could be exchanged."""
    if not cache:
        return njit(signatures, **options)

    def decorate(function: Any) -> Any:
        dispatcher = njit(**options)(function)
        if not isinstance(dispatcher, CPUDispatcher):  # NUMBA_DISABLE_JIT is set.
            return dispatcher
        dispatcher._cache = _Cache(dispatcher)
        if signatures is not None:
            with typeinfer.register_dispatcher(dispatcher):  # It may call itself.
                for signature in signatures if isinstance(signatures, list) else [signatures]:
                    dispatcher.compile(signature)
            dispatcher.disable_compile()
        return dispatcher

    return decorate
