"""Pseudo-inverses and least squares. In a rule, `dx` is the tangent of `x`.

Both drop the smallest singular values. The derivative is that of dropping the same number.
"""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np
from numba import njit

from ..frontend.models import rewrite
from .decompositions import diagonal_of_product, svd
from .matrix_rules import Array, as_columns, matrix_rule


@njit
def _tall_tangent(a: Array, x: Array, da: Array) -> Array:
    """Of the pseudo-inverse `x` of a matrix with independent columns."""
    dx = -(x @ da @ x)
    if a.shape[0] > a.shape[1]:
        dx += x @ x.T @ (da.T - da.T @ a @ x)
    return dx


@njit
def _truncated_tangent(a: Array, rank: int, da: Array) -> Array:
    """Divided differences of the function that is 1 / s on the kept values and 0 on the rest."""
    u, s, vh = svd(a, False)
    change, inner = u.T @ da @ vh.T, np.zeros((len(s), len(s)), a.dtype)
    squares = np.zeros_like(s)
    for i in range(rank):
        squares[i] = 1 / (s[i] * s[i])
        for j in range(rank):
            inner[i, j] = -change[i, j] / (s[i] * s[j])
        for j in range(rank, len(s)):
            ratio, gap = s[j] / s[i], (s[i] - s[j]) * (s[i] + s[j])
            inner[i, j] = (change[j, i] + ratio * change[i, j]) / gap
            inner[j, i] = (change[i, j] + ratio * change[j, i]) / gap
    beyond_columns = (vh.T * squares) @ (vh @ da.T - change.T @ u.T)
    beyond_rows = (da.T @ u - vh.T @ change.T) @ (u * squares).T
    return vh.T @ inner @ u.T + beyond_columns + beyond_rows


@njit
def _inverse_tangent(a: Array, rank: int, x: Array, da: Array) -> Array:
    """At full rank it avoids singular vectors, which equal singular values leave undefined."""
    if rank < min(a.shape):
        return _truncated_tangent(a.copy(), rank, da.copy())
    if a.shape[0] >= a.shape[1]:
        return _tall_tangent(a.copy(), x.copy(), da.copy())
    return _tall_tangent(a.T.copy(), x.T.copy(), da.T.copy()).T.copy()


@matrix_rule(inspect.unwrap(_inverse_tangent))
def _inverse_of_rank(a: Array, rank: int) -> Array:
    u, s, vh = np.linalg.svd(a, False)
    scaled = vh.T.copy()
    for i in range(len(scaled)):
        for j in range(len(s)):
            scaled[i, j] = scaled[i, j] / s[j] if j < rank else 0
    return scaled @ u.T


def _pinv_tangent(a: Array, rcond: float, x: Array, da: Array) -> Array:
    s, rank = svd(a, False)[1], 0
    for value in s:
        rank += value > s[0] * rcond
    return _inverse_tangent(a, rank, x, da)


@matrix_rule(_pinv_tangent, real_only="pinv")
def _pinv(a: Array, rcond: float) -> Array:
    return np.linalg.pinv(a, rcond)


@rewrite(np.linalg.pinv)
def pinv(a: Array, rcond: float = 1e-15) -> Array:
    return _pinv(a, rcond)


def _lstsq_tangent(a: Array, b: Array, rcond: float, result: Any, da: Array, db: Array) -> Any:
    x, residuals, rank, _ = result
    targets, dtargets, solutions = as_columns(b), as_columns(db), as_columns(x)
    inverse = _inverse_of_rank(a, rank)
    dx = _inverse_tangent(a, rank, inverse, da) @ targets + inverse @ dtargets
    half = diagonal_of_product(targets - a @ solutions, dtargets - da @ solutions)
    u, _, vh = svd(a, False)
    ds = diagonal_of_product(u, da @ vh.T)
    return dx.reshape(x.shape), 2 * half[: len(residuals)], None, ds


@matrix_rule(_lstsq_tangent, real_only="lstsq")
def _lstsq(a: Array, b: Array, rcond: float) -> Any:
    return np.linalg.lstsq(a, b, rcond)


@rewrite(np.linalg.lstsq)
def lstsq(a: Array, b: Array, rcond: float = -1.0) -> Any:
    return _lstsq(a, b, rcond)
