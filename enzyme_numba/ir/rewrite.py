"""Passes rebuild a function op by op, so each also folds and shares what the last one left."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from . import builder as b
from . import ops
from .core import Block, Constant, Function, Op, Value, number_of


class Rewriter:
    """Copies ops into the block being built. Subclasses override `visit` for those they change.

    `rewriter[value]` is the value's copy. Values that were never copied stand for themselves.
    """

    def __init__(self, copies: dict[Value, Value] | None = None) -> None:
        self.copies = {} if copies is None else copies

    def __getitem__(self, value: Value) -> Value:
        return self.copies.get(value, value)

    def all(self, values: Iterable[Value]) -> tuple[Value, ...]:
        return tuple(self[value] for value in values)

    def rewrite(self, function: Function) -> Function:
        body = function.body
        types = [arg.type for arg in body.args]
        return b.function(function.name, types, lambda *args: self.inline(body, args))

    @staticmethod
    def replace(op: Op, emit: Callable[[], Sequence[Value]]) -> None:
        """Put what `emit` makes in the place of one op, and leave the rest as it is."""
        block = op.parent
        with b.inserting(block, block.ops.index(op)), b.located(op.location):
            results = dict(zip(op.results, emit(), strict=True))
        block.ops.remove(op)
        if results:
            block.substitute(lambda value: results.get(value, value))

    def inline(self, block: Block, args: Sequence[Value] = ()) -> tuple[Value, ...]:
        """Copy a block's ops into the current block, and return what it yields."""
        self.copies.update(zip(block.args, args, strict=True))
        self.run(block.ops)
        return self.all(block.yields)

    def run(self, some_ops: Iterable[Op]) -> None:
        for op in some_ops:
            with b.located(op.location):
                self.copies.update(zip(op.results, self.visit(op), strict=True))

    def visit(self, op: Op) -> Sequence[Value]:
        if isinstance(op, ops.If) and isinstance(condition := self[op.condition], Constant):
            return self.inline(op.then if number_of(condition) else op.otherwise)
        return b.emit(op.mapped(self.__getitem__, self.region))

    def region(self, block: Block) -> Block:
        return b.region([arg.type for arg in block.args], lambda *args: self.inline(block, args))


class Recomputer(Rewriter):
    """Computes again, in the current block, values that only pure ops make from what it can see."""

    def __init__(self, is_visible: Callable[[Value], bool]) -> None:
        super().__init__()
        self.is_visible = is_visible

    def can_make(self, value: Value) -> bool:
        op = value.owner
        if value in self.copies or self.is_visible(value):
            return True
        return isinstance(op, Op) and op.pure and all(map(self.can_make, op.operands))

    def __getitem__(self, value: Value) -> Value:
        if value not in self.copies and not self.is_visible(value):
            assert isinstance(value.owner, Op)
            self.run([value.owner])
        return super().__getitem__(value)
