"""Keeps array elements in values: no load of a known element, and no store that nothing sees."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product, takewhile
from typing import NamedTuple

from ..analysis.aliasing import Aliases
from ..analysis.polynomials import Polynomials
from ..ir import builder as b
from ..ir import ops
from ..ir.core import TRUE, Block, Constant, Function, Op, Value, constant, number_of
from ..ir.rewrite import Rewriter
from ..ir.types import ScalarType, is_reference
from .loops import added

_MOST_KNOWN_ZEROS = 16


def forward_memory(function: Function) -> Function:
    return _Forwarder(function).rewrite(function)


class _Cell(NamedTuple):
    array: Value
    indices: tuple[Value, ...]


class _Forwarder(Rewriter):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.aliases, self.polynomials = Aliases(function), Polynomials()
        self.known: dict[_Cell, Value] = {}
        self.unread: dict[_Cell, Op] = {}  # Stores in the current block that nothing has seen yet.

    def region(self, block: Block) -> Block:
        outside = self.known, self.unread
        self.known, self.unread = dict(self.known), {}
        copy = super().region(block)
        self.known, self.unread = outside
        return copy

    def may_overlap(self, first: _Cell, second: _Cell) -> bool:
        if first.array is not second.array:
            return self.aliases.may_alias(first.array, second.array)
        pairs = zip(first.indices, second.indices)
        return not any((self.polynomials[i] - self.polynomials[j]).number for i, j in pairs)

    def visit(self, op: Op) -> Sequence[Value]:
        plain = isinstance(op, ops.Access) and op.lanes == 1 and op.mask is TRUE
        if isinstance(op, ops.Access) and plain and not is_reference(op.array.element_type):
            return self.access(op, _Cell(op.array, op.indices))
        if isinstance(op, ops.Element) and (earlier := self.same_read_before(op)):
            return [self[earlier.result]]
        if op.pure:
            return super().visit(op)
        read, written = self.aliases.read_by(op), self.aliases.written_by(op)
        may_raise = any(inner.effects().raises for inner in op.walk())
        self.unread = {
            cell: store
            for cell, store in self.unread.items()
            if read.isdisjoint(self.aliases.roots[cell.array]) and not may_raise
        }
        after = {
            c: v for c, v in self.known.items() if written.isdisjoint(self.aliases.roots[c.array])
        }
        self.known = self.known if isinstance(op, ops.If) else after
        results = super().visit(op)
        self.known = after
        if type(op) is ops.Alloc and op.zeroed and isinstance(op.element, ScalarType):
            shape = [number_of(length) for length in op.shape]
            if None not in shape and math.prod(shape) <= _MOST_KNOWN_ZEROS:
                for point in product(*map(range, shape)):
                    cell = _Cell(op.result, tuple(map(constant, point)))
                    self.known[cell] = constant(0, op.element)
        return results

    def same_read_before(self, read: ops.Element) -> ops.Element | None:
        if self.aliases.writes_to(read.nest, read.array):
            return None
        earlier = takewhile(lambda op: op is not read, read.parent.ops)
        reads = (op for op in earlier if isinstance(op, ops.Element))
        return next((op for op in reads if (op.array, op.map) == (read.array, read.map)), None)

    def access(self, op: ops.Access, cell: _Cell) -> Sequence[Value]:
        known, copy = self.known.get(cell), op.mapped(self.__getitem__)
        if isinstance(copy, ops.Load) and known is not None:
            return [known]
        if type(copy) is ops.Store and known is copy.value:
            return ()
        is_zeroed = isinstance(known, Constant) and cell.array.block is op.parent
        is_fresh = cell in self.unread or (is_zeroed and type(cell.array.owner) is ops.Alloc)
        if isinstance(copy, ops.Accumulate) and known is not None and is_fresh:
            copy = ops.Store(copy.array, copy.indices, added(known, copy.value))
        results = b.emit(copy)
        if not isinstance(copy, ops.Store):
            self.unread = {c: s for c, s in self.unread.items() if not self.may_overlap(c, cell)}
        if copy.effects().writes:
            self.known = {c: v for c, v in self.known.items() if not self.may_overlap(c, cell)}
        if isinstance(copy, ops.Store):
            block = b.open_blocks()[-1]
            if cell in self.unread:
                block.ops.remove(self.unread[cell])
            self.known[cell], self.unread[cell] = copy.value, block.ops[-1]
        elif isinstance(copy, ops.Load):
            (self.known[cell],) = results
        return results
