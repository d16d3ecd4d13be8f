"""LLVM instructions for scalar operations, with or without lanes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from llvmlite import ir as ll
from numba.core import cgutils

from ..ir.types import ScalarType

LLVM = Any  # A value or a type of llvmlite.
LANE = ll.IntType(32)
_WIDEST_REGISTER = 512

_INSTRUCTIONS = {
    "f": {
        "add": "fadd",
        "plus": "fadd",
        "sub": "fsub",
        "mul": "fmul",
        "div": "fdiv",
        "neg": "fneg",
    },
    "i": {"and": "and_", "or": "or_", "not": "not_", "shr": "ashr"},
    "u": {"and": "and_", "or": "or_", "not": "not_", "shr": "lshr"},
}
_INTRINSICS = {
    "f": {name: name for name in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign", "fma")}
    | {"abs": "fabs", "muladd": "fmuladd"},
    "i": {"min": "smin", "max": "smax"},
    "u": {"min": "umin", "max": "umax"},
}
_COMPARISONS = {"lt": "<", "le": "<=", "eq": "==", "ne": "!="}


def llvm_type(type_: ScalarType) -> LLVM:
    if type_.kind == "f":
        one = ll.FloatType() if type_.bits == 32 else ll.DoubleType()
    else:
        one = ll.IntType(1 if type_.kind == "b" else type_.bits)
    return one if type_.lanes == 1 else ll.VectorType(one, type_.lanes)


def lanes_of(value: LLVM) -> int:
    return value.type.count if isinstance(value.type, ll.VectorType) else 1


def filled(type_: LLVM, number: Any) -> LLVM:
    return type_([number] * type_.count if isinstance(type_, ll.VectorType) else number)


def shuffle(builder: LLVM, vector: LLVM, order: Sequence[int]) -> LLVM:
    mask = ll.VectorType(LANE, len(order))(list(order))
    return builder.shuffle_vector(vector, vector.type(ll.Undefined), mask)


def spread(builder: LLVM, value: LLVM, lanes: int) -> LLVM:
    """`value` in every lane, unless it has lanes already."""
    if lanes_of(value) == lanes:
        return value
    vector = ll.VectorType(value.type, lanes)(ll.Undefined)
    return shuffle(builder, builder.insert_element(vector, value, LANE(0)), [0] * lanes)


def from_lanes(builder: LLVM, values: Sequence[LLVM]) -> LLVM:
    vector = ll.VectorType(values[0].type, len(values))(ll.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, LANE(lane))
    return vector


def mangled(type_: LLVM) -> str:
    if isinstance(type_, ll.VectorType):
        return f"v{type_.count}{mangled(type_.element)}"
    return type_.intrinsic_name


def call(builder: LLVM, name: str, result: LLVM, args: Sequence[LLVM]) -> LLVM:
    signature = ll.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def primitive(builder: LLVM, name: str, type_: ScalarType, args: Sequence[LLVM]) -> LLVM:
    """The operands all have the type `type_`, lanes included."""
    kind, llvm = "u" if type_.kind == "b" else type_.kind, args[0].type
    if name in _COMPARISONS:
        floats = builder.fcmp_unordered if name == "ne" else builder.fcmp_ordered
        compare = {"f": floats, "i": builder.icmp_signed, "u": builder.icmp_unsigned}[kind]
        return compare(_COMPARISONS[name], *args)
    if name in _INTRINSICS[kind]:
        return call(builder, f"llvm.{_INTRINSICS[kind][name]}.{mangled(llvm)}", llvm, args)
    if kind == "f" and name not in _INSTRUCTIONS[kind]:
        return _libm(builder, name + "f" * (type_.bits == 32), args)
    if name in ("floordiv", "mod"):
        return _divide(builder, kind == "i", *args)[name == "mod"]
    if kind != "f" and name == "neg":
        return builder.sub(filled(llvm, 0), *args)
    return getattr(builder, _INSTRUCTIONS[kind].get(name, name))(*args)


def _libm(builder: LLVM, name: str, args: Sequence[LLVM]) -> LLVM:
    if lanes_of(args[0]) > 1:
        lanes = range(lanes_of(args[0]))
        columns = ([builder.extract_element(arg, LANE(k)) for arg in args] for k in lanes)
        return from_lanes(builder, [_libm(builder, name, column) for column in columns])
    result = call(builder, name, args[0].type, args)
    result.attributes.add("readnone")
    return result


def _divide(builder: LLVM, signed: bool, x: LLVM, y: LLVM) -> tuple[LLVM, LLVM]:
    """Python's `divmod`, with zeros for the two cases that would trap."""
    zero, one = filled(x.type, 0), filled(x.type, 1)
    traps = builder.icmp_signed("==", y, zero)
    if signed:
        lowest = filled(x.type, -1 << (x.type.element if lanes_of(x) > 1 else x.type).width - 1)
        by_minus_one = builder.icmp_signed("==", y, filled(x.type, -1))
        traps = builder.or_(traps, builder.and_(by_minus_one, builder.icmp_signed("==", x, lowest)))
    x, y = builder.select(traps, zero, x), builder.select(traps, one, y)
    if not signed:
        return builder.udiv(x, y), builder.urem(x, y)
    quotient, rest = builder.sdiv(x, y), builder.srem(x, y)
    signs_differ = builder.icmp_signed("<", builder.xor(rest, y), zero)
    too_high = builder.and_(signs_differ, builder.icmp_signed("!=", rest, zero))
    return (
        builder.select(too_high, builder.sub(quotient, one), quotient),
        builder.select(too_high, builder.add(rest, y), rest),
    )


def convert(builder: LLVM, value: LLVM, source: ScalarType, target: ScalarType) -> LLVM:
    if target.kind == "b":
        return primitive(builder, "ne", source, [value, filled(value.type, 0)])
    if source.kind == "f" and target.kind == "f":
        how = builder.fpext if target.bits > source.bits else builder.fptrunc
    elif source.kind == "f":
        how = builder.fptosi if target.kind == "i" else builder.fptoui
    elif target.kind == "f":
        how = builder.sitofp if source.kind == "i" else builder.uitofp
    elif source.kind == "b" or target.bits > source.bits:
        how = builder.sext if source.kind == "i" else builder.zext
    else:
        how = builder.trunc
    return how(value, llvm_type(target))


def reduce(builder: LLVM, name: str, type_: ScalarType, vector: LLVM) -> LLVM:
    if type_.kind == "b":
        return _any_lane(builder, vector)
    return builder.extract_element(_folded(builder, name, type_, vector, 1), LANE(0))


def _folded(builder: LLVM, name: str, type_: ScalarType, vector: LLVM, lanes: int) -> LLVM:
    """Combine the halves until so many lanes are left."""
    while (half := lanes_of(vector) // 2) >= lanes:
        halves = [shuffle(builder, vector, range(start, start + half)) for start in (0, half)]
        vector = primitive(builder, name, type_, halves)
    return vector


def _compared_bits(mask: LLVM) -> int:
    """The width of the numbers whose comparison made a mask, or 0 if that is not plain."""
    while getattr(mask, "opname", None) in ("and", "or", "xor"):
        mask = mask.operands[0]
    if not isinstance(mask, ll.CompareInstr):
        return 0
    return int(mangled(mask.operands[0].type.element)[1:])


def _any_lane(builder: LLVM, mask: LLVM) -> LLVM:
    # Left to itself, LLVM packs the masks of many registers in order, with slow shuffles.
    if (bits := _compared_bits(mask)) * lanes_of(mask) > _WIDEST_REGISTER:
        type_ = ScalarType("i", bits)
        wide = builder.sext(mask, llvm_type(type_.with_lanes(lanes_of(mask))))
        wide = _folded(builder, "or", type_, wide, _WIDEST_REGISTER // bits)
        mask = builder.icmp_signed("<", wide, filled(wide.type, 0))
    packed = builder.bitcast(mask, ll.IntType(lanes_of(mask)))
    return builder.icmp_unsigned("!=", packed, packed.type(0))
