"""Gives each iteration its own workspace where only a trial can tell that none reads another's.

If all iterations go through a scratch array in the same order, a dry run of one shows whether it
sets each element before it reads it. The loop as it stands remains for when it does not.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..analysis.aliasing import Aliases
from ..analysis.dependences import has_free_order
from ..analysis.escapes import escaping_arrays
from ..analysis.fills import users_of_arrays
from ..analysis.flows import reachable
from ..ir import builder as b
from ..ir import ops
from ..ir.core import TRUE, ZERO, Block, Function, Op, Value, undef
from ..ir.rewrite import Rewriter
from ..ir.types import BOOL, I64, ScalarType
from .dead_code import Node, needs_of_values, remove_dead_code


def try_workspaces(function: Function) -> Function:
    users, escaping = users_of_arrays(function), escaping_arrays(function)
    found: dict[ops.For, list[ops.Alloc]] = {}
    for allocation in function.body.find(ops.Alloc):
        if allocation.result not in escaping and (loop := _only_user(allocation, users)):
            found.setdefault(loop, []).append(allocation)
    aliases = Aliases(function) if found else None
    chosen = {
        loop: arrays
        for loop, arrays in found.items()
        if aliases and found.keys().isdisjoint(loop.ancestors())
        if _Trial(loop, arrays, aliases).is_possible() and _frees_order(loop, arrays, aliases)
    }
    for loop, arrays in chosen.items():
        assert aliases
        Rewriter.replace(loop, lambda: _both_versions(loop, arrays, aliases))
    return remove_dead_code(function) if chosen else function


def _only_user(allocation: ops.Alloc, users: dict[Value, list[Op]]) -> ops.For | None:
    """The loop beside the allocation that alone both sets and reads its elements."""
    uses = users[allocation.result]
    kinds = {type(op) for op in uses}
    if type(allocation) is not ops.Alloc or not isinstance(allocation.element, ScalarType):
        return None
    if not {ops.Load, ops.Store} <= kinds <= {ops.Load, ops.Store, ops.Accumulate}:
        return None
    loop = next((op for op in uses[0].ancestors() if op.parent is allocation.parent), None)
    if not isinstance(loop, ops.For) or loop.inits or loop.parallel or loop.snapshots:
        return None
    is_inside = all(loop in op.ancestors() for op in uses)
    return loop if is_inside and not _holds_state(uses, loop) else None


def _holds_state(uses: Sequence[Op], loop: ops.For) -> bool:
    """Whether an iteration plainly starts by reading what the last one left."""
    first, stores = uses[0], [op for op in uses if isinstance(op, ops.Store)]
    if not isinstance(first, ops.Access) or first in stores:
        return False
    inner = {*first.up_to(loop)[:-1]}
    updates = any(op.parent is first.parent and op.indices == first.indices for op in stores)
    return updates or all(inner.isdisjoint(op.ancestors()) for op in stores)


def _with_new(arrays: Sequence[ops.Alloc], zeroed: bool) -> Rewriter:
    return Rewriter({x.result: b.one(x.but(zeroed=x.zeroed and zeroed)) for x in arrays})


def _privatised(loop: ops.For, arrays: Sequence[ops.Alloc]) -> ops.For:
    return loop.but(body=b.region([I64], lambda k: _with_new(arrays, False).inline(loop.body, [k])))


def _frees_order(loop: ops.For, arrays: Sequence[ops.Alloc], aliases: Aliases) -> bool:
    with b.appending(Block(), nested=False):
        b.place(copy := _privatised(loop, arrays))
    is_bound = not (has_free_order(loop, aliases) or ops.launch_around(loop))
    return is_bound and has_free_order(copy, aliases)


def _both_versions(loop: ops.For, arrays: Sequence[ops.Alloc], aliases: Aliases) -> Sequence[Value]:
    trial = _Trial(loop, arrays, aliases)
    (is_safe,) = b.if_else(loop.count > 0, lambda: [trial.emit()], lambda: [TRUE])
    return b.if_else(
        is_safe,
        lambda: b.emit(_privatised(loop, arrays)),
        lambda: _with_new(arrays, True).visit(loop),
    )


class _Trial(Rewriter):
    """Copies an iteration with flags for numbers. What it then does not need is dead code."""

    def __init__(self, loop: ops.For, arrays: Sequence[ops.Alloc], aliases: Aliases) -> None:
        super().__init__()
        self.loop, self.arrays, self.needs = loop, arrays, needs_of_values(loop.body)
        written = aliases.written_by(loop)
        reads = (op for op in loop.body.find(ops.Load) if written & aliases.read_by(op))
        self.changing = {loop.index, *(op.result for op in reads)}
        self.flags: dict[Value, Value] = {}

    def is_steady(self, op: Op, operands: Sequence[Value]) -> bool:
        """Whether it runs as often, and with the same operands, in every iteration."""
        assert op.parent.owner
        needed: set[Node] = reachable([op.parent.owner, *operands], self.needs)
        return self.changing.isdisjoint(needed)

    def is_possible(self) -> bool:
        body, own = self.loop.body, {x.result for x in self.arrays}
        accesses = (op for op in body.find(ops.Access) if op.array in own)
        guarded = any(not op.implicit for op in body.find(ops.Raise))
        return not guarded and all(self.is_steady(x, [*x.indices, x.mask]) for x in accesses)

    def emit(self) -> Value:
        self.flags = {x.result: b.alloc(BOOL, x.shape, zeroed=True) for x in self.arrays}
        self.misses = b.alloc(I64, [1], zeroed=True)
        self.inline(self.loop.body, [ZERO])
        return b.load(self.misses, 0).equals(0)

    def visit(self, op: Op) -> Sequence[Value]:
        if isinstance(op, ops.CheckIndex) and not self.is_steady(op, op.operands):
            return [self[op.index]]
        if isinstance(op, ops.Access) and op.array in self.flags:
            flag = op.mapped(self.__getitem__).but(array=self.flags[op.array])
            if isinstance(op, ops.Store):
                b.emit(flag.as_kind(ops.Store, value=TRUE))
            else:
                is_unset = flag.mask & ~b.one(flag.as_kind(ops.Load))
                b.emit(ops.Accumulate(self.misses, (ZERO,), b.cast(is_unset, I64)))
            return [undef(result.type) for result in op.results]
        return () if isinstance(op, ops.Write | ops.Raise) else super().visit(op)
