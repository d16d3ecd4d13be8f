"""Takes apart arrays of a few elements, such as points and small matrices, into numbers."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from itertools import product

from ..analysis.fills import users_of_arrays
from ..ir import builder as b
from ..ir import ops
from ..ir.core import Function, Op, Value, constant, number_of, zero
from ..ir.rewrite import Rewriter
from ..ir.types import I64, ScalarType
from .loops import added

_MOST_ELEMENTS = 16

Shape = tuple[int, ...]


def _small(lengths: Sequence[Value]) -> Shape | None:
    shape = tuple(map(number_of, lengths))
    return shape if None not in shape and 0 < math.prod(shape) <= _MOST_ELEMENTS else None


def _points(shape: Shape) -> list[tuple[Value, ...]]:
    return [tuple(map(constant, point)) for point in product(*map(range, shape))]


def unroll_small_generics(function: Function) -> Function:
    chosen = {op for op in function.body.find(ops.Generic) if _can_unroll(op)}
    return _Unroller(chosen).rewrite(function) if chosen else function


def _can_unroll(op: ops.Generic) -> bool:
    """Outside loops, there is nothing to gain."""
    is_repeated = any(isinstance(outer, ops.Loop) for outer in op.ancestors())
    is_flat = not any(inner.regions or isinstance(inner, ops.Opaque) for inner in op.body.ops)
    return type(op) is ops.Generic and bool(_small(op.extents)) and is_repeated and is_flat


class _Unroller(Rewriter):
    def __init__(self, chosen: set[ops.Generic]) -> None:
        super().__init__()
        self.chosen = chosen

    def visit(self, op: Op) -> Sequence[Value]:
        if isinstance(op, ops.Generic) and op in self.chosen:
            sums = [zero(result.type) for result in op.results]
            for point in _points(_small(op.extents) or ()):
                sums = list(map(added, sums, self.inline(op.body, point)))
            return sums
        if not (isinstance(op, ops.MappedAccess) and op.nest in self.chosen):
            return super().visit(op)
        copy = op.mapped(self.__getitem__)
        indices = copy.map(self.all(op.nest.body.args))
        if isinstance(copy, ops.MappedWrite):
            kind = ops.Store if isinstance(copy, ops.Assign) else ops.Accumulate
            return b.emit(kind(copy.array, indices, copy.value))
        return b.emit(ops.Load(copy.array, indices))


def _only_looks_at(op: Op, array: Value) -> bool:
    """A store may also be what puts the array into a list."""
    return isinstance(op, ops.Access | ops.MappedAccess | ops.Dim) and op.array is array


def carry_elements(function: Function) -> Function:
    """A loop that replaces a small array by a new one in each iteration carries its elements."""
    users, yields = users_of_arrays(function), Counter[Value]()
    for block in function.body.blocks():
        yields.update(block.yields)

    def shape_if_unshared(array: Value, loop: ops.For, is_update: bool) -> Shape | None:
        """That of a new array which nothing but this loop passes on."""
        source = array.owner
        if type(source) is not ops.Alloc or not isinstance(source.element, ScalarType):
            return None
        block, uses = loop.body if is_update else loop.parent, users[array]
        own = uses if is_update else uses[:-1]
        is_last = is_update or (uses[-1] is loop and loop.inits.count(array) == 1)
        is_plain = all(_only_looks_at(op, array) for op in own)
        is_unshared = source.parent is block and is_last and is_plain and yields[array] == is_update
        return _small(source.shape) if is_unshared else None

    chosen: dict[Op, dict[int, Shape]] = {}
    for loop in function.body.find(ops.For):
        for k, (init, update) in enumerate(zip(loop.inits, loop.updates)):
            shape, old = shape_if_unshared(init, loop, False), loop.carried[k]
            is_kept = yields[old] or not all(_only_looks_at(op, old) for op in users[old])
            if shape and shape == shape_if_unshared(update, loop, True) and not is_kept:
                chosen.setdefault(loop, {})[k] = shape
    return _Carrier(chosen).rewrite(function) if chosen else function


class _Carrier(Rewriter):
    def __init__(self, chosen: dict[Op, dict[int, Shape]]) -> None:
        super().__init__()
        self.chosen = chosen

    def visit(self, op: Op) -> Sequence[Value]:
        if not (isinstance(op, ops.For) and op in self.chosen):
            return super().visit(op)
        shapes = self.chosen[op]

        def apart(values: Sequence[Value]) -> list[Value]:
            return [
                part
                for k, x in enumerate(values)
                for part in ([b.load(x, *at) for at in _points(shapes[k])] if k in shapes else [x])
            ]

        def together(parts: Sequence[Value]) -> list[Value]:
            rest, found = iter(parts), []
            for k, like in enumerate(op.carried):
                found.append(b.alloc(like.element_type, shapes[k]) if k in shapes else next(rest))
                for at in _points(shapes[k]) if k in shapes else ():
                    b.store(found[-1], at, next(rest))
            return [*found, *rest]

        types = [
            type_
            for k, x in enumerate(op.carried)
            for type_ in ([x.element_type] * math.prod(shapes[k]) if k in shapes else [x.type])
        ]
        inits = tuple(apart(self.all(op.inits)))
        body = b.region([I64, *types], lambda i, *x: apart(self.inline(op.body, [i, *together(x)])))
        return together(b.emit(op.mapped(self.__getitem__).but(inits=inits, body=body)))
