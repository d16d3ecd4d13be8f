"""Matrix products. Large ones go through SciPy's BLAS, by the helper that Numba's `@` calls."""

from __future__ import annotations

from collections.abc import Sequence

from llvmlite import ir as ll
from numba.core import cgutils
from numba.np.linalg import ensure_blas

from ..ir.types import ScalarType
from .memory import BYTE, INDEX, POINTER
from .scalars import LLVM, call, llvm_type
from .small_products import MOST_TRANSPOSED, MOST_WORK, tiled_product


def add_product(
    builder: LLVM,
    element: ScalarType,
    matrices: Sequence[LLVM],
    sizes: Sequence[LLVM],
    transposed: tuple[bool, bool],
    vector_bits: int,
) -> None:
    """`out += a @ b`."""
    rows, columns, inner = sizes
    out, a, b = (builder.bitcast(matrix, POINTER) for matrix in matrices)
    area = builder.mul(columns, inner)
    work = builder.mul(rows, area)
    is_small = builder.icmp_signed("<=", work, INDEX(MOST_WORK))
    if transposed[1]:
        is_small = builder.and_(is_small, builder.icmp_signed("<=", area, INDEX(MOST_TRANSPOSED)))
    with (
        builder.if_then(cgutils.is_not_null(builder, work)),
        builder.if_else(is_small) as (small, large),
    ):
        with small:
            kernel = tiled_product(builder.module, element, vector_bits, transposed[1])
            steps = (INDEX(1), rows) if transposed[0] else (inner, INDEX(1))
            builder.call(kernel, [out, a, b, *sizes, *steps])
        with large:
            _call_blas(builder, element, (out, a, b), sizes, transposed)


def _call_blas(
    builder: LLVM,
    element: ScalarType,
    matrices: Sequence[LLVM],
    sizes: Sequence[LLVM],
    transposed: tuple[bool, bool],
) -> None:
    """BLAS counts in columns, so it is asked for the transpose, `b.T @ a.T`."""
    ensure_blas()
    (out, a, b), (rows, columns, inner) = matrices, sizes
    one = builder.bitcast(cgutils.alloca_once_value(builder, llvm_type(element)(1.0)), POINTER)
    flag_a, flag_b = (BYTE(ord("t" if flag else "n")) for flag in transposed)
    pitch_a, pitch_b = rows if transposed[0] else inner, inner if transposed[1] else columns
    kind = BYTE(ord("s" if element.bits == 32 else "d"))
    factors = one, b, pitch_b, a, pitch_a
    args = [kind, flag_b, flag_a, columns, rows, inner, *factors, one, out, columns]
    call(builder, "numba_xxgemm", ll.IntType(32), args)
