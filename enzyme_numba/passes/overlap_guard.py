"""Makes it true that a written array parameter overlaps no other, as every analysis assumes."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

from ..analysis.aliasing import Aliases
from ..errors import UnsupportedError, refusal
from ..ir import builder as b
from ..ir import ops
from ..ir.core import Function
from ..ir.types import ArrayType


def guard_against_overlap(function: Function, groups: Sequence[tuple[str, int]]) -> Function:
    """`groups` are runs of parameters that are known not to overlap, with the user's names."""
    body, aliases = function.body, Aliases(function)
    writer = {root: op for op in body.walk() if not op.regions for root in aliases.written_by(op)}
    owners = [(k, name) for k, (name, size) in enumerate(groups) for _ in range(size)]
    arrays = [(x, *owner) for x, owner in zip(body.args, owners) if isinstance(x.type, ArrayType)]
    with b.inserting(body, 0):
        for (first, group, name), (second, other_group, other_name) in combinations(arrays, 2):
            if group != other_group and (op := writer.get(first) or writer.get(second)):
                reason = (
                    f"`{name}` and `{other_name}` share memory, and this writes to one of them."
                )
                error = refusal(op.location, reason, "Pass a copy of one of them.")
                b.emit(ops.Raise(~b.one(ops.Disjoint(first, second)), UnsupportedError, error.args))
    return function
