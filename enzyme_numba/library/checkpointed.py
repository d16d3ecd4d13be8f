"""Lets the user say that a loop should be run again in place of being taped."""

from __future__ import annotations

from dataclasses import replace

from numba import types
from numba.extending import overload

from ..frontend.models import Call, model
from ..frontend.values import CheckpointedItems, Typed
from ..ir import builder as b
from ..ir.core import ZERO
from .arrays import as_index
from .iteration import items_of

_TOO_FEW = "checkpointed needs at least one snapshot"


def checkpointed(steps: range, snapshots: int | None = None) -> range:
    """The range itself. Reverse mode keeps at most `snapshots` states of a `for` loop over it, and
    computes the others again. Without a number, it takes what `tape_limit` has room for.
    """
    if snapshots is not None and snapshots < 1:
        raise ValueError(_TOO_FEW)
    return steps


@overload(checkpointed, strict=False)
def _in_jit(steps, snapshots=None):  # type: ignore[no-untyped-def]
    counted = isinstance(snapshots, types.Integer | types.NoneType | types.Omitted | None)
    return checkpointed if isinstance(steps, types.RangeType) and counted else None


@model(checkpointed)
def _when_differentiated(call: Call, steps: Typed, snapshots: Typed | None = None) -> Typed:
    items = CheckpointedItems(*items_of(call, steps))
    items.snapshots = ZERO
    if snapshots and isinstance(snapshots.type, types.Integer):
        items.snapshots = as_index(snapshots)
        b.require(items.snapshots > 0, ValueError, _TOO_FEW)
    return replace(steps, items=items)
