"""Every op, with its operands, effects and invariants."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from .core import TRUE, AffineMap, Block, Effects, Op, Value
from .primitives import PRIMITIVES
from .types import BOOL, I64, ArrayType, BufferType, ScalarType, Type, fits, is_reference, join


def _is(value: Value, type_: ScalarType) -> bool:
    return isinstance(value.type, ScalarType) and value.type.with_lanes(1) == type_


def _rank(array: Value) -> int:
    return 1 if isinstance(array.type, BufferType) else array.array_type.ndim


# Scalars


@dataclass(eq=False)
class Apply(Op):
    """One of the primitives."""

    mnemonic = "apply"
    pure = True
    name: str
    args: tuple[Value, ...]

    def result_types(self) -> Sequence[Type]:
        type_ = BOOL if PRIMITIVES[self.name].compares else self.args[0].scalar_type
        return [type_.with_lanes(max(arg.lanes for arg in self.args))]

    def verify(self) -> None:
        primitive, type_ = PRIMITIVES[self.name], self.args[0].scalar_type.with_lanes(1)
        self.require(len(self.args) == primitive.arity, f"{self.name} has the wrong arity")
        self.require(all(_is(arg, type_) for arg in self.args), f"{self.name} mixes types")
        self.require(type_.kind in primitive.kinds, f"{self.name} does not take {type_}")


@dataclass(eq=False)
class Cast(Op):
    """A numeric conversion, as in C."""

    mnemonic = "cast"
    pure = True
    value: Value
    type: ScalarType

    def result_types(self) -> Sequence[Type]:
        return [self.type.with_lanes(self.value.lanes)]


@dataclass(eq=False)
class Bitcast(Cast):
    """The same bits under another type."""

    mnemonic = "bitcast"

    def verify(self) -> None:
        self.require(self.value.scalar_type.bits == self.type.bits, "cannot change the size")


@dataclass(eq=False)
class Select(Op):
    """One of two scalars, or of two arrays."""

    mnemonic = "select"
    pure = True
    condition: Value
    if_true: Value
    if_false: Value

    def result_types(self) -> Sequence[Type]:
        type_ = join(self.if_true.type, self.if_false.type)
        return [join(type_, self.condition.type) if isinstance(type_, ScalarType) else type_]

    def verify(self) -> None:
        self.require(_is(self.condition, BOOL), "needs a boolean condition")
        self.require(fits(self.if_false.type, self.result.type), "needs arms of one type")


# Lanes


@dataclass(eq=False)
class LaneNumbers(Op):
    """0, 1, 2, ... across the lanes."""

    mnemonic = "lane_numbers"
    pure = True
    lanes: int

    def result_types(self) -> Sequence[Type]:
        return [I64.with_lanes(self.lanes)]


@dataclass(eq=False)
class Extract(Op):
    """The number in one lane."""

    mnemonic = "extract"
    pure = True
    value: Value
    lane: Value

    def result_types(self) -> Sequence[Type]:
        return [self.value.scalar_type.with_lanes(1)]


@dataclass(eq=False)
class Shift(Op):
    """`current`, moved up `by` lanes, with the last lanes of `previous` coming in below."""

    mnemonic = "shift"
    pure = True
    previous: Value
    current: Value
    by: int
    lanes: int

    def result_types(self) -> Sequence[Type]:
        return [self.current.scalar_type.with_lanes(self.lanes)]


@dataclass(eq=False)
class Reduce(Op):
    """All lanes combined, in any order, by `add`, `or` or `max`."""

    mnemonic = "reduce"
    pure = True
    value: Value
    combine: str
    lanes: int

    def result_types(self) -> Sequence[Type]:
        return [self.value.scalar_type.with_lanes(1)]


# Arrays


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
        self.require(len(self.map.rows) == _rank(self.base), "needs one row per axis of its base")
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

    def verify(self) -> None:
        self.require(len(self.indices) == _rank(self.array), "needs one index per axis")
        self.require(all(_is(i, I64) for i in self.indices), "needs i64 indices")
        self.require(len(self.steps) == len(self.indices) * (self.lanes > 1), "has wrong steps")


@dataclass(eq=False)
class Load(Access):
    """The element, or zero where the mask is off."""

    mnemonic = "load"

    def result_types(self) -> Sequence[Type]:
        element = self.array.element_type
        return [element.with_lanes(self.lanes) if isinstance(element, ScalarType) else element]

    def effects(self) -> Effects:
        return Effects(reads=(self.array,))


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

    def effects(self) -> Effects:
        return Effects(writes=(self.array,))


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
class CacheLoad(Load):
    mnemonic = "cache_load"


# Control flow


@dataclass(eq=False)
class If(Op):
    mnemonic = "if"
    condition: Value
    then: Block
    otherwise: Block
    rare: bool = False  # The condition almost never holds.

    def result_types(self) -> Sequence[Type]:
        return [join(a.type, b.type) for a, b in zip(self.then.yields, self.otherwise.yields)]

    def verify(self) -> None:
        self.require(self.condition.type == BOOL, "needs one boolean condition")
        self.require(len(self.then.yields) == len(self.otherwise.yields), "has unequal arms")
        for value, result in zip(self.otherwise.yields, self.results):
            self.require(fits(value.type, result.type), "has arms that yield different types")


@dataclass(eq=False)
class Loop(Op):
    """The body takes an iteration number and the carried values, and yields their updates first.

    The first results are the carried values after the last iteration.
    """

    inits: tuple[Value, ...]
    body: Block

    @property
    def index(self) -> Value:
        return self.body.args[0]

    @property
    def carried(self) -> tuple[Value, ...]:
        return self.body.args[1:]

    @property
    def updates(self) -> tuple[Value, ...]:
        return self.body.yields[: len(self.inits)]

    def verify(self) -> None:
        self.require(self.index.type == I64, "needs an i64 index")
        self.require(len(self.inits) == len(self.carried) == len(self.updates), "is unbalanced")
        for init, carried, update in zip(self.inits, self.carried, self.updates):
            steady = fits(init.type, carried.type) and fits(update.type, carried.type)
            self.require(steady, f"carries a {carried.type} that changes its type")


@dataclass(eq=False)
class For(Loop):
    """Runs for each index in `range(count)`.

    After the updates the body may yield terms. Their sums, taken in any order, follow the carried
    results. A loop that carries nothing is therefore tied to its order only through memory.
    """

    mnemonic = "for"
    count: Value = field(kw_only=True)
    descending: bool = field(default=False, kw_only=True)
    parallel: bool = field(default=False, kw_only=True)  # It is, or reverses, a `prange` loop.
    short: bool = field(default=False, kw_only=True)  # It usually runs only a few times.

    @property
    def terms(self) -> tuple[Value, ...]:
        return self.body.yields[len(self.inits) :]

    @property
    def sums(self) -> tuple[Value, ...]:
        return self.results[len(self.inits) :]

    def result_types(self) -> Sequence[Type]:
        return [value.type for value in self.carried + self.terms]

    def verify(self) -> None:
        super().verify()
        self.require(self.count.type == I64, "needs an i64 count")


@dataclass(eq=False)
class While(Loop):
    """Runs once, then again while its last yield is true. The last result counts iterations."""

    mnemonic = "while"

    def result_types(self) -> Sequence[Type]:
        return [*(value.type for value in self.carried), I64]

    def verify(self) -> None:
        super().verify()
        rest = self.body.yields[len(self.inits) :]
        self.require([value.type for value in rest] == [BOOL], "must end with one condition")


@dataclass(eq=False)
class Parallel(Op):
    """Runs its body for each index in `range(chunks)`, perhaps all at the same time."""

    mnemonic = "parallel"
    chunks: Value
    body: Block


@dataclass(eq=False)
class ThreadCount(Op):
    mnemonic = "thread_count"

    def result_types(self) -> Sequence[Type]:
        return [I64]


@dataclass(eq=False)
class Raise(Op):
    """Raises if `when` holds in any lane. An `implicit` one guards an operation and may move."""

    mnemonic = "raise"
    when: Value
    exception: type[BaseException]
    arguments: tuple[Any, ...] = ()
    implicit: bool = False

    def effects(self) -> Effects:
        return Effects(raises=True)


@dataclass(eq=False)
class CheckIndex(Op):
    """`index` again, after raising `IndexError` if `when` and not `-length <= index < length`."""

    mnemonic = "check_index"
    index: Value
    length: Value
    when: Value = TRUE

    def result_types(self) -> Sequence[Type]:
        return [self.index.type]

    def effects(self) -> Effects:
        return Effects(raises=True)


# Loop nests


@dataclass(eq=False)
class Generic(Op):
    """A loop nest as in Linalg. The body takes the indices and yields terms, as that of `for` does.

    Each array operand appears in the body, with its indexing map, as an `element`, `assign` or
    `add_to`. An iterator is `parallel`, `reduction` (some `add_to` ignores it, or terms are summed
    over it) or `sequential` (an array may be written under one map and read under another).
    """

    mnemonic = "generic"
    extents: tuple[Value, ...]
    iterators: tuple[str, ...]
    body: Block

    def result_types(self) -> Sequence[Type]:
        return [term.type for term in self.body.yields]

    def verify(self) -> None:
        rank = len(self.extents)
        self.require(len(self.iterators) == len(self.body.args) == rank, "has unequal ranks")
        kinds = {"parallel", "reduction", "sequential"}
        self.require(set(self.iterators) <= kinds, "has an unknown kind of iterator")


@dataclass(eq=False)
class GenericAdjoint(Generic):
    """The reverse of a generic, which adds to shadows. Sequential iterators run backwards."""

    mnemonic = "generic_adjoint"


@dataclass(eq=False)
class MappedAccess(Op):
    """A use of `array[map(indices)]`, at the indices of the nearest generic."""

    array: Value
    map: AffineMap

    @property
    def nest(self) -> Generic:
        return next(op for op in self.ancestors() if isinstance(op, Generic))

    def verify(self) -> None:
        self.require(any(isinstance(op, Generic) for op in self.ancestors()), "needs a generic")
        self.require(self.map.dimensions == len(self.nest.extents), "needs its generic's rank")
        self.require(len(self.map.rows) == _rank(self.array), "needs one row per axis")


@dataclass(eq=False)
class Element(MappedAccess):
    mnemonic = "element"

    def result_types(self) -> Sequence[Type]:
        return [self.array.element_type]

    def effects(self) -> Effects:
        return Effects(reads=(self.array,))


@dataclass(eq=False)
class MappedWrite(MappedAccess):
    value: Value

    def verify(self) -> None:
        super().verify()
        self.require(self.value.type == self.array.element_type, "needs the element type")


@dataclass(eq=False)
class Assign(MappedWrite):
    mnemonic = "assign"

    def effects(self) -> Effects:
        return Effects(writes=(self.array,))


@dataclass(eq=False)
class AddTo(MappedWrite):
    mnemonic = "add_to"

    def effects(self) -> Effects:
        return Effects(reads=(self.array,), writes=(self.array,))


# Code that is not modelled


@dataclass(eq=False)
class Foreign:
    """Code that the host compiler lowers. The defaults assume the worst about it."""

    name: str
    result_types: tuple[Type, ...]
    writes: bool = True  # It may change what its operands refer to.
    aliases: bool = True  # Its results and operands may come to refer to each other.
    external: bool = True
    raises: bool = True
    reinterprets: bool = False  # It may pass the bits of floats off as integers.
    # What it does to lists that have been opened into arrays, if it is one of their basic ops.
    on_opened_lists: Callable[[Sequence[Value]], Any] | None = None
    has_rule: bool = False  # It is differentiated as a whole, by a hand-written rule.
    way_out: str = ""  # What to tell a user who needs its derivative.

    def expand(self, args: Sequence[Value]) -> Sequence[Value] | None:
        """Emit ops that do the same, or return None if there are none."""
        return None


@dataclass(eq=False)
class Opaque(Op):
    mnemonic = "opaque"
    code: Foreign
    args: tuple[Value, ...]

    def result_types(self) -> Sequence[Type]:
        return self.code.result_types

    def effects(self) -> Effects:
        references = tuple(arg for arg in self.args if is_reference(arg.type))
        writes = references if self.code.writes else ()
        return Effects(references, writes, self.code.raises, self.code.external)


@dataclass(eq=False)
class Global(Opaque):
    """A constant that is not a number: a frozen array, say, or a string."""

    mnemonic = "global"
    pure = True

    def effects(self) -> Effects:
        return Effects()


READS = Load | Element
OVERWRITES = Store | Assign
ADDS = Accumulate | AddTo
