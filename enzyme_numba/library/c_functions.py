"""Calls through a pointer: to libm, to `scipy.special`, and to a `cfunc` or a jitted function.

C functions are recognised by address, so it makes no difference how they were bound.
"""

from __future__ import annotations

import ctypes
import ctypes.util
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from llvmlite.binding import address_of_symbol
from numba import njit, types
from numba.core import ir
from numba.core.ccallback import CFunc

from ..frontend.casts import convert
from ..frontend.models import Call, model
from ..frontend.overrides import override_of
from ..frontend.statements import NumbaCode
from ..frontend.translate import inline
from ..frontend.values import NotModelled, NumbaType, Typed
from ..ir import builder as b
from ..ir import ops
from ..ir.core import Value
from ..ir.primitives import ELEMENTARY, LIBM, PRIMITIVES

_INSTRUCTIONS = "sqrt copysign fma floor ceil trunc rint"
_PRIMITIVE_OF = {name: name for name in (*LIBM, *ELEMENTARY, *_INSTRUCTIONS.split())}
_PRIMITIVE_OF["fabs"] = "abs"


def _target(callee: Typed) -> Any:
    """The Python object that a pointer was made from, if that is known before the call runs."""
    op = callee.parts[0].owner if callee.parts else None
    if not (isinstance(op, ops.Opaque) and isinstance(op.code, NumbaCode)):
        return None
    source = op.code.statement.value
    if isinstance(op, ops.Global):
        if not isinstance(op.code.result_type, types.BaseTuple):
            return source.value
        is_flat = op.code.result_type == types.UniTuple(callee.type, len(op.results))
        return source.value[op.results.index(callee.value)] if is_flat else None
    is_cast = isinstance(source, ir.Var) and isinstance(op.code.arg_types[0], types.Dispatcher)
    return op.code.arg_types[0].dispatcher if is_cast else None


@model(types.ExternalFunctionPointer, types.FunctionType)
def chosen_at_run_time(call: Call, callee: Typed, *args: Typed) -> Typed:
    """Moves the call into both arms of the choice, where its target may be known."""
    op = callee.value.owner
    if not (call.lifting and isinstance(op, ops.Select | ops.If)):
        raise NotModelled
    if isinstance(op, ops.Select):
        first, second = op.if_true, op.if_false
    else:
        first, second = (region.yields[op.results.index(callee.value)] for region in op.regions)

    def arm(pointer: Value) -> Sequence[Value]:
        own = Typed.of(callee.type, pointer)
        # The condition of a further choice inside a region is out of reach.
        further = () if op.encloses(pointer) else (chosen_at_run_time,)
        for rule in (jitted_function, c_function, *further):
            with suppress(NotModelled), b.undone_on_error():
                return convert(rule(call, own, *args), call.result).parts
        raise NotModelled

    return Typed(call.result, b.if_else(op.condition, lambda: arm(first), lambda: arm(second)))


@cache
def _body_of(function: Any) -> Any:
    return njit(function._pyfunc, locals=function._compiler.locals)


@model(types.FunctionType)
def jitted_function(call: Call, callee: Typed, *args: Typed) -> Typed:
    target = _target(callee)
    if isinstance(target, CFunc) and (custom := override_of(id(target))):
        return convert(custom.stage([*map(convert, args, callee.type.signature.args)]), call.result)
    target = _body_of(target) if isinstance(target, CFunc) else target
    if not (call.lifting and hasattr(target, "py_func")):
        raise NotModelled
    signature = callee.type.signature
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


def address_of(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


@cache
def _primitives_by_address() -> dict[int, tuple[str, NumbaType]]:
    return {
        address_of(getattr(libm(), name + suffix)): (primitive, type_)
        for name, primitive in _PRIMITIVE_OF.items()
        for suffix, type_ in (("", types.float64), ("f", types.float32))
        if hasattr(libm(), name + suffix)
    }


@model(types.ExternalFunctionPointer, types.ExternalFunction, types.FunctionType)
def c_function(call: Call, callee: Typed, *args: Typed) -> Typed:
    """A user's rule for another binding of the function counts only where we have none."""
    address, signature = _address_and_signature(callee)
    given = [*map(convert, args, signature.args)]
    if not (custom := override_of(id(_target(callee)))):
        with suppress(NotModelled), b.undone_on_error():
            return _known_function(call, address, signature, given)
        custom = override_of(address)
    if not custom or custom.c_signature != signature:
        raise NotModelled
    return custom.stage(given)


def _known_function(call: Call, address: int, signature: Any, given: Sequence[Typed]) -> Typed:
    """A function that is declared with types other than its own is not the one that we know."""
    if known := _primitives_by_address().get(address):
        name, type_ = known
        if signature != type_(*[type_] * PRIMITIVES[name].arity):
            raise NotModelled
        return Typed.of(type_, b.apply(name, *(arg.value for arg in given)))
    # Importing SciPy's functions takes time that most programs need not spend.
    from . import scipy_pointers, scipy_special  # noqa: F401

    return scipy_pointers.special_call(call, address, given)
