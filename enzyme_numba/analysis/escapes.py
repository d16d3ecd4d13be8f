"""Which arrays may be reached other than through their own name and views of it."""

from __future__ import annotations

from ..ir import ops
from ..ir.core import Function, Op, Value
from ..ir.types import is_reference

_LOOK_ONLY = (
    ops.Access
    | ops.MappedAccess
    | ops.Alias
    | ops.Dim
    | ops.MatMul
    | ops.Gemm
    | ops.Disjoint
    | ops.Distinct
    | ops.Address
    | ops.Clone
)


def base_of(array: Value) -> Value:
    """The array that a chain of views and reshapes starts from."""
    while isinstance(array.owner, ops.Alias):
        array = array.owner.base
    return array


def _kept_by(op: Op) -> list[Value]:
    if isinstance(op, ops.Write):
        return [op.value]
    if isinstance(op, ops.Opaque):
        return op.operands if op.code.aliases else []
    return [] if isinstance(op, _LOOK_ONLY) else op.operands


def escaping_arrays(function: Function) -> set[Value]:
    """The bases of arrays that are yielded, carried, selected, stored or given to unknown code."""
    kept = [value for op in function.body.walk() for value in _kept_by(op)]
    kept += [value for block in function.body.blocks() for value in block.yields]
    return {base_of(value) for value in kept if is_reference(value.type)}
