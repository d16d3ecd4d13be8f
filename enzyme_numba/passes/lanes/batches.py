"""Lets a loop over a batch run in lanes although it swaps, replaces and tapes its own arrays.

That works as long as all lanes do the same with their arrays, and differ only in the contents.
"""

from __future__ import annotations

from dataclasses import replace

from ...analysis.aliasing import Aliases
from ...analysis.polynomials import Polynomials
from ...analysis.variation import Variation
from ...ir import builder as b
from ...ir import ops
from ...ir.core import Block, Function, Op, Value, is_undef
from ...ir.types import ArrayType, ScalarType, Type, is_reference


def copy_initial_arrays(function: Function) -> Function:
    """An array from outside cannot have lanes, so one that starts a chain of new ones is copied."""
    batches = [loop for loop in function.body.find(ops.For) if loop.batch]
    aliases = Aliases(function) if batches else None
    for batch, loop in ((x, y) for x in batches for y in x.body.find(ops.Loop)):
        assert aliases

        def started(init: Value, carried: Value) -> Value:
            roots = aliases.roots[init]
            is_plain = isinstance(init.type, ArrayType) and isinstance(
                init.type.element, ScalarType
            )
            is_given = is_plain and roots and not any(map(batch.encloses, roots))
            is_replaced = any(map(batch.encloses, aliases.roots[carried]))
            if not (is_given and is_replaced) or aliases.writes_to(batch, init):
                return init
            copy = b.alloc(init.element_type, b.shape_of(init))
            b.loop_nest(b.shape_of(init), lambda *at: b.store(copy, at, b.load(init, *at)))
            return copy

        with b.inserting(loop.parent, loop.parent.ops.index(loop)):
            loop.inits = tuple(map(started, loop.inits, loop.carried))
    return function


class BatchVariation(Variation):
    def __init__(self, loop: ops.For, polynomials: Polynomials, aliases: Aliases) -> None:
        self.aliases = aliases
        self.arrays = [value for value in loop.body.definitions() if is_reference(value.type)]
        # One name may stand for any array of a group, so they all have lanes or none has.
        self.groups = [{array, *aliases.roots[array]} for array in self.arrays]
        self.groups += [aliases.contents[array] for array in self.arrays]
        super().__init__(loop, polynomials)

    def _propagate(self, block: Block, masked: bool) -> None:
        super()._propagate(block, masked)
        if block is self.loop.body:
            self.varying.update(*(group for group in self.groups if group & self.varying))

    def _sources(self, op: Op) -> list[Value]:
        if isinstance(op, ops.Write) and is_reference(op.value.type):
            return [*op.indices, op.mask]
        return [] if isinstance(op, ops.Dim) else op.operands

    def type_in_lanes(self, value: Value, lanes: int) -> Type:
        if isinstance(value.type, ArrayType):
            return self._array_in_lanes(value.type, value)
        return super().type_in_lanes(value, lanes)

    def _array_in_lanes(self, type_: ArrayType, like: Value) -> ArrayType:
        if like in self.varying:
            return replace(type_, ndim=type_.ndim + 1)
        contents = (x for root in self.aliases.roots[like] for x in self.aliases.contents[root])
        if isinstance(type_.element, ArrayType) and (inner := next(contents, None)) is not None:
            return replace(type_, element=self._array_in_lanes(type_.element, inner))
        return type_

    def agrees_on_arrays(self) -> bool:
        loop, aliases = self.loop, self.aliases
        named = aliases.reach(self.arrays)
        outside = {root for root in named if not loop.encloses(root)}
        if outside & (self.varying | aliases.written_by(loop)):
            return False
        if any(is_reference(x.element_type) for x in self.varying if isinstance(x.type, ArrayType)):
            return False
        if any(is_undef(value) and is_reference(value.type) for value in loop.body.uses()):
            return False
        return all(map(self._is_alike, loop.body.walk()))

    def _is_alike(self, op: Op) -> bool:
        if isinstance(op, ops.Write) and is_reference(op.value.type):
            return self.loop.encloses(op.array)
        if not any(is_reference(result.type) for result in op.results):
            return True
        numbers = (operand for operand in op.operands if not is_reference(operand.type))
        return not self.diverges(op) if op.regions else self.varying.isdisjoint(numbers)
