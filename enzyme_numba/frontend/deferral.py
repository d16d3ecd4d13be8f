"""Puts off the machine code of `@overload`s, which Numba makes just to learn their result types.

We model or inline nearly all such calls, so that code would be thrown away.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from numba import jit
from numba.core.compiler_lock import global_compiler_lock
from numba.core.target_extension import CPU, jit_registry
from numba.core.targetconfig import ConfigStack


@contextmanager
def overloads_wrapped_in(stand_in: Callable[[Any], Any]) -> Iterator[None]:
    """Meanwhile, Numba gets `stand_in(dispatcher)` for each implementation that is new to it."""

    def decorator(**options: Any) -> Any:
        return lambda function: stand_in(jit(**options)(function))

    with global_compiler_lock:
        previous = jit_registry.pop(CPU)
        jit_registry[CPU] = decorator
        try:
            yield
        finally:
            del jit_registry[CPU]
            jit_registry[CPU] = previous


def are_overloads_deferred() -> bool:
    return jit_registry[CPU].__module__ == __name__


class Promise:
    """Stands for an entry point, and compiles it if Numba ever lowers a call."""

    def __init__(self, dispatcher: Any, arg_types: tuple[Any, ...]) -> None:
        self.dispatcher, self.arg_types = dispatcher, arg_types
        self.flags = ConfigStack.top_or_none()  # Those of the caller, which it inherits.
        dispatcher.targetctx.insert_func_defn([(self._lower, self, arg_types)])

    def keep(self) -> Any:
        with ConfigStack().enter(self.flags) if self.flags is not None else nullcontext():
            return self.dispatcher.compile(self.arg_types)

    def _lower(self, context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.get_function(self.keep(), signature)(builder, args)
