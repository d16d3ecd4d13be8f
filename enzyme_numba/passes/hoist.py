"""Moves out of loops what does not depend on them, and the checks of indices that move steadily."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..analysis.aliasing import Aliases
from ..analysis.escapes import escaping_arrays
from ..analysis.polynomials import Polynomials
from ..analysis.ranges import Ranges, axes_of
from ..ir import builder as b
from ..ir import ops
from ..ir.core import ZERO, Block, Constant, Function, Op, Value, constant
from ..ir.rewrite import Rewriter
from ..ir.types import ScalarType, is_reference


def hoist_invariants(function: Function) -> Function:
    return _Hoister(function).rewrite(function)


class _Level(NamedTuple):
    """An op whose region is being copied."""

    op: Op | None
    lets_checks_out: bool = False


def lets_checks_out(loop: Op) -> bool:
    """Not if it could raise an error of the user's own first."""
    return not any(
        isinstance(op, ops.Opaque | ops.Raise)
        and op.effects().raises
        and not getattr(op, "implicit", False)
        for op in loop.walk()
    )


class _Hoister(Rewriter):
    """What has effects leaves only loops that it is directly in, and acts only if they run."""

    def __init__(self, function: Function) -> None:
        super().__init__()
        self.aliases, self.escaping = Aliases(function), escaping_arrays(function)
        self.polynomials, self.ranges = Polynomials(), Ranges()
        self.levels = [_Level(None)]
        self.has_launches = bool(function.body.find(ops.Launch))

    def region(self, block: Block) -> Block:
        assert block.owner
        is_loop = bool(axes_of(block.owner))
        self.levels.append(_Level(block.owner, is_loop and lets_checks_out(block.owner)))
        copy = super().region(block)
        self.levels.pop()
        return copy

    def visit(self, op: Op) -> Sequence[Value]:
        copy, here = None if op.regions else op.mapped(self.__getitem__), len(self.levels) - 1
        if copy is None:
            return super().visit(op)
        if op.pure:
            return self.emit_pure(copy)
        if isinstance(op, ops.AllocBuffer) and isinstance(op.element, ScalarType):
            # The host of a GPU would have to clear a buffer one element at a time.
            cannot_clear = op.zeroed and self.has_launches and not ops.launch_around(op)
            return (
                b.emit(copy) if cannot_clear or op.result in self.escaping else [self.scratch(op)]
            )
        if ops.is_check(op):
            return self.emit_guarded(copy, here)
        if isinstance(op, ops.Load) and not is_reference(op.result.type):
            return self.emit_guarded(copy, here, op)
        return b.emit(copy)

    @staticmethod
    def depth_of(values: Sequence[Value]) -> int:
        blocks = b.open_blocks()
        return max((blocks.index(value.block) for value in values if value.block), default=0)

    def emit_pure(self, op: Op) -> Sequence[Value]:
        inner = range(self.depth_of(op.operands) + 1, len(b.open_blocks()))
        loops = (depth for depth in inner if (owner := self.levels[depth].op) and axes_of(owner))
        with b.at_depth(next(loops, len(self.levels)) - 1):
            return b.emit(op)

    def pure(self, name: str, *args: Value) -> Value:
        return self.emit_pure(ops.Apply(name, args))[0]

    def where_it_runs(self, condition: Value, depth: int) -> Value:
        loop = self.levels[depth].op
        assert loop
        for count in (count for _, count in axes_of(loop) if count is not None):
            condition = self.pure("and", condition, self.pure("lt", ZERO, self[count]))
        return condition

    def emit_guarded(self, op: Op, depth: int, read: ops.Load | None = None) -> Sequence[Value]:
        loop, lets_checks_out = self.levels[depth]
        if loop and lets_checks_out and not (read and self.aliases.writes_to(loop, read.array)):
            guard = "mask" if isinstance(op, ops.Load) else "when"
            invariant = self.depth_of(op.operands) < depth
            ends = self.ends(op, depth) if isinstance(op, ops.CheckIndex) and not invariant else []
            if invariant or ends:
                with b.at_depth(depth - 1):
                    if read and self.is_in_bounds(read, loop.parent):
                        return self.emit_guarded(op, depth - 1, read)
                    guarded = op.but(**{guard: self.where_it_runs(getattr(op, guard), depth)})
                    if invariant:
                        return self.emit_guarded(guarded, depth - 1, read)
                    for index in ends:
                        self.emit_guarded(guarded.but(index=index), depth - 1)
                return op.operands[:1]
        return b.emit(op)

    def is_in_bounds(self, read: ops.Load, block: Block) -> bool:
        """Known only for new arrays: for others, the check that ensures it has a guard too."""
        source, of = read.array.owner, self.ranges.polynomials
        if type(source) not in (ops.Alloc, ops.CacheAlloc) or read.lanes > 1:
            return False
        assert isinstance(source, ops.Alloc)
        claims = (x for i, n in zip(read.indices, source.shape) for x in (of[i], of[n] - of[i] - 1))
        return all(self.ranges.nonnegative(claim, block) for claim in claims)

    def ends(self, check: ops.CheckIndex, depth: int) -> list[Value]:
        """The index in the first and in the last iteration, if it is linear in the loop's."""
        loop = self.levels[depth].op
        if not isinstance(loop, ops.For) or self.depth_of([check.length, check.when]) >= depth:
            return []
        slope, rest = self.polynomials[check.index].split(self[loop.index])
        if self.depth_of(slope.atoms + rest.atoms) >= depth:
            return []
        last = slope * (self.polynomials[self[loop.count]] - 1) + rest
        with b.at_depth(depth - 1):
            return [rest.emit(), last.emit()]

    def scratch(self, op: ops.AllocBuffer) -> Value:
        """One buffer can serve all iterations, since none outlives its own."""
        depth, (count,) = len(self.levels) - 1, self.all(op.shape)
        room = count
        if isinstance(count, Constant):
            return b.one(op.mapped(self.__getitem__))  # It will be on the stack if it is small.
        while self.levels[depth].lets_checks_out and self.depth_of([room]) < depth:
            with b.at_depth(depth - 1):
                needed = self.where_it_runs(self.pure("lt", ZERO, room), depth)
                (room,) = self.emit_pure(ops.Select(needed, room, ZERO))
            depth -= 1
        if room is count:
            return b.one(op.mapped(self.__getitem__))
        with b.at_depth(depth):
            buffer = b.one(ops.AllocBuffer(op.element, (room,)))
        if op.zeroed:
            b.for_loop(count, lambda k: b.store(buffer, [k], constant(0, op.element)))
        return buffer
