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


def guard_against_overlap(function: Function, names: Sequence[str]) -> Function:
    """`names` are those of the parameters, for the refusal."""
    body, aliases = function.body, Aliases(function)
    writer = {root: op for op in body.walk() if not op.regions for root in aliases.written_by(op)}
    arrays = [pair for pair in zip(body.args, names) if isinstance(pair[0].type, ArrayType)]
    with b.inserting(body, 0):
        for (first, first_name), (second, second_name) in combinations(arrays, 2):
            if op := writer.get(first) or writer.get(second):
                error = refusal(
                    op.location,
                    f"the arguments `{first_name}` and `{second_name}` share memory, and this writes to one of them.",
                    "Pass a copy of one of them.",
                )
                apart = b.one(ops.Disjoint(first, second))
                b.emit(ops.Raise(~apart, UnsupportedError, error.args))
    return function
