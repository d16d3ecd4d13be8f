"""The LLVM function that tries a call in our code. It takes and returns what Numba's does."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from llvmlite import ir as ll
from numba import types
from numba.core import callconv, cgutils

from ..cpu.allocation import OUT_OF_MEMORY
from ..cpu.codegen import emit_call
from ..cpu.scalars import LLVM
from ..frontend.values import NumbaType, is_array
from ..ir.core import Function
from .restarts import visible_ops

DECLINED = callconv.errcode_t(-100)  # A status that Numba does not use.


def define_entry(context: Any, module: LLVM, name: str, function: Function, signature: Any) -> None:
    """It returns `DECLINED` in place of an exception, having changed nothing."""
    convention = context.call_conv
    attempt = _define_attempt(context, module, function, signature)
    entry = ll.Function(module, attempt.ftype, name)
    entry.attributes.add("noinline")
    builder = ll.IRBuilder(entry.append_basic_block())
    code, raised = builder.call(attempt, entry.args), convention._get_excinfo_argument(entry)
    status = convention._get_return_status(builder, code, builder.load(raised))
    declines = status.is_error
    if visible_ops(function):  # An allocation may fail too late to start again.
        error = convention.build_excinfo_struct(MemoryError, (OUT_OF_MEMORY,), None, None)
        no_memory = context.get_python_api(builder).serialize_object(error)
        declines = builder.and_(declines, builder.icmp_unsigned("!=", status.excinfoptr, no_memory))
    with cgutils.if_unlikely(builder, declines):
        builder.store(raised.type.pointee(None), raised)
        builder.ret(DECLINED)
    builder.ret(code)


def _define_attempt(context: Any, module: LLVM, function: Function, signature: Any) -> LLVM:
    convention, result_type = context.call_conv, signature.return_type
    attempt = ll.Function(module, convention.get_function_type(result_type, signature.args), "try")
    attempt.linkage = "internal"
    builder = ll.IRBuilder(attempt.append_basic_block())
    args = convention.decode_arguments(builder, signature.args, attempt)
    for type_, value in zip(signature.args, args):  # `emit_call` releases them if it raises.
        context.nrt.incref(builder, type_, value)
    result = emit_call(context, builder, function, signature, args)
    for type_, value in zip(signature.args, args):
        context.nrt.decref(builder, type_, value)
    arrays = [found for pair in zip(signature.args, args) for found in _arrays_in(builder, *pair)]
    result = _with_identities(context, builder, result_type, result, arrays)
    if isinstance(result_type, types.Optional):
        convention.return_optional_value(builder, result_type, result_type, result)
    else:
        convention.return_value(builder, context.get_return_value(builder, result_type, result))
    return attempt


def _arrays_in(builder: LLVM, type_: NumbaType, value: LLVM) -> Iterator[tuple[NumbaType, LLVM]]:
    if isinstance(type_, types.BaseTuple):
        for member in zip(type_, cgutils.unpack_tuple(builder, value, len(type_))):
            yield from _arrays_in(builder, *member)
    elif isinstance(type_, types.Optional):
        data, valid = cgutils.unpack_tuple(builder, value, 2)
        yield from _arrays_in(builder, type_.type, builder.select(valid, data, data.type(None)))
    elif is_array(type_):
        yield type_, value


def _with_identities(
    context: Any,
    builder: LLVM,
    type_: NumbaType,
    value: LLVM,
    arrays: Sequence[tuple[NumbaType, LLVM]],
) -> LLVM:
    """An argument that comes back has to carry its Python object, which our buffers do not."""
    if isinstance(type_, types.BaseTuple):
        members = zip(type_, cgutils.unpack_tuple(builder, value, len(type_)))
        found = [_with_identities(context, builder, *member, arrays) for member in members]
        return context.make_tuple(builder, type_, found)
    for kind, given in arrays if is_array(type_) else ():
        if (kind.dtype, kind.ndim) == (type_.dtype, type_.ndim):
            ours, theirs = (context.make_array(type_)(context, builder, x) for x in (value, given))
            value = builder.select(_are_same(builder, ours, theirs), given, value)
    return value


def _are_same(builder: LLVM, first: Any, second: Any) -> LLVM:
    """The stride of an axis means nothing if that has one element, or the array has none."""

    def equal(x: LLVM, y: LLVM) -> LLVM:
        return builder.icmp_unsigned("==", x, y)

    same = builder.and_(equal(first.meminfo, second.meminfo), equal(first.data, second.data))
    is_empty = cgutils.is_null(builder, first.nitems)
    rows = (first.shape, second.shape, first.strides, second.strides)
    for length, other, *strides in zip(*(cgutils.unpack_tuple(builder, row) for row in rows)):
        is_moot = builder.or_(is_empty, equal(length, length.type(1)))
        agree = builder.and_(equal(length, other), builder.or_(is_moot, equal(*strides)))
        same = builder.and_(same, agree)
    return same
