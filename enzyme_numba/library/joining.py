"""Arrays joined along an axis. Splitting needs no model, since it only takes slices."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numba import types

from ..frontend.models import Call, model
from ..frontend.values import NotModelled, NumbaType, Typed
from ..ir import builder as b
from ..ir.core import ONE, ZERO, AffineMap, Value, constant
from . import arrays
from .views import checked_axes, with_new_axis, with_rank


def _pieces(value: Typed) -> list[Typed]:
    if not isinstance(value.type, types.BaseTuple):
        raise NotModelled
    arrays.require_arrays(*value.members())
    return value.members()


def _joined(pieces: Sequence[Typed], given_axis: Value, type_: NumbaType) -> Typed:
    rank = type_.ndim
    (axis,) = checked_axes([given_axis], rank)
    along, shape = [axis.equals(k) for k in range(rank)], list(pieces[0].shape)
    starts: list[list[Value]] = [[ZERO] * rank]
    for piece in pieces[1:]:
        agree = b.all_of(joins | n.equals(m) for joins, n, m in zip(along, shape, piece.shape))
        b.require(agree, ValueError, "the shapes of the arrays to be joined do not match")
        starts.append([b.select(joins, n, ZERO) for joins, n in zip(along, shape)])
        shape = [b.select(joins, n + m, n) for joins, n, m in zip(along, shape, piece.shape)]
    out = arrays.allocate(type_, shape)
    for piece, start in zip(pieces, starts):
        rows = ((first, *row[1:]) for first, row in zip(start, AffineMap.identity(rank).rows))
        place = AffineMap(rank, tuple(rows))
        part = arrays.viewed(out, arrays.strided(out, rank), piece.shape, place)
        arrays.fill_by(part, lambda *_: arrays.element(piece))
    return out


@model(np.concatenate)
def concatenate(call: Call, pieces: Typed, /, axis: Typed | None = None) -> Typed:
    return _joined(_pieces(pieces), arrays.as_index(axis) if axis else ZERO, call.result)


@model(np.stack)
def stack(call: Call, pieces: Typed, /, axis: Typed | None = None) -> Typed:
    new = arrays.as_index(axis) if axis else ZERO
    return _joined([with_new_axis(piece, new) for piece in _pieces(pieces)], new, call.result)


@model(np.hstack, np.vstack, np.dstack)
def stack_along_named_axis(call: Call, tup: Typed) -> Typed:
    rank = call.result.ndim
    axis = {np.vstack: 0, np.hstack: min(1, rank - 1), np.dstack: 2}[call.callee]
    return _joined([with_rank(piece, rank) for piece in _pieces(tup)], constant(axis), call.result)


@model(np.column_stack)
def column_stack(call: Call, tup: Typed) -> Typed:
    columns = [with_new_axis(a, ONE) if a.type.ndim == 1 else a for a in _pieces(tup)]
    return _joined(columns, ONE, call.result)
