"""Ops on arrays, and on the caches that make up the tape."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..core import FALSE, TRUE, AffineMap, AnyOp, Effects, Op, Value
from ..types import BOOL, I64, ArrayType, BufferType, ScalarType, Type, fits
from .scalars import has_type


def rank_of(array: Value) -> int:
    return 1 if isinstance(array.type, BufferType) else array.array_type.ndim


@dataclass(eq=False)
class Alloc(Op):
    """A new contiguous array. Arrays of references always start zeroed."""

    mnemonic = "alloc"
    element: Type
    shape: tuple[Value, ...]
    zeroed: bool = False

    def result_types(self) -> Sequence[Type]:
        return [ArrayType(self.element, len(self.shape))]


@dataclass(eq=False)
class AllocBuffer(Alloc):
    """What flattening makes of an allocation."""

    mnemonic = "alloc_buffer"

    def result_types(self) -> Sequence[Type]:
        return [BufferType(self.element)]

    def verify(self) -> None:
        self.require(len(self.shape) == 1, "needs one size")


@dataclass(eq=False)
class Dim(Op):
    """The length of an axis."""

    mnemonic = "dim"
    pure = True
    array: Value
    axis: int

    def result_types(self) -> Sequence[Type]:
        return [I64]


@dataclass(eq=False)
class Disjoint(Op):
    """True only if two arrays have no memory in common."""

    mnemonic = "disjoint"
    pure = True
    first: Value
    second: Value

    def result_types(self) -> Sequence[Type]:
        return [BOOL]


@dataclass(eq=False)
class Distinct(Op):
    """True only if no two indices into an array are the same element."""

    mnemonic = "distinct"
    pure = True
    array: Value

    def result_types(self) -> Sequence[Type]:
        return [BOOL]


@dataclass(eq=False)
class Address(Op):
    """Where a buffer starts, in bytes."""

    mnemonic = "address"
    pure = True
    buffer: Value

    def result_types(self) -> Sequence[Type]:
        return [I64]


@dataclass(eq=False)
class Alias(Op):
    """The memory of `base` under another shape."""

    pure = True
    base: Value
    shape: tuple[Value, ...]


@dataclass(eq=False)
class View(Alias):
    """`view[point]` is `base[map(point)]`: a slice, a row, a transpose or a broadcast."""

    mnemonic = "view"
    map: AffineMap
    contiguous: bool = False

    def result_types(self) -> Sequence[Type]:
        contiguous = self.contiguous or not self.shape
        return [ArrayType(self.base.element_type, len(self.shape), contiguous)]

    def verify(self) -> None:
        self.require(len(self.map.rows) == rank_of(self.base), "needs one row per axis of its base")
        self.require(self.map.dimensions == len(self.shape), "needs one dimension per axis")


@dataclass(eq=False)
class Reshape(Alias):
    """The first elements of a contiguous array, in the same order."""

    mnemonic = "reshape"

    def result_types(self) -> Sequence[Type]:
        return [ArrayType(self.base.element_type, len(self.shape))]

    def verify(self) -> None:
        self.require(self.base.array_type.contiguous, "needs a contiguous array")


@dataclass(eq=False)
class Access(Op):
    """A use of `array[indices]`, which is in bounds wherever `mask` holds.

    With lanes, lane `l` uses `indices + l * steps`, and an index may itself have lanes.
    """

    array: Value
    indices: tuple[Value, ...]
    mask: Value = field(default=TRUE, kw_only=True)
    steps: tuple[Value, ...] = field(default=(), kw_only=True)
    lanes: int = field(default=1, kw_only=True)

    def as_kind(self, kind: type[AnyOp], **more: Any) -> AnyOp:
        """Another kind of access to the same elements."""
        place = {
            name: getattr(self, name) for name in ("array", "indices", "mask", "steps", "lanes")
        }
        return kind(**place, **more)

    def verify(self) -> None:
        self.require(len(self.indices) == rank_of(self.array), "needs one index per axis")
        self.require(all(has_type(i, I64) for i in self.indices), "needs i64 indices")
        self.require(len(self.steps) == len(self.indices) * (self.lanes > 1), "has wrong steps")


@dataclass(eq=False)
class Load(Access):
    """The element, or zero where the mask is off."""

    mnemonic = "load"
    prefetch: tuple[Value, ...] = field(default=(), kw_only=True)  # Bytes from here, if any.

    def result_types(self) -> Sequence[Type]:
        element = self.array.element_type
        return [element.with_lanes(self.lanes) if isinstance(element, ScalarType) else element]

    def effects(self) -> Effects:
        return Effects(reads=(self.array,))


@dataclass(eq=False)
class TableLoad(Load):
    """Stands for arithmetic, so a product with it is no dot product, and keeps its strong zero."""

    mnemonic = "table_load"


@dataclass(eq=False)
class Write(Access):
    value: Value

    def verify(self) -> None:
        super().verify()
        given = self.value.type
        given = given.with_lanes(1) if isinstance(given, ScalarType) else given
        self.require(fits(given, self.array.element_type), "needs a value of the element type")


@dataclass(eq=False)
class Store(Write):
    """`array[indices] = value`. Of lanes that collide, the last wins."""

    mnemonic = "store"
    streams: Value = field(default=FALSE, kw_only=True)  # Whether to bypass the caches.

    def effects(self) -> Effects:
        return Effects(writes=(self.array,))


@dataclass(eq=False)
class TableStore(Store):
    """Sets an entry that nothing may turn out to use. Its adjoint is read by a `table_load`."""

    mnemonic = "table_store"


@dataclass(eq=False)
class Accumulate(Write):
    """`array[indices] += value`. Accumulations may be reordered among themselves."""

    mnemonic = "accumulate"

    def effects(self) -> Effects:
        return Effects(reads=(self.array,), writes=(self.array,))


@dataclass(eq=False)
class MatMul(Op):
    """`out += a @ b` on contiguous matrices, where `a` and `b` are each perhaps transposed."""

    mnemonic = "matmul"
    out: Value
    a: Value
    b: Value
    transpose_a: bool = False
    transpose_b: bool = False

    def effects(self) -> Effects:
        return Effects(reads=(self.a, self.b, self.out), writes=(self.out,))

    def verify(self) -> None:
        matrix = ArrayType(self.out.element_type, 2)
        self.require(all(m.type == matrix for m in self.operands), "needs contiguous matrices")


@dataclass(eq=False)
class Gemm(Op):
    """What flattening makes of `matmul`. `offsets` are those of `out`, `a` and `b`."""

    mnemonic = "gemm"
    out: Value
    a: Value
    b: Value
    offsets: tuple[Value, ...]
    sizes: tuple[Value, ...]  # Rows and columns of `out`, and the length of the sum.
    transpose_a: bool = False
    transpose_b: bool = False

    def effects(self) -> Effects:
        return Effects(reads=(self.a, self.b, self.out), writes=(self.out,))


# The tape


@dataclass(eq=False)
class CacheAlloc(Alloc):
    """Room for one value per iteration of some loops, with one axis for each loop."""

    mnemonic = "cache_alloc"


@dataclass(eq=False)
class ScheduleAlloc(Alloc):
    """The places of a loop's snapshots, and the bytes that those and one taped segment take."""

    mnemonic = "schedule_alloc"
    snapshot_bytes: Value = field(kw_only=True)
    segment_bytes: Value = field(kw_only=True)


@dataclass(eq=False)
class CacheGrow(Op):
    """A cache with the same contents and at least `length` places on its first axis."""

    mnemonic = "cache_grow"
    cache: Value
    length: Value

    def result_types(self) -> Sequence[Type]:
        return [self.cache.type]

    def effects(self) -> Effects:
        return Effects(reads=(self.cache,))


@dataclass(eq=False)
class CacheStore(Store):
    """Fills a place in a cache, once."""

    mnemonic = "cache_store"


@dataclass(eq=False)
class SnapshotStore(Store):
    """Keeps one of many values that a loop makes, for much longer than the others."""

    mnemonic = "snapshot_store"


@dataclass(eq=False)
class CacheLoad(Load):
    mnemonic = "cache_load"
