"""`np.interp`. Numba's own treats the knots as a special case, which would give them no slope."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import njit, types

from ..frontend.models import Call, model
from ..frontend.values import NotModelled, Typed, is_array
from ..ir import builder as b
from .arrays import map_elements


@njit(error_model="numpy")
def _on_segment(x: float, right: int, xp: Any, fp: Any) -> Any:
    """`right` is the first knot beyond `x`, so the slope at a knot is that to its right."""
    if right == 0 or len(xp) == 1:
        return fp[0]
    if right == len(xp):
        return x if np.isnan(x) else fp[-1]
    left = right - 1
    slope = (fp[right] - fp[left]) / (xp[right] - xp[left])
    value = slope * (x - xp[left]) + fp[left]
    if not np.isnan(value):
        return value
    if x == xp[left] or fp[left] == fp[right]:
        return fp[left]
    return slope * (x - xp[right]) + fp[right]


@model(np.interp)
def interpolate(call: Call, x: Typed, xp: Typed, fp: Typed) -> Typed:
    if not call.lifting:
        raise NotModelled
    frame, gives_array = call.frame, is_array(call.result)

    def as_array(value: Typed, dtype: Any = types.float64) -> Typed:
        return frame.call(np.asarray, value, Typed(types.NumberClass(dtype)))

    knots, heights = as_array(xp), as_array(fp, call.result.dtype if gives_array else call.result)
    b.require(knots.shape[0] > 0, ValueError, "array of sample points is empty")
    b.require(knots.shape[0].equals(heights.shape[0]), ValueError, "fp and xp differ in size")
    points = as_array(x) if gives_array else frame.cast(x, types.float64)
    rights = frame.call(np.searchsorted, knots, points, frame.constant("right"))

    def height(point: Typed, right: Typed) -> Typed:
        return frame.call(_on_segment, point, right, knots, heights)

    if gives_array:
        return map_elements(call.result, height, points, rights)
    return frame.cast(height(points, rights), call.result)
