"""Compiled code asks Python what to do about a large tape: go on, raise, or start again."""

from __future__ import annotations

import ctypes
import hashlib
import pickle
from functools import cache
from typing import Any

from llvmlite import binding
from numba.core import callconv, cgutils

from .memory import INDEX, POINTER
from .scalars import LANE, LLVM, call

_SYMBOL = "enzyme_numba_judge_tape"
_GO_ON, _RAISE, _START_AGAIN = 0, callconv.FIRST_USEREXC, callconv.FIRST_USEREXC + 1


def ask(context: Any, builder: LLVM, judge: Any, needed: LLVM) -> None:
    """`judge(bytes)` raises, or returns None to go on, or the address of a function to run instead.

    It is pickled, and Numba's status carries its answer to the function's entry.
    """
    convention, data = context.call_conv, pickle.dumps(judge)
    text = builder.bitcast(context.insert_const_bytes(builder.module, data), POINTER)
    answer = builder.bitcast(convention._get_excinfo_argument(builder.function), POINTER)
    code = call(builder, _SYMBOL, LANE, [text, INDEX(len(data)), needed, answer])
    with builder.if_then(builder.icmp_signed("!=", code, LANE(_GO_ON))):
        builder.ret(code)


def start_again(
    context: Any, builder: LLVM, signature: Any, args: Any, status: Any, result: LLVM
) -> tuple[Any, LLVM]:
    """The status and the result of the call, after any other function has had its turn."""
    convention, kinds = context.call_conv, (signature.return_type, signature.args)
    first = builder.block
    with cgutils.if_unlikely(builder, builder.icmp_signed("==", status.code, LANE(_START_AGAIN))):
        type_ = convention.get_function_type(*kinds)
        callee = builder.bitcast(status.excinfoptr, type_.as_pointer())
        other, value = convention.call_function(builder, callee, *kinds, args)
        second = builder.block
    merged = []
    for x, y in ((status.code, other.code), (status.excinfoptr, other.excinfoptr), (result, value)):
        merged.append(builder.phi(x.type))
        merged[-1].add_incoming(x, first)
        merged[-1].add_incoming(y, second)
    return convention._get_return_status(builder, *merged[:2]), merged[2]


class _Exception(ctypes.Structure):
    """What Numba's status points to, for an exception whose arguments are constants."""

    _fields_ = (
        ("pickled", ctypes.c_char_p),
        ("size", ctypes.c_int32),
        ("digest", ctypes.c_char_p),
        ("unwrap", ctypes.c_void_p),
        ("is_allocated", ctypes.c_int32),
    )


@cache  # Nothing says when a caller has finished with one.
def _exception(kind: type[BaseException], message: str) -> _Exception:
    data = pickle.dumps((kind, (message,), None))
    return _Exception(data, len(data), hashlib.sha1(data).digest())


_ANSWER = ctypes.POINTER(ctypes.c_void_p)


@ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_int64, ctypes.c_double, _ANSWER)
def _judge(data: int, size: int, needed: float, answer: Any) -> int:
    try:
        address = pickle.loads(ctypes.string_at(data, size))(int(needed))
    except BaseException as error:  # It cannot pass through the compiled code by itself.
        is_plain = type(error).__module__.partition(".")[0] in ("builtins", "enzyme_numba")
        kind: Any = type(error) if is_plain else RuntimeError
        answer[0] = ctypes.addressof(_exception(kind, str(error)))
        return _RAISE
    if address is None:
        return _GO_ON
    answer[0] = address
    return _START_AGAIN


binding.add_symbol(_SYMBOL, ctypes.cast(_judge, ctypes.c_void_p).value)
