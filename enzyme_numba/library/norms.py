"""The Euclidean norm. Numba writes the other norms as loops, which are differentiated as such."""

from __future__ import annotations

import math

import numpy as np
from numba import njit
from numba.np.linalg import _oneD_norm_2

from ..frontend.models import rewrite
from .matrix_rules import Array

_SAFE_SQUARES = 1e280
_RESCALING = 2.0**600


@njit
def _sum_of_squares(x: Array, scale: float) -> float:
    total = 0.0
    for i in range(len(x)):
        real, imaginary = np.float64(x[i].real) * scale, np.float64(x[i].imag) * scale
        total += real * real + imaginary * imaginary
    return total


@rewrite(_oneD_norm_2)
def euclidean_norm(x: Array) -> float:
    """As in BLAS, squares that overflow or vanish do not spoil it."""
    total, scale = _sum_of_squares(x, 1.0), 1.0
    if not 1 / _SAFE_SQUARES < total < _SAFE_SQUARES:
        scale = _RESCALING if total < 1 else 1 / _RESCALING
        total = _sum_of_squares(x, scale)
    return math.sqrt(total) / scale
