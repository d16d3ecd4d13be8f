"""Spells out the ops that no machine has, once nothing needs to recognise them any more."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from ..ir import builder as b
from ..ir import ops
from ..ir.core import Constant, Function, Op, Value
from ..ir.rewrite import Rewriter
from ..ir.types import I64, U64
from ..library.vector_maths import VECTOR_MATHS

Expansions = Mapping[str, Callable[..., Value]]


def expand_scalars(function: Function, maths: Expansions | None = None) -> Function:
    """`maths` are the functions that the target has no good version of, by default the CPU."""
    maths = {**VECTOR_MATHS, "mod": _near_remainder} if maths is None else maths
    return _Expander({**maths, **_EXPANSIONS}).rewrite(function)


def _strong_mul(x: Value, y: Value) -> Value:
    return b.select(x.equals(0) | y.equals(0), 0, x * y)


def _near_remainder(x: Value, length: Value) -> Value:
    """Periodic indices are seldom more than one period off, and then need no division."""
    if x.type != I64.with_lanes(x.lanes) or isinstance(length, Constant):
        return b.apply("mod", x, length)
    near = b.select(x < 0, x + length, b.select(x < length, x, x - length))
    is_far = b.any_lane((near < 0) | (near >= length))
    return b.if_else(is_far, lambda: [b.apply("mod", x, length)], lambda: [near], rare=True)[0]


_EXPANSIONS: Expansions = {
    "strong_mul": _strong_mul,
    "detach": lambda x: x,
    "wrap": lambda index, length: b.select(index < 0, index + length, index),
}


class _Expander(Rewriter):
    def __init__(self, expansions: Expansions) -> None:
        super().__init__()
        self.expansions = expansions

    def visit(self, op: Op) -> Sequence[Value]:
        if isinstance(op, ops.Apply):
            args = self.all(op.args)
            if op.name in self.expansions:
                return [self.expansions[op.name](*args)]
            if op.name == "abs" and op.result.scalar_type.kind != "f":
                return [b.select(args[0] < 0, -args[0], args[0])]
        if isinstance(op, ops.CheckIndex):
            index, length = self[op.index], self[op.length]
            outside = b.cast(index + length, U64) >= b.cast(length * 2, U64)
            b.emit(
                ops.Raise(self[op.when] & outside, IndexError, ("index is out of bounds",), True)
            )
            return [index]
        return super().visit(op)
