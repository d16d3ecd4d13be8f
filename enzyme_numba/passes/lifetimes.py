"""Saves work at both ends of an array's life: zeroing, last stores, and the memory itself."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..analysis.dependences import Conditions, meet_only_within_iterations
from ..analysis.escapes import escaping_arrays
from ..analysis.fills import filling_nest, users_of_arrays
from ..analysis.polynomials import Polynomial, Polynomials
from ..ir import ops
from ..ir.core import Function, Op, Value
from ..ir.folding import unclamped


def trim_lifetimes(function: Function) -> Function:
    users, escaping, polynomials = (
        users_of_arrays(function),
        escaping_arrays(function),
        Polynomials(),
    )
    for allocation in function.body.find(ops.Alloc):
        uses = users[allocation.result]
        accesses = [op for op in uses if isinstance(op, ops.Access)]
        if allocation.result not in escaping and len(accesses) == len(uses):
            _drop_last_stores(allocation, accesses, polynomials)
        if allocation.zeroed and uses:
            _store_first(allocation, uses, polynomials)
    users = users_of_arrays(function)
    for allocation in function.body.find(ops.Alloc):
        old = None if allocation.zeroed else _predecessor(allocation, users, escaping, polynomials)
        if old is not None:
            users[old] += users[allocation.result]
            escaping |= {old} if allocation.result in escaping else set()
            allocation.parent.substitute(lambda x: old if x is allocation.result else x)
    return function


def _predecessor(
    allocation: ops.Alloc, users: Mapping[Value, list[Op]], escaping: set[Value], of: Polynomials
) -> Value | None:
    """An array whose elements are each read for the last time just before the new one's is set."""
    write = next(iter(users[allocation.result]), None)
    if not (isinstance(write, ops.Store) and write.array is allocation.result):
        return None
    nest = filling_nest(allocation, write, of)
    if not nest or nest.parent is not allocation.parent or _is_passed_on_before(allocation, nest):
        return None

    def is_in_step(op: Op) -> bool:
        return isinstance(op, ops.Access) and of.indices(op) == of.indices(write)

    def lengths(source: ops.Alloc) -> list[Polynomial]:
        return [of[unclamped(length)] for length in source.shape]

    if not all(is_in_step(op) for op in users[allocation.result] if nest in op.ancestors()):
        return None
    earlier = write.parent.ops[: write.parent.ops.index(write)]
    for read in earlier:
        if isinstance(read, ops.Load) and isinstance(source := read.array.owner, ops.Alloc):
            uses = users[read.array]
            inside = [op for op in uses if nest in op.ancestors()]
            is_last = uses[-1] in inside and all(op in earlier and is_in_step(op) for op in inside)
            is_alike = read.array.type == write.array.type and lengths(source) == lengths(
                allocation
            )
            is_private = read.array not in escaping and source.parent is allocation.parent
            if (
                is_last
                and is_alike
                and is_private
                and not any(isinstance(op, ops.Alias) for op in uses)
            ):
                return read.array
    return None


def _is_passed_on_before(allocation: ops.Alloc, nest: Op) -> bool:
    block = allocation.parent.ops
    until = block[block.index(allocation) : block.index(nest) + 1]
    blocks = (inner for op in until for region in op.regions for inner in region.blocks())
    return any(allocation.result in inner.yields for inner in blocks)


def _store_first(allocation: ops.Alloc, uses: Sequence[Op], polynomials: Polynomials) -> None:
    first = uses[0]
    if not (isinstance(first, ops.Write) and first.array is allocation.result):
        return
    nest = filling_nest(allocation, first, polynomials)
    if not nest or nest.parent is not allocation.parent or first not in first.parent.ops:
        return
    if _is_passed_on_before(allocation, nest):
        return
    for other in (op for op in uses if nest in op.ancestors()):
        same = isinstance(other, ops.Access) and other.array is allocation.result
        if not (same and polynomials.indices(other) == polynomials.indices(first)):  # type: ignore[arg-type]
            return
    allocation.zeroed = False
    if isinstance(first, ops.Accumulate):
        first.replace_with(first.as_kind(ops.Store, value=first.value))


def _drop_last_stores(
    allocation: ops.Alloc, accesses: Sequence[ops.Access], polynomials: Polynomials
) -> None:
    loads = [op for op in accesses if isinstance(op, ops.Load)]
    outside = set(allocation.ancestors())

    def is_seen(store: ops.Access, load: ops.Access) -> bool:
        """By a later iteration of a loop around both."""
        pair = polynomials.indices(store), polynomials.indices(load)
        for loop in (set(store.ancestors()) & set(load.ancestors())) - outside:
            found = Conditions()
            apart = isinstance(loop, ops.For) and meet_only_within_iterations(loop, *pair, found)
            if not (isinstance(loop, ops.If) or (apart and not found.distances)):
                return True
        return False

    for op in accesses[accesses.index(loads[-1]) + 1 :] if loads else ():
        if not any(is_seen(op, load) for load in loads):
            op.parent.ops.remove(op)
