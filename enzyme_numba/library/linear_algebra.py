"""Products of vectors and matrices."""

from __future__ import annotations

import operator

import numpy as np
from numba import types

from ..frontend.models import Call, model
from ..frontend.values import NotModelled, Typed
from ..ir import builder as b
from ..ir import ops
from ..ir.core import AffineMap, Value
from . import arrays


def _contiguous(matrix: Typed) -> tuple[Value, bool]:
    """What BLAS can read, and whether that is the transpose."""
    if matrix.value.array_type.contiguous:
        return matrix.value, matrix.type.layout == "F"
    return arrays.copy(matrix).value, False


@model(operator.matmul, np.dot, ".dot")
def product(call: Call, a: Typed, b_: Typed) -> Typed:
    arrays.require_arrays(a, b_)
    if not isinstance(a.type.dtype, types.Float):
        raise NotModelled
    (*rows, inner), (other, *columns) = a.shape, b_.shape
    b.require(inner.equals(other), ValueError, "incompatible array sizes for np.dot(a, b)")
    if not rows and not columns:
        term = lambda _: [b.element(a.array) * b.element(b_.array)]  # noqa: E731
        return Typed(call.result, b.generic([inner], term, "reduction"))
    out = arrays.allocate(call.result, rows + columns, zeroed=True)
    if rows and columns:
        (x, transpose_x), (y, transpose_y) = _contiguous(a), _contiguous(b_)
        b.emit(ops.MatMul(out.value, x, y, transpose_x, transpose_y))
        return out
    # The loops follow the matrix through memory, whichever of its axes is summed over.
    matrix, vector = (a, b_) if rows else (b_, a)
    summed = int(bool(rows) != (matrix.type.layout == "F"))

    def body(*_: Value) -> None:
        term = b.element(matrix.value) * b.element(vector.array, AffineMap.picking(2, [summed]))
        b.emit(ops.AddTo(out.value, AffineMap.picking(2, [1 - summed]), term))

    iterators = ["reduction" if axis == summed else "parallel" for axis in range(2)]
    b.generic(b.shape_of(matrix.value), body, iterators)
    return out
