"""What surrounds every compilation, wherever it starts."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from types import TracebackType
from typing import ParamSpec, TypeVar

from numba import config
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from .errors import UnsupportedError, refusal
from .interrupts import interrupts_held

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_PYTHON_FRAMES = 10_000  # Enough for `frontend/limits.py`, and too few to overflow the C stack.
_USERS_MISTAKES = UnsupportedError, TypeError, NumbaError, UnsupportedBytecodeError

# A child would inherit the lock, and half a compilation, without the thread that could end it.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def compilation(compile_: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """It runs alone, stops only where it can, and reports mistakes without our frames."""

    @wraps(compile_)
    def guarded(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        try:
            with interrupts_held(), global_compiler_lock, _room_to_work():
                return compile_(*args, **kwargs)
        except RecursionError as error:
            raise refusal(
                None,
                "this function is nested too deeply to compile.",
                "Use loops in place of long chains of calls, branches or statements.",
            ) from (error if config.FULL_TRACEBACKS else None)
        except _USERS_MISTAKES as error:
            if not config.FULL_TRACEBACKS:
                error.__traceback__ = _after_the_compiler(error.__traceback__)
            raise

    return guarded


@contextmanager
def _room_to_work() -> Iterator[None]:
    """Most of what compiling allocates stays, and looking through it would take a tenth longer."""
    (youngest, *others), frames = gc.get_threshold(), sys.getrecursionlimit()
    try:
        gc.set_threshold(youngest and max(youngest, 50_000), *others)  # Zero turns it off.
        sys.setrecursionlimit(max(frames, _PYTHON_FRAMES))
        yield
    finally:
        sys.setrecursionlimit(frames)
        gc.set_threshold(youngest, *others)


def _after_the_compiler(traceback: TracebackType | None) -> TracebackType | None:
    """What is left is the user's own, such as a pass that raised."""
    rest = traceback
    while traceback:
        package = traceback.tb_frame.f_globals.get("__name__", "").partition(".")[0]
        traceback = traceback.tb_next
        if package in ("numba", __package__):
            rest = traceback
    return rest
