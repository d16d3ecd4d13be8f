"""Derivatives by finite differences, each with a bound on its error."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .elements import Vector

_RATIO = 2.7  # Between steps. With a whole number, rounding errors and periods could line up.
_ORDERS = 3  # Of Richardson extrapolation.
_NOISY_STEPS = 4
_SAFETY = 8.0


class Estimate(NamedTuple):
    """`error` is infinite where nothing can be said. At a kink it covers both slopes."""

    value: Vector
    error: Vector
    floor: Vector  # What `error` would be if only the last bit of each result were in doubt.


class _Row(NamedTuple):
    """What one step gives, at each order of extrapolation from the longer ones."""

    step: float
    slopes: list[Vector]
    bends: list[Vector]  # Half the difference between the slopes on the two sides.
    size: Vector
    responds: NDArray[np.bool_]  # Whether both sides differ from the centre.


def slope_at_zero(
    f: Callable[[float], Vector], centre: Vector, precision: Vector, steps: tuple[float, float]
) -> Estimate:
    """Tries steps from the first down to the second, and takes for each result the surest value.

    `centre` is `f(0)`, and `precision` the relative rounding error of each result.
    """
    rows, unknown = _table(f, centre, *steps), np.full(len(centre), np.inf)
    best, noise = Estimate(unknown * 0, unknown, unknown), _noise(rows)
    for before, row in pairwise(rows[1:]):
        floor = _SAFETY * precision * row.size / row.step
        rounding = floor + _SAFETY * noise / row.step
        for order in range(1, len(before.slopes)):
            value = row.slopes[order]
            change = abs(value - row.slopes[order - 1]) + abs(value - before.slopes[order])
            error = _SAFETY * change + rounding + abs(row.bends[order])
            # Long steps can agree with each other by all missing a narrow feature.
            is_surer = (error < best.error) | (abs(value - best.value) > error + best.error)
            best = Estimate(*(np.where(is_surer, *x) for x in zip((value, error, floor), best)))
    return best


def _table(f: Callable[[float], Vector], centre: Vector, step: float, last: float) -> list[_Row]:
    rows, slopes, bends = list[_Row](), list[Vector](), list[Vector]()
    while step >= last:
        right, left = f(step) - centre, f(-step) - centre
        slopes = _extrapolated((right - left) / (2 * step), slopes, first_power=2)
        bends = _extrapolated((right + left) / (2 * step), bends, first_power=1)
        size = abs(centre) + np.maximum(abs(right), abs(left))
        rows.append(_Row(step, slopes, bends, size, (right != 0) & (left != 0)))
        step /= _RATIO
    return rows


def _extrapolated(newest: Vector, before: list[Vector], first_power: int) -> list[Vector]:
    """The next row of the table, for errors in every other power of the step."""
    row = [newest]
    for order, old in enumerate(before[:_ORDERS]):
        row.append(row[-1] + (row[-1] - old) / (_RATIO ** (first_power + 2 * order) - 1))
    return row


def _noise(rows: list[_Row]) -> Vector:
    """The real rounding error of each result, which cancellation can make far more than a bit.

    It is what no smooth curve explains, at the shortest steps that still have any effect.
    """
    noise, seen = np.zeros_like(rows[0].size), np.zeros_like(rows[0].size)
    for before, row in reversed(list(pairwise(rows))):
        counts = ((seen > 0) | before.responds) & (seen < _NOISY_STEPS)
        slope, bend = (
            x[-1] - y[-1] for x, y in ((row.slopes, before.slopes), (row.bends, before.bends))
        )
        noise = np.fmax(noise, np.where(counts, (abs(slope) + abs(bend)) * row.step, 0))
        seen += counts
    return noise
