"""Turns every cache and array into 1-D buffers with a linear index.

An array becomes a buffer, an offset, a shape and strides, all plain values, and is passed around
in that order. An array of arrays has one buffer for each of those parts of its elements.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import singledispatchmethod
from itertools import islice
from typing import NamedTuple

from ..analysis.allocations import Allocations
from ..ir import builder as b
from ..ir import ops
from ..ir.core import ONE, ZERO, AffineMap, Block, Function, Op, Value, is_undef, undef
from ..ir.rewrite import Rewriter
from ..ir.types import I64, ArrayType, BufferType, ScalarType, Type


def flatten(function: Function) -> Function:
    return Function(function.name, _Flattener(function).region(function.body, nested=False))


def flat_types(types: Iterable[Type]) -> list[Type]:
    """The types of the values that stand for these after flattening."""
    found: list[Type] = []
    for type_ in types:
        if isinstance(type_, ArrayType):
            found += map(BufferType, flat_types([type_.element]))
            found += [I64] * (1 + 2 * type_.ndim)
        else:
            found.append(type_)
    return found


class _Flat(NamedTuple):
    buffers: tuple[Value, ...]
    offset: Value
    shape: tuple[Value, ...]
    strides: tuple[Value, ...]

    @staticmethod
    def packed(buffers: Iterable[Value], offset: Value, shape: Sequence[Value]) -> _Flat:
        strides = (b.product(reversed(shape[axis + 1 :])) for axis in range(len(shape)))
        return _Flat(tuple(buffers), offset, tuple(shape), tuple(strides))

    @property
    def layout(self) -> AffineMap:
        return AffineMap(len(self.shape), ((self.offset, *self.strides),))

    def span(self, first_axis: int = 0) -> tuple[Value, Value]:
        """The lowest byte that these axes reach, and how many bytes they cover."""
        reaches = [(n - 1) * s for n, s in zip(self.shape, self.strides)][first_axis:]
        low = sum((b.apply("min", reach, 0) for reach in reaches), self.offset)
        start = b.one(ops.Address(self.buffers[0])) + low * self.item_size
        return start, sum(map(abs, reaches), ONE) * self.item_size

    @property
    def item_size(self) -> int:
        element = self.buffers[0].element_type
        assert isinstance(element, ScalarType)
        return element.bits // 8


def _interleaved(x: _Flat, y: _Flat) -> Value:
    """Whether two arrays share a row pitch and keep to different parts of each row."""
    pitch = abs(x.strides[0]) * x.item_size
    (x_start, x_width), (y_start, y_width) = x.span(1), y.span(1)
    gap = (y_start - x_start) % pitch
    same_pitch = pitch.equals(abs(y.strides[0]) * y.item_size)
    return same_pitch & (x_width <= gap) & (gap + y_width <= pitch)


class _Flattener(Rewriter):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.allocations = Allocations(function)
        self.arrays: dict[Value, _Flat] = {}

    def flat(self, array: Value) -> _Flat:
        if is_undef(array):
            self.bind([array], map(undef, flat_types([array.type])))
        return self.arrays[array]

    def parts(self, values: Iterable[Value]) -> tuple[Value, ...]:
        found: list[Value] = []
        for value in values:
            if isinstance(value.type, ArrayType):
                buffers, offset, shape, strides = self.flat(value)
                found += (*buffers, offset, *shape, *strides)
            else:
                found.append(self[value])
        return tuple(found)

    def bind(self, values: Iterable[Value], parts: Iterable[Value]) -> None:
        """The inverse of `parts`."""
        rest: Iterator[Value] = iter(parts)
        for value in values:
            if not isinstance(type_ := value.type, ArrayType):
                self.copies[value] = next(rest)
                continue
            buffers, offset = tuple(islice(rest, len(flat_types([type_.element])))), next(rest)
            shape, strides = tuple(islice(rest, type_.ndim)), tuple(islice(rest, type_.ndim))
            given = _Flat(buffers, offset, shape, strides)
            self.arrays[value] = _Flat.packed(buffers, offset, shape) if type_.contiguous else given

    def region(self, block: Block, nested: bool = True) -> Block:
        def body(*args: Value) -> tuple[Value, ...]:
            self.bind(block.args, args)
            for op in block.ops:
                with b.located(op.location):
                    self.lower(op)
            return self.parts(block.yields)

        return b.region(flat_types(arg.type for arg in block.args), body, nested)

    @singledispatchmethod
    def lower(self, op: Op) -> None:
        self.bind(op.results, b.emit(op.mapped(self.__getitem__, self.region)))

    @lower.register
    def _(self, op: ops.Loop) -> None:
        loop = op.mapped(self.__getitem__, self.region).but(inits=self.parts(op.inits))
        self.bind(op.results, b.emit(loop))

    @lower.register
    def _(self, op: ops.Opaque) -> None:
        code = replace(op.code, result_types=tuple(flat_types(op.code.result_types)))
        self.bind(op.results, b.emit(op.but(code=code, args=self.parts(op.args))))

    @lower.register
    def _(self, op: ops.Select) -> None:
        pairs = zip(self.parts([op.if_true]), self.parts([op.if_false]))
        self.bind(op.results, [b.select(self[op.condition], x, y) for x, y in pairs])

    @lower.register
    def _(self, op: ops.Alloc) -> None:
        kind = ops.SharedBuffer if isinstance(op, ops.SharedAlloc) else ops.AllocBuffer
        shape = self.all(op.shape)
        size = (b.product(shape),)
        buffers = (b.one(kind(part, size, op.zeroed)) for part in flat_types([op.element]))
        self.arrays[op.result] = _Flat.packed(buffers, ZERO, shape)

    @lower.register
    def _(self, op: ops.Dim) -> None:
        self.copies[op.result] = self.flat(op.array).shape[op.axis]

    @lower.register
    def _(self, op: ops.View) -> None:
        base = self.flat(op.base)
        ((offset, *strides),) = base.layout.after(op.mapped(self.__getitem__).map).rows
        self.bind(op.results, [*base.buffers, offset, *self.all(op.shape), *strides])

    @lower.register
    def _(self, op: ops.Reshape) -> None:
        base = self.flat(op.base)
        self.arrays[op.result] = _Flat.packed(base.buffers, base.offset, self.all(op.shape))

    @lower.register
    def _(self, op: ops.Access) -> None:
        array, access = self.flat(op.array), op.mapped(self.__getitem__)
        access.indices = array.layout(access.indices)
        if access.steps:
            access.steps = array._replace(offset=ZERO).layout(access.steps)
        if isinstance(op, ops.Write):
            for buffer, part in zip(array.buffers, self.parts([op.value])):
                b.emit(access.but(array=buffer, value=part))
        else:
            self.bind(op.results, [b.one(access.but(array=buffer)) for buffer in array.buffers])
            # Arrays that are known to have one shape can share their index arithmetic.
            if op.result in self.arrays and (shape := self.allocations.shape_of(op.result)):
                buffers = self.arrays[op.result].buffers
                self.arrays[op.result] = _Flat.packed(buffers, ZERO, self.all(shape))

    @lower.register
    def _(self, op: ops.MatMul) -> None:
        out, x, y = matrices = [self.flat(matrix) for matrix in (op.out, op.a, op.b)]
        offsets = tuple(matrix.offset for matrix in matrices)
        sizes = (*out.shape, x.shape[0 if op.transpose_a else 1])
        b.emit(
            ops.Gemm(
                out.buffers[0],
                x.buffers[0],
                y.buffers[0],
                offsets,
                sizes,
                op.transpose_a,
                op.transpose_b,
            )
        )

    @lower.register
    def _(self, op: ops.Disjoint) -> None:
        x, y = self.flat(op.first), self.flat(op.second)
        (x_start, x_bytes), (y_start, y_bytes) = x.span(), y.span()
        apart = (x_start + x_bytes <= y_start) | (y_start + y_bytes <= x_start)
        apart |= b.any_of(length.equals(0) for length in x.shape + y.shape)
        if not (op.first.array_type.contiguous or op.second.array_type.contiguous):
            apart |= _interleaved(x, y)
        self.copies[op.result] = apart

    @lower.register
    def _(self, op: ops.Distinct) -> None:
        x = self.flat(op.array)
        axes = [(n, abs(stride)) for n, stride in zip(x.shape, x.strides)]

        def clears_finer_axes(axis: int) -> Value:
            (length, step), others = axes[axis], axes[:axis] + axes[axis + 1 :]
            reach = sum((b.select(s <= step, (n - 1) * s, ZERO) for n, s in others), ZERO)
            return (length <= 1) | (step > reach)

        nested = b.all_of(map(clears_finer_axes, range(len(axes))))
        self.copies[op.result] = nested | b.product(x.shape).equals(0)
