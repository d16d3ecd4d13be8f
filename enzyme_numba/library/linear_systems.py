"""Solutions, inverses and determinants. In a rule, `dx` is the tangent of `x`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import njit

from ..frontend.models import rewrite
from .decompositions import svd
from .matrix_rules import Array, as_columns, matrix_rule


@njit
def _solved(a: Array, b: Array) -> Array:
    """Numba's `solve` raises on infinities and NaNs, which a derivative has to pass on."""
    finite, columns = True, as_columns(b)
    for i in range(columns.shape[0]):
        for j in range(columns.shape[1]):
            finite &= np.isfinite(columns[i, j])
    if finite:
        # Numba takes seconds to compile `solve` for each layout, and most callers use this one.
        return solve(a.copy(), b.copy()).copy()
    undefined = b.copy()
    undefined *= np.nan
    return undefined


def _solve_tangent(a: Array, b: Array, x: Array, da: Array, db: Array) -> Array:
    return _solved(a, db - da @ x)


def _solve_cotangents(a: Array, b: Array, x: Array, weights: Array) -> tuple[Array, Array]:
    of_b = _solved(np.conj(a.T), weights)
    return -as_columns(of_b) @ np.conj(as_columns(x)).T, of_b


@rewrite(np.linalg.solve)
@matrix_rule(_solve_tangent, _solve_cotangents, linear_in=1)
def solve(a: Array, b: Array) -> Array:
    return np.linalg.solve(a, b)


@rewrite(np.linalg.inv)
@matrix_rule(lambda a, inverse, da: -(inverse @ da @ inverse))
def inv(a: Array) -> Array:
    return np.linalg.inv(a)


def _slogdet_tangent(a: Array, result: tuple[Any, float], da: Array) -> tuple[Any, float]:
    sign = result[0]
    of_logarithm = np.sum(inv(a).T * da) if sign != 0 else np.nan * np.sum(da)
    return sign * (of_logarithm - of_logarithm.real), of_logarithm.real


@rewrite(np.linalg.slogdet)
@matrix_rule(_slogdet_tangent)
def slogdet(a: Array) -> Any:
    return np.linalg.slogdet(a)


@njit
def _product_without(s: Array, i: int, j: int) -> float:
    product = 1.0
    for k in range(len(s)):
        if k != i and k != j:
            product *= s[k]
    return product


def _cofactors_tangent(a: Array, determinant: Any, cofactors: Array, da: Array) -> Array:
    """Works where `a` is diagonal. Going through the inverse would cancel near a singular `a`."""
    u, s, vh = svd(a, False)
    u, vh = np.conj(u), np.conj(vh)
    change, inner = u.T @ da @ vh.T, np.zeros(a.shape, a.dtype)
    rotation = np.linalg.det(np.conj(u @ vh))
    for i in range(len(s)):
        for j in range(len(s)):
            if i != j:
                rest = rotation * _product_without(s, i, j)
                inner[i, i] += rest * change[j, j]
                inner[i, j] = -rest * change[j, i]
    return u @ inner @ vh


@matrix_rule(_cofactors_tangent)
def _cofactors(a: Array, determinant: Any) -> Array:
    if determinant != 0:
        transposed = np.linalg.inv(a)
    else:
        u, s, vh = np.linalg.svd(a, False)
        scaled, rotation = np.conj(u), np.linalg.det(u @ vh)
        for i in range(len(s)):
            for j in range(len(s)):
                scaled[j, i] *= _product_without(s, i, i)
        transposed, determinant = (scaled @ np.conj(vh)).T, rotation
    cofactors = np.empty(a.shape, a.dtype)
    for i in range(len(a)):
        for j in range(len(a)):
            cofactors[i, j] = determinant * transposed[j, i]
    return cofactors


@rewrite(np.linalg.det)
@matrix_rule(lambda a, determinant, da: np.sum(_cofactors(a, determinant) * da))
def det(a: Array) -> Any:
    return np.linalg.det(a)
