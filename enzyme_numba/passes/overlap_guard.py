"""Makes it true that a written array overlaps nothing, as every analysis assumes."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

from ..analysis.aliasing import Aliases
from ..analysis.escapes import base_of
from ..errors import UnsupportedError, refusal
from ..ir import builder as b
from ..ir import ops
from ..ir.core import Function, Op, Value
from ..ir.types import ArrayType


def guard_against_overlap(function: Function, groups: Sequence[tuple[str, int]]) -> Function:
    """`groups` are runs of parameters that are known not to overlap, with the user's names."""
    body, aliases = function.body, Aliases(function)
    writer = writers_in(function, aliases)
    owners = [(k, name) for k, (name, size) in enumerate(groups) for _ in range(size)]
    arrays = [(x, *owner) for x, owner in zip(body.args, owners) if isinstance(x.type, ArrayType)]
    with b.inserting(body, 0):
        for (first, group, name), (second, other_group, other_name) in combinations(arrays, 2):
            if group != other_group and (op := writer.get(first) or writer.get(second)):
                require_disjoint(first, second, op, name, other_name)
        for array, _, name in arrays:
            if (op := writer.get(array)) and not array.array_type.contiguous:
                _require_distinct(array, op, f"`{name}`")
    for view, op in _views_written_out_of_sight(function, aliases).items():
        with b.inserting(view.parent, view.parent.ops.index(view) + 1):
            _require_distinct(view.result, op, "this view")
    return function


def _views_written_out_of_sight(function: Function, aliases: Aliases) -> dict[ops.View, Op]:
    """A view folds into its accesses, unless it reaches them through a branch, a loop or a list."""
    found: dict[ops.View, Op] = {}
    for op in function.body.walk():
        # An inner derivative adds to the shadows of such views, which every pass allows for.
        for array in () if op.regions or isinstance(op, ops.ADDS) else op.effects().writes:
            hidden = (root.owner for root in aliases.roots[base_of(array)])
            found |= {view: op for view in hidden if isinstance(view, ops.View)}
    return found


def writers_in(function: Function, aliases: Aliases) -> dict[Value, Op]:
    """For each root that is written, an op that writes it."""
    simple = (op for op in function.body.walk() if not op.regions)
    return {root: op for op in simple for root in aliases.written_by(op)}


def require_disjoint(first: Value, second: Value, write: Op, name: str, other_name: str) -> None:
    reason = f"`{name}` and `{other_name}` share memory, and this writes to one of them."
    error = refusal(write.location, reason, "Pass a copy of one of them.")
    b.emit(ops.Raise(~b.one(ops.Disjoint(first, second)), UnsupportedError, error.args))


def _require_distinct(array: Value, write: Op, name: str) -> None:
    reason = f"The elements of {name} share memory with each other, and this writes to them."
    error = refusal(write.location, reason, "Write to a copy.")
    b.emit(ops.Raise(~b.one(ops.Distinct(array)), UnsupportedError, error.args))
