"""Finds the products of dot and matrix products, which are exempt from strong zero."""

from __future__ import annotations

from ..ir import ops
from ..ir.core import Function, Op, Value
from ..ir.folding import arguments_of


def _is_element(value: Value) -> bool:
    return isinstance(value.owner, ops.READS) and not isinstance(value.owner, ops.TableLoad)


def contraction_products(function: Function) -> set[Op]:
    """Products of two different array elements that go straight into a sum."""
    summed: list[Value] = []
    for op in function.body.walk():
        if isinstance(op, ops.For | ops.Generic):
            summed += op.terms if isinstance(op, ops.For) else op.body.yields
        elif isinstance(op, ops.ADDS):
            summed.append(op.value)
    found: set[Op] = set()
    for term in summed:
        factors = set(arguments_of(term, "mul"))
        if len(factors) == 2 and all(map(_is_element, factors)):
            assert isinstance(term.owner, Op)
            found.add(term.owner)
    return found
