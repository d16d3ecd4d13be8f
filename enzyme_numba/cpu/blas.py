"""Matrix products through SciPy's BLAS, by way of the helper that Numba's own `@` calls."""

from __future__ import annotations

from collections.abc import Sequence

from llvmlite import ir as ll
from numba.core import cgutils
from numba.np.linalg import ensure_blas

from ..ir.types import ScalarType
from .memory import BYTE, POINTER
from .scalars import LLVM, call, llvm_type


def add_product(
    builder: LLVM,
    element: ScalarType,
    matrices: Sequence[LLVM],
    sizes: Sequence[LLVM],
    transposed: tuple[bool, bool],
) -> None:
    """`out += a @ b`. BLAS counts in columns, so it is asked for the transpose, `b.T @ a.T`."""
    ensure_blas()
    out, a, b = (builder.bitcast(matrix, POINTER) for matrix in matrices)
    rows, columns, inner = sizes
    one = builder.bitcast(cgutils.alloca_once_value(builder, llvm_type(element)(1.0)), POINTER)
    flag_a, flag_b = (BYTE(ord("t" if flag else "n")) for flag in transposed)
    pitch_a, pitch_b = rows if transposed[0] else inner, inner if transposed[1] else columns
    kind = BYTE(ord("s" if element.bits == 32 else "d"))
    work = builder.mul(builder.mul(rows, columns), inner)
    with builder.if_then(builder.icmp_signed("!=", work, work.type(0))):
        args = [
            flag_b,
            flag_a,
            columns,
            rows,
            inner,
            one,
            b,
            pitch_b,
            a,
            pitch_a,
            one,
            out,
            columns,
        ]
        call(builder, "numba_xxgemm", ll.IntType(32), [kind, *args])
