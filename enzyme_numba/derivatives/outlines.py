"""The shapes of a function's results, where they follow from its arguments without running it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import islice

from ..ir import builder as b
from ..ir.core import Constant, Function, Value, undef
from ..ir.rewrite import Recomputer, Rewriter
from ..ir.types import ArrayType
from ..passes.shapes import propagate_shapes


def outlines_of(function: Function, known: Mapping[int, Value]) -> list[Value] | None:
    """Stand-ins for the results, of the right shapes, given the parameters at some places."""
    kinds = [result.type for result in function.body.yields]

    def lengths(*args: Value) -> Sequence[Value]:
        results = Rewriter().inline(function.body, args)
        return [n for x in results if isinstance(x.type, ArrayType) for n in b.shape_of(x)]

    types = [arg.type for arg in function.body.args]
    body = propagate_shapes(b.function(function.name, types, lengths)).body
    remade = Recomputer(lambda value: isinstance(value, Constant))
    remade.copies.update({body.args[k]: value for k, value in known.items()})
    if not all(map(remade.can_make, body.yields)):
        return None
    found = (b.apply("max", length, 0) for length in remade.all(body.yields))
    return [
        b.alloc(kind.element, islice(found, kind.ndim))
        if isinstance(kind, ArrayType)
        else undef(kind)
        for kind in kinds
    ]
