"""Converts between 64-bit integers and floats in all lanes at once, which AVX2 cannot by itself."""

from __future__ import annotations

from collections.abc import Sequence

from ..ir import builder as b
from ..ir import ops
from ..ir.core import Function, Value, constant
from ..ir.rewrite import Rewriter
from ..ir.types import F64, I64, U64

_ROUNDER = 1.5 * 2**52  # Added to a small whole number, it leaves that in the low bits.


def expand_wide_casts(function: Function, vector_bits: int) -> Function:
    for op in function.body.find(ops.Cast) if vector_bits == 256 else ():
        how = _CASTS.get((op.value.scalar_type.with_lanes(1), op.type))
        if how and type(op) is ops.Cast and op.value.lanes > 1:
            Rewriter.replace(op, lambda: how(op.value))
    return function


def _to_integer(x: Value) -> Sequence[Value]:
    rounder = b.bitcast(constant(_ROUNDER, F64), I64)
    return b.if_else(
        b.any_lane(~(abs(x) < 2.0**51)),
        lambda: [b.cast(x, I64)],
        lambda: [b.bitcast(b.apply("trunc", x) + _ROUNDER, I64) - rounder],
        rare=True,
    )


def _to_float(n: Value) -> Sequence[Value]:
    """Each half becomes the low bits of a float, and only their sum rounds."""
    bits = b.bitcast(n, U64)
    high = b.bitcast((bits >> 32) ^ 0x4530000080000000, F64)
    low = b.bitcast((bits & 0xFFFFFFFF) | 0x4330000000000000, F64)
    return [(high - (2.0**84 + 2.0**63 + 2.0**52)) + low]


_CASTS = {(F64, I64): _to_integer, (I64, F64): _to_float}
