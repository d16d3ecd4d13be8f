"""Sorting and order statistics.

Numba finds the order, which has no derivative, and we gather the elements. That keeps the swaps
off the tape.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numba import njit

from ..errors import UnsupportedError
from ..frontend.models import Call, model, rewrite
from ..frontend.values import NotModelled, Typed, is_array
from ..ir.core import ZERO
from . import arrays
from .stop_gradient import stop_gradient

Array = Any
_MEDIAN_OF_NANS = (
    "the median of an array that holds NaN depends on how Numba happens to search it.\n"
    "Use `np.nanmedian`."
)


@rewrite(".sort")
def _sort_in_place(a: Array, kind: str = "quicksort") -> None:
    """The sort is stable, so that a tie goes to the first element."""
    for index in np.ndindex(a.shape[:-1]):
        row = a[index]
        row[:] = row[np.argsort(row, kind="mergesort")]


@rewrite(np.partition)
def _partition(a: Array, kth: Any) -> Array:
    values = np.asarray(a)
    order, out = np.argpartition(values, kth), np.empty_like(values)
    for index in np.ndindex(values.shape[:-1]):
        out[index] = values[index][order[index]]
    return out


@rewrite(np.unique)
def _unique(ar: Array) -> Array:
    values = np.sort(ar.ravel())
    keep = np.ones(len(values), np.bool_)
    keep[1:] = (values[1:] != values[:-1]) & ~np.isnan(values[:-1])
    return values[keep]


@njit
def _middle(a: Array, median: float, skips_nans: bool) -> float:
    """The median again, from the elements on either side of it."""
    values = a.ravel()
    count, below, above = 0, -1, -1
    for k, value in enumerate(values):
        count += value == value
        if value <= median and (below < 0 or value > values[below]):
            below = k
        if value >= median and (above < 0 or value <= values[above]):
            above = k
    if count < len(values) and not skips_nans:
        raise UnsupportedError(_MEDIAN_OF_NANS)
    if not math.isfinite(median):
        return median
    return values[below] if count % 2 else (values[below] + values[above]) / 2


@njit
def _between_ranks(a: Array, q: Any, whole: float, found: Any) -> Array:
    """The quantiles `found` again, each from two neighbours in order."""
    values = np.asarray(a, np.float64).ravel()
    order, last = np.argsort(values, kind="mergesort"), np.sum(values == values) - 1
    out = np.asarray(found).flatten()
    for k, share in enumerate(np.asarray(q, np.float64).ravel()):
        if math.isfinite(out[k]):
            rank = last * (share / whole)
            below = max(min(int(rank), last - 1), 0)
            low, high = values[order[below]], values[order[min(below + 1, last)]]
            if math.isfinite(high - low):
                out[k] = low * (below + 1 - rank) + high * (rank - below)
            else:
                out[k] = low if math.isfinite(low) else high
    return out


def _as_numba_finds(call: Call, *args: Typed) -> Typed:
    if not call.lifting:
        raise NotModelled
    constants = (call.frame.call(stop_gradient, call.frame.call(np.asarray, x)) for x in args)
    return call.frame.call(call.callee, *constants)


@model(np.median, np.nanmedian)
def median(call: Call, a: Typed) -> Typed:
    found, skips_nans = _as_numba_finds(call, a), call.frame.constant(call.callee is np.nanmedian)
    return call.frame.cast(call.frame.call(_middle, a, found, skips_nans), call.result)


@model(np.percentile, np.nanpercentile, np.quantile, np.nanquantile)
def quantile(call: Call, a: Typed, q: Typed) -> Typed:
    whole = call.frame.constant(100.0 if call.callee.__name__.endswith("percentile") else 1.0)
    out = call.frame.call(_between_ranks, a, q, whole, _as_numba_finds(call, a, q))
    return out if is_array(call.result) else arrays.get(out, [ZERO])
