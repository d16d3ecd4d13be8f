"""Between Numba's native values and their flattened parts (see `frontend.values`)."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import Any

from numba import types
from numba.core import cgutils

from ..errors import UnsupportedError
from ..frontend.values import NumbaType, fields_of, is_array, members, scalar_type
from .memory import INDEX, POINTER, address, make_buffer
from .scalars import LLVM

_MISALIGNED = (
    "an array's strides are not multiples of its item size, as in a field of a packed record.\n"
    "Pass a copy made with `np.ascontiguousarray`."
)
_FIELDS = {
    types.Complex: ("real", "imag"),
    types.Pair: ("first", "second"),
    types.SliceType: ("start", "stop", "step"),
    types.RangeType: ("start", "stop", "step"),
}


def _fields(type_: NumbaType) -> tuple[str, ...] | None:
    return next((names for kind, names in _FIELDS.items() if isinstance(type_, kind)), None)


def unpack(context: Any, builder: LLVM, type_: NumbaType, value: LLVM) -> list[LLVM]:
    """The parts borrow the references that `value` holds."""
    inner = members(type_)
    if hasattr(type_, "residuals"):
        return cgutils.unpack_tuple(builder, value)
    if inner is None:
        return _unpack_array(context, builder, type_, value) if is_array(type_) else [value]
    if fields_of(type_):
        values = _field_arrays(context, builder, type_, value)
    elif isinstance(type_, types.BaseTuple):
        values = cgutils.unpack_tuple(builder, value, len(inner))
    elif isinstance(type_, types.Optional):
        optional = context.make_helper(builder, type_, value)
        valid = cgutils.as_bool_bit(builder, optional.valid)
        values = [valid, builder.select(valid, optional.data, optional.data.type(None))]
    elif names := _fields(type_):
        values = [getattr(context.make_helper(builder, type_, value), name) for name in names]
    else:
        values = [value]
    return [part for pair in zip(inner, values) for part in unpack(context, builder, *pair)]


def pack(context: Any, builder: LLVM, type_: NumbaType, parts: Iterator[LLVM]) -> LLVM:
    """The inverse of `unpack`. It takes only as many parts as it needs."""
    inner = members(type_)
    if hasattr(type_, "residuals"):
        return cgutils.make_anonymous_struct(builder, [*islice(parts, len(type_.fields))])
    if inner is None:
        return _pack_array(context, builder, type_, parts) if is_array(type_) else next(parts)
    values = [pack(context, builder, member, parts) for member in inner]
    if fields_of(type_):
        return _from_first_field(context, builder, type_, values[0])
    if isinstance(type_, types.BaseTuple):
        return context.make_tuple(builder, type_, values)
    names = ("valid", "data") if isinstance(type_, types.Optional) else _fields(type_)
    if names:
        record = context.make_helper(builder, type_)
        for name, value in zip(names, values):
            setattr(record, name, value)
        return record._getvalue()
    return values[0] if values else context.get_constant_null(type_)


def _unpack_array(context: Any, builder: LLVM, type_: NumbaType, value: LLVM) -> list[LLVM]:
    array = context.make_array(type_)(context, builder, value)
    order, size = -1 if type_.layout == "F" else 1, INDEX(scalar_type(type_.dtype).bits // 8)
    shape = cgutils.unpack_tuple(builder, array.shape, type_.ndim)[::order]
    pitches = cgutils.unpack_tuple(builder, array.strides, type_.ndim)[::order]
    for length, pitch in zip(shape, pitches) if type_.layout == "A" else ():
        uneven = cgutils.is_not_null(builder, builder.srem(pitch, size))
        matters = builder.icmp_signed(">", length, INDEX(1))
        with cgutils.if_unlikely(builder, builder.and_(uneven, matters)):
            context.call_conv.return_user_exc(builder, UnsupportedError, (_MISALIGNED,))
    strides = [builder.sdiv(pitch, size) for pitch in pitches]
    if isinstance(type_.dtype, types.Complex):
        shape, strides = [*shape, INDEX(2)], [*strides, INDEX(1)]
    return [make_buffer(builder, array.meminfo, array.data), INDEX(0), *shape, *strides]


def _pack_array(context: Any, builder: LLVM, type_: NumbaType, parts: Iterator[LLVM]) -> LLVM:
    element, is_complex = scalar_type(type_.dtype), isinstance(type_.dtype, types.Complex)
    order, size = -1 if type_.layout == "F" else 1, element.bits // 8
    buffer, offset = next(parts), next(parts)
    shape = list(islice(parts, type_.ndim + is_complex))[: type_.ndim][::order]
    strides = list(islice(parts, type_.ndim + is_complex))[: type_.ndim][::order]
    array = context.make_array(type_)(context, builder)
    context.populate_array(
        array,
        data=builder.bitcast(address(builder, buffer, element, offset), array.data.type),
        shape=shape,
        strides=[builder.mul(stride, INDEX(size)) for stride in strides],
        itemsize=size * (1 + is_complex),
        meminfo=builder.bitcast(builder.extract_value(buffer, 0), array.meminfo.type),
    )
    return array._getvalue()


def _moved(builder: LLVM, pointer: LLVM, distance: int, type_: LLVM) -> LLVM:
    return builder.bitcast(builder.gep(builder.bitcast(pointer, POINTER), [INDEX(distance)]), type_)


def _field_arrays(context: Any, builder: LLVM, type_: NumbaType, value: LLVM) -> list[LLVM]:
    record, data, shape, strides, meminfo = type_, value, [], [], None
    if isinstance(type_, types.Array):
        whole = context.make_array(type_)(context, builder, value)
        record, data, meminfo = type_.dtype, whole.data, whole.meminfo
        shape, strides = (cgutils.unpack_tuple(builder, x) for x in (whole.shape, whole.strides))
    found = []
    for name, field_type in fields_of(type_).items():
        field, nested = context.make_array(field_type)(context, builder), record.typeof(name)
        context.populate_array(
            field,
            data=_moved(builder, data, record.offset(name), field.data.type),
            shape=[*shape, *map(INDEX, getattr(nested, "shape", ()))],
            strides=[*strides, *map(INDEX, getattr(nested, "strides", ()))],
            itemsize=context.get_abi_sizeof(field.data.type.pointee),
            meminfo=meminfo,
        )
        found.append(field._getvalue())
    return found


def _from_first_field(context: Any, builder: LLVM, type_: NumbaType, value: LLVM) -> LLVM:
    """Every view is taken of all fields alike, so any one of them says where the records are."""
    name, field_type = next(iter(fields_of(type_).items()))
    field = context.make_array(field_type)(context, builder, value)
    if isinstance(type_, types.Record):
        return _moved(builder, field.data, -type_.offset(name), context.get_value_type(type_))
    whole = context.make_array(type_)(context, builder)
    context.populate_array(
        whole,
        data=_moved(builder, field.data, -type_.dtype.offset(name), whole.data.type),
        shape=cgutils.unpack_tuple(builder, field.shape)[: type_.ndim],
        strides=cgutils.unpack_tuple(builder, field.strides)[: type_.ndim],
        itemsize=type_.dtype.size,
        meminfo=field.meminfo,
    )
    return whole._getvalue()
