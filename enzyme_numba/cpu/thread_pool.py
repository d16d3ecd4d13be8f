"""Decides whether a call may use Numba's threads, which end the process if they are misused.

The `workqueue` layer cannot be entered twice, and GNU OpenMP does not survive `fork`.
"""

from __future__ import annotations

import ctypes
import os
import sys
from typing import Any

from llvmlite import binding
from numba.core import cgutils
from numba.np.ufunc import parallel

from .memory import INDEX, POINTER
from .scalars import LLVM, call

_SYMBOL = "enzyme_numba_pool_is_taken"
_is_taken = ctypes.c_int64(0)
binding.add_symbol(_SYMBOL, ctypes.addressof(_is_taken))


def launch() -> None:
    """Cached code names this function, and so imports the symbol above."""
    parallel._launch_threads()


def thread_count(context: Any, builder: LLVM) -> LLVM:
    launch()
    context.active_code_library._reload_init.add(launch)  # For callers that are cached.
    return call(builder, "get_num_threads", INDEX, [])


def try_to_take(builder: LLVM, is_wanted: LLVM) -> LLVM:
    """Whether it did. A thread that Python does not know may be one of the pool's, in `prange`."""
    state = call(builder, "PyGILState_GetThisThreadState", POINTER, [])
    taken = cgutils.alloca_once(builder, cgutils.bool_t)
    builder.store(cgutils.false_bit, taken)
    with builder.if_then(builder.and_(is_wanted, cgutils.is_not_null(builder, state))):
        before = builder.atomic_rmw("xchg", _flag(builder), INDEX(1), "acquire")
        builder.store(cgutils.is_null(builder, before), taken)
    return builder.load(taken)


def give_back(builder: LLVM) -> None:
    builder.atomic_rmw("xchg", _flag(builder), INDEX(0), "release")


def _flag(builder: LLVM) -> LLVM:
    known = builder.module.globals.get(_SYMBOL)
    return known or cgutils.add_global_variable(builder.module, INDEX, _SYMBOL)


def _after_fork() -> None:
    _is_taken.value = sys.platform == "linux" and parallel._threading_layer == "omp"


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
