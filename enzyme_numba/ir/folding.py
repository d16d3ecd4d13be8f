"""Local simplifications, which the builder applies to each op as it is emitted.

A rule returns the op's result, a simpler op to emit instead, or None.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import singledispatch
from typing import Any

from . import ops
from .core import (
    FALSE,
    TRUE,
    ZERO,
    AffineMap,
    Constant,
    Op,
    Value,
    constant,
    is_undef,
    is_zero,
    number_of,
    zero,
)
from .primitives import PRIMITIVES
from .types import BOOL, I64, ArrayType

Folded = Value | Op | None


@singledispatch
def fold(op: Op) -> Folded:
    return None


def arguments_of(value: Value, name: str) -> tuple[Value, ...]:
    """The operands of `value` if the primitive `name` computed it, and otherwise none."""
    op = value.owner
    return op.args if isinstance(op, ops.Apply) and op.name == name else ()


def unclamped(length: Value) -> Value:
    """`n` for `max(n, 0)`, and otherwise the length itself."""
    clamped = arguments_of(length, "max")
    return clamped[0] if clamped and clamped[1] is ZERO else length


_COMMUTATIVE = {"add", "mul", "plus", "strong_mul", "and", "or", "xor", "min", "max", "eq", "ne"}


@fold.register
def _apply(op: ops.Apply) -> Folded:
    name, args, type_ = op.name, op.args, op.args[0].scalar_type
    if name in _COMMUTATIVE and isinstance(args[0], Constant) and not isinstance(args[1], Constant):
        return ops.Apply(name, args[::-1])
    rule = _RULES[type_.kind].get(name)
    folded = rule(*args) if rule else None
    numbers = [number_of(arg) for arg in args]
    primitive = PRIMITIVES[name]
    if folded is None and primitive.evaluate and None not in numbers:
        try:
            return constant(primitive.evaluate(*numbers), BOOL if primitive.compares else type_)
        except (ArithmeticError, ValueError):
            return None  # Python raises where the machine gives an infinity or NaN.
    return folded


def _float_add(x: Value, y: Value) -> Folded:
    return x if is_zero(y) else y if is_zero(x) else None


def _plus(x: Value, y: Value) -> Folded:
    """The adjoint of a value that both arms of a `select` use is the adjoint of the `select`."""
    a, b = x.owner, y.owner
    if isinstance(a, ops.Select) and isinstance(b, ops.Select) and a.condition is b.condition:
        arms = [_float_add(*pair) for pair in ((a.if_true, b.if_true), (a.if_false, b.if_false))]
        if isinstance(arms[0], Value) and isinstance(arms[1], Value):
            return ops.Select(a.condition, arms[0], arms[1])
    return _float_add(x, y)


def _float_sub(x: Value, y: Value) -> Folded:
    return x if is_zero(y) else -y if is_zero(x) else None


def _float_neg(x: Value) -> Folded:
    return x if is_zero(x) else next(iter(arguments_of(x, "neg")), None)


def _float_mul(x: Value, y: Value) -> Folded:
    if isinstance(x, Constant):
        return None
    return x if number_of(y) == 1 else -x if number_of(y) == -1 else None


def _float_div(x: Value, y: Value) -> Folded:
    divisor = number_of(y)
    exact = (
        divisor is not None and abs(math.frexp(divisor)[0]) == 0.5 and 1e-30 < abs(divisor) < 1e30
    )
    return x * (1 / divisor) if exact else None


def _strong_mul(x: Value, y: Value) -> Folded:
    if number_of(x) == 0 or number_of(y) == 0:
        return zero(x.type)
    return x * y if isinstance(y, Constant) and math.isfinite(y.number) else None


def _integer_add(x: Value, y: Value) -> Folded:
    if number_of(y) == 0:
        return x
    inner = arguments_of(x, "add")
    if inner and isinstance(y, Constant) and isinstance(inner[1], Constant):
        return inner[0] + (inner[1].number + y.number)
    return None


def _integer_sub(x: Value, y: Value) -> Folded:
    if x is y:
        return zero(x.type)
    inner = arguments_of(x, "add")
    if y in inner:
        return inner[1 - inner.index(y)]
    return x + -y.number if isinstance(y, Constant) else None


def _integer_mul(x: Value, y: Value) -> Folded:
    return x if number_of(y) == 1 else y if number_of(y) == 0 else None


def _idempotent(x: Value, y: Value) -> Folded:
    return x if x is y else None


def _and(x: Value, y: Value) -> Folded:
    if x in arguments_of(y, "not") or y in arguments_of(x, "not"):
        return FALSE
    return x if y is TRUE or x is y else y if y is FALSE else None


def _or(x: Value, y: Value) -> Folded:
    if x in arguments_of(y, "not") or y in arguments_of(x, "not"):
        return TRUE
    return x if y is FALSE or x is y else y if y is TRUE else None


def _reflexive(truth: Value) -> Callable[[Value, Value], Folded]:
    return lambda x, y: truth if x is y else None


_INTEGER_RULES: dict[str, Callable[..., Folded]] = {
    "add": _integer_add,
    "sub": _integer_sub,
    "mul": _integer_mul,
    "floordiv": lambda x, y: x if number_of(y) == 1 else None,
    "wrap": lambda i, n: None if number_of(i) is None else i if number_of(i) >= 0 else n + i,
    "min": _idempotent,
    "max": _idempotent,
    "eq": _reflexive(TRUE),
    "le": _reflexive(TRUE),
    "ne": _reflexive(FALSE),
    "lt": _reflexive(FALSE),
}
_RULES: dict[str, dict[str, Callable[..., Folded]]] = {
    "i": _INTEGER_RULES,
    "u": _INTEGER_RULES,
    "b": {"and": _and, "or": _or, "not": lambda x: next(iter(arguments_of(x, "not")), None)},
    "f": {
        "add": _float_add,
        "plus": _plus,
        "sub": _float_sub,
        "neg": _float_neg,
        "mul": _float_mul,
        "div": _float_div,
        "strong_mul": _strong_mul,
    },
}


@fold.register
def _cast(op: ops.Cast) -> Folded:
    source, number = op.value.scalar_type.with_lanes(1), number_of(op.value)
    if source == op.type:
        return op.value
    if isinstance(op, ops.Bitcast):
        return None
    if is_zero(op.value):
        return zero(op.type)
    if number is not None and (op.type.kind in "fb" or source.kind != "f" or 0 <= number < 127):
        return constant(number, op.type)
    inner = op.value.owner
    if type(inner) is ops.Cast and inner.value.type == op.type:
        same_class = (source.kind == "f") == (op.type.kind == "f") and source.kind != "b"
        if inner.exact or (same_class and source.bits >= op.type.bits):
            return inner.value
    return None


@fold.register
def _select(op: ops.Select) -> Folded:
    condition, a, b = op.condition, op.if_true, op.if_false
    if condition is TRUE or a is b or is_undef(b):
        return a
    if condition is FALSE or is_undef(a):
        return b
    if negated := arguments_of(condition, "not"):
        return ops.Select(negated[0], b, a)
    if a is TRUE or a is FALSE:
        return condition | b if a is TRUE else ~condition & b
    if b is TRUE or b is FALSE:
        return ~condition | a if b is TRUE else condition & a
    if isinstance(a.owner, ops.Select) and a.owner.condition is condition:
        return ops.Select(condition, a.owner.if_true, b)
    if isinstance(b.owner, ops.Select) and b.owner.condition is condition:
        return ops.Select(condition, a, b.owner.if_false)
    return None


@fold.register
def _extract(op: ops.Extract) -> Folded:
    return op.value if op.value.lanes == 1 else None


@fold.register
def _reduce(op: ops.Reduce) -> Folded:
    if op.value.lanes > 1:
        return None
    return op.value * op.lanes if op.combine == "add" and not is_zero(op.value) else op.value


def table_of(array: Value) -> Any:
    """What a small frozen array holds, or None."""
    return array.owner.code.contents if isinstance(array.owner, ops.Global) else None


@fold.register
def _dim(op: ops.Dim) -> Folded:
    source = op.array.owner
    if is_undef(op.array):
        return constant(0, I64)
    if (table := table_of(op.array)) is not None:
        return constant(table.shape[op.axis])
    return source.shape[op.axis] if isinstance(source, ops.Alloc | ops.Alias) else None


def _has_shape(array: Value, shape: tuple[Value, ...]) -> bool:
    if isinstance(array.owner, ops.Alloc | ops.Alias):
        return array.owner.shape == shape
    return len(shape) == array.array_type.ndim and all(
        isinstance(n.owner, ops.Dim) and n.owner.array is array and n.owner.axis == axis
        for axis, n in enumerate(shape)
    )


@fold.register
def _view(op: ops.View) -> Folded:
    inner = op.base.owner
    if isinstance(inner, ops.View):
        return op.but(base=inner.base, map=inner.map.after(op.map))
    whole = op.map == AffineMap.identity(len(op.shape)) and _has_shape(op.base, op.shape)
    return op.base if whole and op.contiguous <= op.base.array_type.contiguous else None


@fold.register
def _reshape(op: ops.Reshape) -> Folded:
    if isinstance(op.base.owner, ops.Reshape):
        return op.but(base=op.base.owner.base)
    return op.base if _has_shape(op.base, op.shape) else None


@fold.register
def _access(op: ops.Access) -> Folded:
    view = op.array.owner
    if isinstance(view, ops.View) and op.lanes == 1:
        return op.but(array=view.base, indices=view.map(op.indices))
    table, place = table_of(op.array), tuple(map(number_of, op.indices))
    is_known = table is not None and isinstance(op.array.type, ArrayType) and None not in place
    if is_known and isinstance(op, ops.Load) and op.mask is TRUE and op.lanes == 1:
        inside = all(0 <= index < length for index, length in zip(place, table.shape))
        return constant(table[place].item(), op.array.element_type) if inside else None
    return None


@fold.register
def _mapped_access(op: ops.MappedAccess) -> Folded:
    view = op.array.owner
    return (
        op.but(array=view.base, map=view.map.after(op.map)) if isinstance(view, ops.View) else None
    )


def does_nothing(op: Op) -> bool:
    """Whether an op without results can be left out."""
    if isinstance(op, ops.Raise):
        return op.when is FALSE
    if isinstance(op, ops.ADDS) and is_zero(op.value):
        return True
    return isinstance(op, ops.Write) and op.mask is FALSE
