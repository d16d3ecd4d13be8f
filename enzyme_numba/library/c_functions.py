"""Calls through a pointer: to libm, to `scipy.special`, and to a `cfunc` or a jitted function.

C functions are recognised by address, so it makes no difference how they were bound.
"""

from __future__ import annotations

import ctypes
import ctypes.util
from functools import cache
from typing import Any

from llvmlite.binding import address_of_symbol
from numba import njit, types
from numba.core.ccallback import CFunc

from ..frontend.casts import convert
from ..frontend.models import Call, model
from ..frontend.statements import NumbaCode
from ..frontend.translate import inline
from ..frontend.values import NotModelled, NumbaType, Typed
from ..ir import builder as b
from ..ir import ops
from ..ir.primitives import LIBM, PRIMITIVES

_ELEMENTARY = "sqrt exp exp2 expm1 log log2 log10 log1p sin cos tanh pow copysign fma"
_ROUNDING = "floor ceil trunc rint"
_PRIMITIVE_OF = {name: name for name in (*LIBM, *_ELEMENTARY.split(), *_ROUNDING.split())}
_PRIMITIVE_OF["fabs"] = "abs"


def _target(callee: Typed) -> Any:
    """The Python object that a pointer was made from, if that is known before the call runs."""
    op = callee.parts[0].owner if callee.parts else None
    if not (isinstance(op, ops.Opaque) and isinstance(op.code, NumbaCode)):
        return None
    if isinstance(op, ops.Global):
        return op.code.statement.value.value
    sources = op.code.arg_types
    is_cast = len(sources) == 1 and isinstance(sources[0], types.Dispatcher)
    return sources[0].dispatcher if is_cast and not hasattr(op.code.statement.value, "op") else None


@cache
def _body_of(function: CFunc) -> Any:
    return njit(function._pyfunc, locals=function._compiler.locals)


@model(types.FunctionType)
def jitted_function(call: Call, callee: Typed, *args: Typed) -> Typed:
    target, signature = _target(callee), callee.type.signature
    target = _body_of(target) if isinstance(target, CFunc) else target
    if not (call.lifting and hasattr(target, "py_func")):
        raise NotModelled
    given = [*map(convert, args, signature.args)]
    return inline(getattr(target, "original", target), given, signature.return_type, lifting=True)


def _address_and_signature(callee: Typed) -> tuple[int, Any]:
    kind, target = callee.type, _target(callee)
    if isinstance(kind, types.ExternalFunction):
        return address_of_symbol(kind.symbol), kind.sig
    if isinstance(target, types.WrapperAddressProtocol):
        return target.__wrapper_address__(), kind.signature
    if isinstance(kind, types.ExternalFunctionPointer) and target is not None:
        return kind.get_pointer(target), kind.sig
    raise NotModelled


@cache
def libm() -> ctypes.CDLL:
    return ctypes.CDLL(ctypes.util.find_library("m") or "ucrtbase")


def address_of(function: Any) -> int | None:
    return ctypes.cast(function, ctypes.c_void_p).value


@cache
def _primitives_by_address() -> dict[int | None, tuple[str, NumbaType]]:
    return {
        address_of(getattr(libm(), name + suffix)): (primitive, type_)
        for name, primitive in _PRIMITIVE_OF.items()
        for suffix, type_ in (("", types.float64), ("f", types.float32))
        if hasattr(libm(), name + suffix)
    }


@model(types.ExternalFunctionPointer, types.ExternalFunction, types.FunctionType)
def c_function(call: Call, callee: Typed, *args: Typed) -> Typed:
    """A function that is declared with types other than its own is not the one that we know."""
    address, signature = _address_and_signature(callee)
    given = [*map(convert, args, signature.args)]
    if known := _primitives_by_address().get(address):
        name, type_ = known
        if signature != type_(*[type_] * PRIMITIVES[name].arity):
            raise NotModelled
        return Typed.of(type_, b.apply(name, *(arg.value for arg in given)))
    # Importing SciPy's functions takes time that most programs need not spend.
    from .scipy_special import special_call

    return special_call(call, address, given)
