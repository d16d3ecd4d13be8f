"""Restarted GMRES, for a matrix that is known only by its products."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numba import njit

_RESTART, _MOST_CYCLES = 100, 200
_TOLERANCE = 1e-11  # Of the residual, relative to the right-hand side.
_SLOWEST = 0.99  # A cycle that leaves more of the residual than this has stalled.
_FAILED = 'GMRES did not converge in a derivative of `implicit`. Use method="dense".'


@njit(fastmath={"reassoc"})
def _dot(x: Any, y: Any) -> float:
    total = 0.0
    for k in range(len(x)):
        total += x[k] * y[k]
    return total


@njit
def _add_multiple(target: Any, factor: float, x: Any) -> None:
    for k in range(len(x)):
        target[k] += factor * x[k]


@njit(error_model="numpy")
def gmres(times: Any, rhs: Any, context: Any, precision: float) -> Any:
    """The `u` for which `times(u, *context)` is `rhs`, where the products have this precision."""
    u, basis = np.zeros(len(rhs)), np.empty((min(len(rhs), _RESTART) + 1, len(rhs)))
    size, previous = math.sqrt(_dot(rhs, rhs)), math.inf
    if not math.isfinite(size):
        _add_multiple(u, math.nan, rhs)
        return u
    goal = max(_TOLERANCE, 10 * precision) * size
    for _ in range(_MOST_CYCLES):
        basis[0] = 0.0
        _add_multiple(basis[0], 1.0, rhs)
        _add_multiple(basis[0], -1.0, times(u, *context))
        left = math.sqrt(_dot(basis[0], basis[0]))
        has_stalled = not left < _SLOWEST * previous
        # Rounding in the products of a stiff system can keep the goal just out of reach.
        if left <= goal or (has_stalled and left <= 100 * goal):
            return u
        if has_stalled:
            break
        previous = left
        _cycle(times, context, u, basis, left, goal)
    raise RuntimeError(_FAILED)


@njit(error_model="numpy")
def _cycle(times: Any, context: Any, u: Any, basis: Any, left: float, goal: float) -> None:
    """Improves `u`. The first row of `basis` is the residual, and `left` is its length."""
    most = len(basis) - 1
    columns, rotations = np.zeros((most, most + 1)), np.empty((most, 2))
    weights, vector, length, count = np.zeros(most + 1), basis[0].copy(), left, 0
    weights[0] = left
    while count < most and abs(weights[count]) > goal:
        basis[count] = 0.0
        _add_multiple(basis[count], 1 / length, vector)
        vector, column = times(basis[count], *context), columns[count]
        for j in range(count + 1):
            column[j] = _dot(vector, basis[j])
            _add_multiple(vector, -column[j], basis[j])
        length = math.sqrt(_dot(vector, vector))
        for j in range(count):
            c, s = rotations[j, 0], rotations[j, 1]
            column[j], column[j + 1] = (
                c * column[j] + s * column[j + 1],
                c * column[j + 1] - s * column[j],
            )
        diagonal = math.hypot(column[count], length)
        c, s = column[count] / diagonal, length / diagonal
        rotations[count, 0], rotations[count, 1], column[count] = c, s, diagonal
        weights[count], weights[count + 1] = c * weights[count], -s * weights[count]
        count += 1
    for j in range(count - 1, -1, -1):
        weight = weights[j] / columns[j, j]
        _add_multiple(weights, -weight, columns[j])
        _add_multiple(u, weight, basis[j])
