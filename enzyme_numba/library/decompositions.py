"""Factorisations of a matrix. In a rule, `dx` is the tangent of `x`.

Vectors have no derivative where eigenvalues or singular values coincide, and then get infinities
or NaNs. Strong zero keeps those from results that use only the values.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import njit
from numba.np.linalg import _compute_singular_values

from ..frontend.models import rewrite
from .matrix_rules import Array, matrix_rule, mirrored, solve_lower


def _cholesky_tangent(a: Array, lower: Array, da: Array) -> Array:
    """Only the lower triangle of `a` is read."""
    inner = solve_lower(lower, solve_lower(lower, mirrored(da)).T)
    for i in range(len(a)):
        inner[i, i] /= 2
        for j in range(i + 1, len(a)):
            inner[i, j] = 0
    return lower @ inner


@rewrite(np.linalg.cholesky)
@matrix_rule(_cholesky_tangent, real_only="cholesky")
def cholesky(a: Array) -> Array:
    return np.linalg.cholesky(a)


def _qr_tangent(a: Array, result: tuple[Array, Array], da: Array) -> tuple[Array, Array]:
    """`q.T @ dq` is antisymmetric and `dr` is triangular, which settles both."""
    q, r = result[0].copy(), result[1]
    size = len(r)
    divided = solve_lower(r[:, :size].T, da[:, :size].T).T
    triangle, turn = q.T @ divided, np.zeros((size, size), a.dtype)
    for i in range(size):
        for j in range(i):
            turn[i, j], turn[j, i] = triangle[i, j], -triangle[i, j]
    dr = q.T @ da - turn @ r
    for i in range(size):
        for j in range(i):
            dr[i, j] = 0
    return divided - q @ (triangle - turn), dr


@rewrite(np.linalg.qr)
@matrix_rule(_qr_tangent, real_only="qr")
def qr(a: Array) -> Any:
    return np.linalg.qr(a)


@njit
def diagonal_of_product(u: Array, w: Array) -> Array:
    """The diagonal of `u.T @ w`."""
    diagonal = np.zeros(u.shape[1], u.dtype)
    for i in range(u.shape[0]):
        for j in range(u.shape[1]):
            diagonal[j] += u[i, j] * w[i, j]
    return diagonal


def _eigh_tangent(a: Array, result: tuple[Array, Array], da: Array) -> tuple[Array, Array]:
    """Only the lower triangle of `a` is read."""
    w, v = result
    moved = mirrored(da) @ v
    change, turn = v.T @ moved, np.zeros(a.shape, a.dtype)
    for i in range(len(w)):
        for j in range(len(w)):
            if i != j:
                turn[i, j] = change[i, j] / (w[j] - w[i])
    return diagonal_of_product(v, moved), v @ turn


@rewrite(np.linalg.eigh)
@matrix_rule(_eigh_tangent, real_only="eigh")
def eigh(a: Array) -> Any:
    return np.linalg.eigh(a)


@rewrite(np.linalg.eigvalsh)
def eigvalsh(a: Array) -> Array:
    return eigh(a)[0]


@njit
def _left_tangent(u: Array, s: Array, v: Array, da: Array) -> Array:
    """Of the left singular vectors, which may be followed by a basis for the rest of the space."""
    size, thin = len(s), u[:, : len(s)].copy()
    moved = da @ v[:, :size].copy()
    change, turn = thin.T @ moved, np.zeros((size, size), u.dtype)
    for i in range(size):
        for j in range(size):
            if i != j:
                mixed = s[j] * change[i, j] + s[i] * change[j, i]
                turn[i, j] = mixed / ((s[j] - s[i]) * (s[j] + s[i]))
    du = np.empty(u.shape, u.dtype)
    du[:, :size] = thin @ turn
    if len(u) > size:
        outwards = (moved - thin @ change) / s
        du[:, :size] += outwards
        if u.shape[1] == size + 1:
            du[:, size] = -(thin @ (u[:, size].copy() @ outwards))
        else:
            du[:, size:] = np.nan * np.sum(da)  # Any basis will do, so nothing says how it turns.
    return du


def _svd_tangent(a: Array, full_matrices: Any, result: Any, da: Array) -> Any:
    u, s, vh = result
    ds = diagonal_of_product(u[:, : len(s)], da @ vh[: len(s)].copy().T)
    return _left_tangent(u, s, vh.T, da), ds, _left_tangent(vh.T, s, u, da.T).T


@matrix_rule(_svd_tangent, real_only="svd")
def svd(a: Array, full_matrices: bool) -> Any:
    return np.linalg.svd(a, full_matrices)


@rewrite(np.linalg.svd)
def _svd_with_default(a: Array, full_matrices: Any = True) -> Any:
    return svd(a, bool(full_matrices))


@rewrite(_compute_singular_values)
def singular_values(a: Array) -> Array:
    """Numba writes `norm` and `cond` in terms of this."""
    return svd(a, False)[1]
