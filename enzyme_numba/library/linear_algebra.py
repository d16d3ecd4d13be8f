"""Products of vectors and matrices."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numba import types

from ..frontend.models import Call, model, rewrite
from ..frontend.values import NotModelled, Typed
from ..ir import builder as b
from ..ir import ops
from ..ir.core import AffineMap, Value
from . import arrays
from .arrays import element
from .reductions import total
from .scalars import compute


def _readable(matrix: Typed) -> tuple[Value, bool]:
    """What BLAS can read, and whether that is the transpose."""
    if matrix.value.array_type.contiguous:
        return matrix.value, matrix.type.layout == "F"
    return arrays.copy(matrix).value, False


def _times(x: Typed, y: Typed) -> Typed:
    return compute("multiply", [x, y], x.type, x.type)


def _matrix_product(a: Typed, b_: Typed, out: Typed) -> None:
    def add(target: Value, x: tuple[Value, bool], y: tuple[Value, bool]) -> None:
        b.emit(ops.MatMul(target, x[0], y[0], x[1], y[1]))

    if not arrays.is_complex(a):
        add(out.value, _readable(a), _readable(b_))
        return
    (p, q), (r, s) = ([(b.copy_of(x), False) for x in arrays.components(m)] for m in (a, b_))
    real, negated, imaginary = (b.alloc(p[0].element_type, out.shape, True) for _ in range(3))
    for target, x, y in ((real, p, r), (negated, q, s), (imaginary, p, s), (imaginary, q, r)):
        add(target, x, y)

    def combined(*_: Value) -> Typed:
        return Typed.of(out.type.dtype, b.element(real) - b.element(negated), b.element(imaginary))

    arrays.fill_by(out, combined)


def _matrix_vector_product(matrix: Typed, vector: Typed, summed: int, out: Typed) -> None:
    """The loops follow the matrix through memory, whichever of its axes is summed over."""
    if matrix.type.layout == "F":
        matrix, summed = Typed(matrix.type.copy(layout="C"), matrix.parts), 1 - summed
    along, across = AffineMap.picking(2, [summed]), AffineMap.picking(2, [1 - summed])
    factors = arrays.viewed(vector, arrays.strided(vector, 2), matrix.shape, along)

    def body(*_: Value) -> None:
        term = _times(element(matrix), element(factors))
        for part, number in zip(arrays.components(out), term.parts):
            b.emit(ops.AddTo(part, across, number))

    b.generic(matrix.shape, body, ["reduction" if k == summed else "parallel" for k in range(2)])


@model(operator.matmul, np.dot, ".dot", np.vdot)
def product(call: Call, a: Typed, b_: Typed) -> Typed:
    arrays.require_arrays(a, b_)
    dtype = a.type.dtype
    if not isinstance(dtype, types.Float | types.Complex):
        raise NotModelled
    (*rows, inner), (other, *columns) = a.shape, b_.shape
    b.require(inner.equals(other), ValueError, "incompatible array sizes for np.dot(a, b)")
    if not rows and not columns:
        first = "conjugate" if call.callee is np.vdot else "positive"
        return total(
            [inner], dtype, lambda: _times(compute(first, [element(a)], dtype, dtype), element(b_))
        )
    out = arrays.allocate(call.result, rows + columns, zeroed=True)
    if rows and columns:
        _matrix_product(a, b_, out)
    else:
        _matrix_vector_product(*((a, b_) if rows else (b_, a)), len(rows), out)
    return out


@rewrite(np.dot)
def _product_into(a: Any, b: Any, out: Any) -> Any:
    found = np.dot(a, b)
    if found.shape != out.shape:
        raise ValueError("incompatible output array size for np.dot(a, b, out)")
    out[:] = found
    return out
