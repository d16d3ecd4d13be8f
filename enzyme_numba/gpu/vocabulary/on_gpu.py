"""The vocabulary, as intrinsics of `numba.cuda`."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir as ll
from numba import cuda, types
from numba.core import cgutils
from numba.cuda import libdevice, stubs
from numba.cuda.extending import intrinsic

from ...ir.primitives import PRIMITIVES
from ...ir.types import BOOL, BufferType, ScalarType, Type
from ..source import type_name
from . import TYPES

_SHARED_SPACE = 3
_WORD = ll.IntType(32)
Typer = Callable[..., Any]


def numba_type(type_: Type) -> Any:
    if isinstance(type_, BufferType):
        element = type_.element
        return types.CPointer(types.uint8 if element == BOOL else numba_type(element))
    assert isinstance(type_, ScalarType)
    return getattr(types, type_name(type_))


def _word(result: Typer) -> Callable[[Callable[..., Any]], Any]:
    """An intrinsic from `result(_, *types)` and `emit(context, builder, signature, *values)`."""

    def define(emit: Callable[..., Any]) -> Any:
        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return emit(context, builder, signature, *args)

        def typer(*given: Any) -> Any:
            found = result(*given)
            return None if found is None else (found(*given[1:]), lower)

        # Numba reads the names of the parameters off the function.
        typer.__signature__ = inspect.signature(result)  # type: ignore[attr-defined]
        typer.__name__ = emit.__name__
        return intrinsic(typer)

    return define


def _pointer_to(like: Any) -> Any:
    return types.CPointer(types.unliteral(like))


@_word(lambda _, test, x, y: types.unliteral(x))
def select(context: Any, builder: Any, signature: Any, test: Any, x: Any, y: Any) -> Any:
    return builder.select(test, x, y)


@_word(lambda _, x, like: like)
def bitcast(context: Any, builder: Any, signature: Any, x: Any, like: Any) -> Any:
    return builder.bitcast(x, like.type)


@_word(lambda _, like: _pointer_to(like))
def null(context: Any, builder: Any, signature: Any, like: Any) -> Any:
    return like.type.as_pointer()(None)


@_word(lambda _, size, like: _pointer_to(like) if isinstance(size, types.Literal) else None)
def local_buffer(context: Any, builder: Any, signature: Any, size: Any, like: Any) -> Any:
    whole = ll.ArrayType(like.type, max(signature.args[0].literal_value, 1))
    with builder.goto_entry_block():
        return builder.bitcast(builder.alloca(whole), like.type.as_pointer())


@_word(lambda _, start, size, like: _pointer_to(like))
def shared_buffer(context: Any, builder: Any, _: Any, start: Any, size: Any, like: Any) -> Any:
    name, byte = "enzyme_numba_shared", ll.IntType(8)
    if name not in builder.module.globals:
        variable = ll.GlobalVariable(builder.module, ll.ArrayType(byte, 0), name, _SHARED_SPACE)
        variable.linkage, variable.align = "external", 16
    memory = builder.addrspacecast(builder.module.globals[name], byte.as_pointer())
    return builder.bitcast(builder.gep(memory, [start]), like.type.as_pointer())


@_word(lambda _, buffer, start, size: buffer)
def sub_buffer(context: Any, builder: Any, _: Any, buffer: Any, start: Any, size: Any) -> Any:
    return builder.gep(buffer, [start])


@_word(lambda _, buffer: types.int64)
def address_of(context: Any, builder: Any, signature: Any, buffer: Any) -> Any:
    return builder.ptrtoint(buffer, ll.IntType(64))


_IN_STEP = """{
.reg .b32 lanes, first; .reg .pred whole, same;
activemask.b32 lanes;
setp.eq.b32 whole, lanes, -1;
@whole shfl.sync.idx.b32 first, $1, 0, 31, -1;
setp.eq.and.b32 same, first, $1, whole;
@whole vote.sync.all.pred same, same, -1;
selp.b32 $0, 1, 0, same;
}"""


@_word(lambda _, key: types.boolean)
def in_step(context: Any, builder: Any, signature: Any, key: Any) -> Any:
    found = builder.asm(ll.FunctionType(_WORD, [_WORD]), _IN_STEP, "=r,r", [key], side_effect=True)
    found.attributes.add("convergent")
    return cgutils.is_not_null(builder, found)


def _atomic(name: str) -> Any:
    """Numba's own, on an array of one element. It exchanges only integers."""

    def emit(
        context: Any, builder: Any, signature: Any, buffer: Any, index: Any, *args: Any
    ) -> Any:
        element = signature.return_type
        if name in ("exch", "cas"):
            element = types.Integer.from_bitwidth(element.bitwidth, signed=False)
        held, array_type = context.get_value_type(element), types.Array(element, 1, "C")
        cell = context.make_array(array_type)(context, builder)
        cell.data = builder.bitcast(builder.gep(buffer, [index]), held.as_pointer())
        given = element(array_type, types.intp, *[element] * len(args))
        update = context.get_function(getattr(stubs.atomic, name), given)
        values = [builder.bitcast(arg, held) for arg in args]
        old = update(builder, [cell._getvalue(), context.get_constant(types.intp, 0), *values])
        return builder.bitcast(old, args[0].type)

    emit.__name__ = f"atomic_{name}"
    if name == "cas":
        return _word(lambda _, buffer, index, expected, x: buffer.dtype)(emit)
    return _word(lambda _, buffer, index, x: buffer.dtype)(emit)


def _extreme(name: str, order: str) -> Any:
    """Of integers. Numba's built-in target cannot compile Python's `min` and `max`."""

    def emit(context: Any, builder: Any, signature: Any, x: Any, y: Any) -> Any:
        compare = builder.icmp_signed if signature.return_type.signed else builder.icmp_unsigned
        return builder.select(compare(order, x, y), x, y)

    emit.__name__ = name
    return _word(lambda _, x, y: x)(emit)


@_word(lambda _, buffer, index, x: types.none)
def atomic_send(context: Any, builder: Any, signature: Any, buffer: Any, index: Any, x: Any) -> Any:
    """Numba's atomics wait for an answer even when nobody wants it."""
    bits, address = signature.args[2].bitwidth, builder.gep(buffer, [index])
    text = f"{{ .reg .u64 at; cvta.to.global.u64 at, $0; red.global.add.f{bits} [at], $1; }}"
    args = [builder.ptrtoint(address, ll.IntType(64)), x]
    kind = ll.FunctionType(ll.VoidType(), [arg.type for arg in args])
    builder.asm(kind, text, f"l,{'f' if bits == 32 else 'd'},~{{memory}}", args, side_effect=True)
    return context.get_dummy_value()


def _from_libdevice(single: str, double: str, arity: int) -> Any:
    def emit(context: Any, builder: Any, signature: Any, *args: Any) -> Any:
        function = getattr(libdevice, single if signature.return_type == types.float32 else double)
        return context.get_function(function, signature)(builder, args)

    emit.__name__ = double
    typers: list[Typer] = [lambda _, x: x, lambda _, x, y: x, lambda _, x, y, z: x]
    return _word(typers[arity - 1])(emit)


@_word(lambda _, x: x)
def reciprocal(context: Any, builder: Any, signature: Any, x: Any) -> Any:
    if signature.return_type == types.float64:
        return context.get_function(libdevice.drcp_rn, signature)(builder, [x])
    kind = ll.FunctionType(x.type, [x.type])
    return builder.asm(kind, "rcp.approx.f32 $0, $1;", "=f,f", [x], side_effect=False)


def _maths(name: str, arity: int) -> Any:
    """Numba's versions heed `fastmath`."""
    is_numbas = name in ("exp", "log", "log2", "log10", "pow", "sin", "cos", "tan", "tanh")
    return getattr(math, name) if is_numbas else _from_libdevice(f"{name}f", name, arity)


WORDS: dict[str, Any] = {
    **{name: getattr(types, name) for name in TYPES},
    **{
        name: _maths(name, primitive.arity)
        for name, primitive in PRIMITIVES.items()
        if primitive.kinds == "f" and hasattr(libdevice, f"{name}f")
    },
    **{
        f"atomic_{name.rstrip('_')}": _atomic(name)
        for name in [
            "add",
            "and_",
            "or_",
            "xor",
            "inc",
            "dec",
            "exch",
            "cas",
            "max",
            "min",
            "nanmax",
            "nanmin",
        ]
    },
    "mul": _from_libdevice("fmul_rn", "dmul_rn", 2),
    "atomic_send": atomic_send,
    "reciprocal": reciprocal,
    "min": _extreme("min", "<"),
    "max": _extreme("max", ">"),
    "cuda": cuda,
    "inf": math.inf,
    "nan": math.nan,
    "select": select,
    "bitcast": bitcast,
    "null": null,
    "local_buffer": local_buffer,
    "shared_buffer": shared_buffer,
    "sub_buffer": sub_buffer,
    "address_of": address_of,
    "in_step": in_step,
}
