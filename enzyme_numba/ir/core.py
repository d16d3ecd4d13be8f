"""Values, ops, blocks and functions."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from .types import BOOL, I64, ArrayType, BufferType, ScalarType, Type

_serials = itertools.count()


class Location(NamedTuple):
    file: str
    line: int


def _operator(name: str, swapped: bool = False) -> Callable[..., Value]:
    def method(*operands: Any) -> Value:
        from .builder import apply

        return apply(name, *(operands[::-1] if swapped else operands))

    return method


class Value:
    """An SSA value. Its operators emit ops into the block being built; `==` stays identity.

    Values hash by `serial`, the order of their creation, so nothing depends on addresses.
    """

    __slots__ = ("owner", "serial", "type")

    def __init__(self, type_: Type, owner: Op | Block | None = None) -> None:
        self.type, self.owner, self.serial = type_, owner, next(_serials)

    @property
    def block(self) -> Block | None:
        """Where the value is defined. Constants are defined nowhere and visible everywhere."""
        return self.owner.parent if isinstance(self.owner, Op) else self.owner

    @property
    def scalar_type(self) -> ScalarType:
        assert isinstance(self.type, ScalarType), self.type
        return self.type

    @property
    def array_type(self) -> ArrayType:
        assert isinstance(self.type, ArrayType), self.type
        return self.type

    @property
    def element_type(self) -> Type:
        assert isinstance(self.type, ArrayType | BufferType), self.type
        return self.type.element

    @property
    def lanes(self) -> int:
        return self.type.lanes if isinstance(self.type, ScalarType) else 1

    def __hash__(self) -> int:
        return self.serial

    def __bool__(self) -> bool:
        raise TypeError("a value is not known until run time; use `if_else` or `select`")

    def __repr__(self) -> str:
        return f"%{self.serial}: {self.type}"

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __floordiv__, __mod__ = _operator("floordiv"), _operator("mod")
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lshift__, __rshift__ = _operator("shl"), _operator("shr")
    __lt__, __gt__ = _operator("lt"), _operator("lt", True)
    __le__, __ge__ = _operator("le"), _operator("le", True)
    __neg__, __invert__, __abs__ = _operator("neg"), _operator("not"), _operator("abs")
    equals, differs = _operator("eq"), _operator("ne")


class Constant(Value):
    """A number, or one of two special constants. Equal constants are the same object.

    - `zero`, the zero of differentiation, which vanishes from sums whatever their sign.
    - `undef`, for a variable that is unassigned on some path. It reads as zeros.
    """

    __slots__ = ("number", "special")

    def __init__(self, type_: Type, number: Any, special: str | None = None) -> None:
        super().__init__(type_)
        self.number, self.special = number, special

    def __repr__(self) -> str:
        return f"{self.special or self.number}: {self.type}"


_constants: dict[tuple[Type, str], Constant] = {}


def _interned(type_: Type, number: Any, special: str | None = None) -> Constant:
    key = type_, special or repr(number)
    if key not in _constants:
        _constants[key] = Constant(type_, number, special)
    return _constants[key]


def constant(number: Any, type_: Type = I64) -> Value:
    """`number`, rounded or wrapped into `type_`."""
    assert isinstance(type_, ScalarType)
    if type_.kind == "f":
        with np.errstate(over="ignore"):
            number = float(np.float32(number) if type_.bits == 32 else number)
    elif type_.kind == "b":
        number = bool(number)
    else:
        half = 1 << type_.bits - 1 if type_.kind == "i" else 0
        number = (int(number) + half) % (1 << type_.bits) - half
    return _interned(type_.with_lanes(1), number)


def zero(type_: Type) -> Value:
    assert isinstance(type_, ScalarType)
    return _interned(type_.with_lanes(1), 0.0, "zero") if type_.kind == "f" else constant(0, type_)


def undef(type_: Type) -> Value:
    return _interned(type_, 0, "undef")


def is_zero(value: Value) -> bool:
    return isinstance(value, Constant) and value.special == "zero"


def is_undef(value: Value) -> bool:
    return isinstance(value, Constant) and value.special == "undef"


def number_of(value: Value) -> Any:
    """The number that a value is known to hold, or None."""
    return value.number if isinstance(value, Constant) and value.special != "undef" else None


TRUE, FALSE = constant(True, BOOL), constant(False, BOOL)
ZERO, ONE = constant(0), constant(1)


@dataclass(frozen=True)
class AffineMap:
    """From a point `(d0, d1, ...)` to an array index. A row is `(offset, c0, c1, ...)`."""

    dimensions: int
    rows: tuple[tuple[Value, ...], ...]

    @staticmethod
    def picking(dimensions: int, axes: Iterable[int | None]) -> AffineMap:
        """The map whose rows are single dimensions; None gives index 0."""
        steps = range(dimensions)
        rows = ((ZERO, *(ONE if d == axis else ZERO for d in steps)) for axis in axes)
        return AffineMap(dimensions, tuple(rows))

    @staticmethod
    def identity(dimensions: int) -> AffineMap:
        return AffineMap.picking(dimensions, range(dimensions))

    def with_last_axis(self) -> AffineMap:
        """For arrays that both have one more axis."""
        last = AffineMap.picking(self.dimensions + 1, [self.dimensions])
        return AffineMap(last.dimensions, (*((*row, ZERO) for row in self.rows), *last.rows))

    def __call__(self, point: Sequence[Value]) -> tuple[Value, ...]:
        return tuple(_dot(row[1:], point) + row[0] for row in self.rows)

    def after(self, inner: AffineMap) -> AffineMap:
        """The map `point -> self(inner(point))`."""
        columns = [[row[k] for row in inner.rows] for k in range(inner.dimensions + 1)]
        rows = (
            (_dot(row[1:], columns[0]) + row[0], *(_dot(row[1:], c) for c in columns[1:]))
            for row in self.rows
        )
        return AffineMap(inner.dimensions, tuple(rows))


def _dot(a: Sequence[Value], b: Sequence[Value]) -> Value:
    return sum((x * y for x, y in zip(a, b, strict=True) if x is not ZERO), ZERO)


class Effects(NamedTuple):
    """What an op does besides computing its results, not counting the ops inside it."""

    reads: tuple[Value, ...] = ()
    writes: tuple[Value, ...] = ()
    raises: bool = False
    external: bool = False  # Prints, draws random numbers or the like.


NO_EFFECTS = Effects()
AnyOp = TypeVar("AnyOp", bound="Op")


class InvalidIR(Exception):
    """A fault in the compiler or in IR text, never in a user's program."""


@dataclass(eq=False)
class Op:
    """Subclasses are dataclasses, whose annotations say which fields are operands or regions."""

    mnemonic: ClassVar[str]
    pure: ClassVar[bool] = False  # Safe to run anywhere, any number of times.
    results: tuple[Value, ...] = field(init=False, default=(), repr=False)
    parent: Block = field(init=False, repr=False)
    location: Location | None = field(init=False, default=None, repr=False)

    def result_types(self) -> Sequence[Type]:
        return ()

    def effects(self) -> Effects:
        return NO_EFFECTS

    def verify(self) -> None:
        """Check what the types of the fields do not already say."""

    def require(self, holds: bool, complaint: str) -> None:
        if not holds:
            raise InvalidIR(f"`{self.mnemonic}` {complaint}")

    @property
    def layout(self) -> tuple[tuple[str, str], ...]:
        """The name and the role of each field."""
        kind: Any = type(self)
        return _layout(kind)

    @property
    def result(self) -> Value:
        (only,) = self.results
        return only

    @property
    def operands(self) -> list[Value]:
        found: list[Value] = []
        for name, role in self.layout:
            if role == "value":
                found.append(getattr(self, name))
            elif role == "values":
                found += getattr(self, name)
            elif role == "map":
                found += itertools.chain(*getattr(self, name).rows)
        return found

    @property
    def regions(self) -> list[Block]:
        kind: Any = type(self)
        names = _region_names(kind)
        return [getattr(self, name) for name in names] if names else []

    def but(self, **changes: Any) -> Self:
        """A copy, not yet in any block, with some fields changed."""
        return type(self)(**{name: getattr(self, name) for name, _ in self.layout} | changes)

    def mapped(
        self, value: Callable[[Value], Value], block: Callable[[Block], Block] = lambda b: b
    ) -> Self:
        """A copy, not yet in any block, with other operands and regions."""
        return type(self)(**self._mapped_fields(value, block))

    def substitute(self, value: Callable[[Value], Value]) -> None:
        """Replace operands in place."""
        vars(self).update(self._mapped_fields(value, lambda block: block))

    def _mapped_fields(
        self, value: Callable[[Value], Value], block: Callable[[Block], Block]
    ) -> dict[str, Any]:
        found = {}
        for name, role in self.layout:
            held = getattr(self, name)
            if role == "value":
                held = value(held)
            elif role == "values":
                held = tuple(map(value, held))
            elif role == "map":
                held = AffineMap(held.dimensions, tuple(tuple(map(value, r)) for r in held.rows))
            elif role == "block":
                held = block(held)
            found[name] = held
        return found

    def replace_with(self, other: Op) -> None:
        """Put `other` in this op's place. It takes over the results."""
        other.parent, other.location, other.results = self.parent, self.location, self.results
        self.parent.ops[self.parent.ops.index(self)] = other
        for result in other.results:
            result.owner = other
        for region in other.regions:
            region.owner = other

    def add_result(self, type_: Type) -> Value:
        self.results += (Value(type_, self),)
        return self.results[-1]

    def uses(self) -> Iterator[Value]:
        """The operands of this op and of those inside it."""
        yield from self.operands
        for region in self.regions:
            yield from region.uses()

    def walk(self) -> Iterator[Op]:
        """This op and those inside it, in program order."""
        yield self
        for region in self.regions:
            yield from region.walk()

    def ancestors(self) -> Iterator[Op]:
        """The ops around this one, innermost first."""
        owner = self.parent.owner
        while owner is not None:
            yield owner
            owner = owner.parent.owner

    def up_to(self, outer: Op) -> list[Op]:
        """The ops around this one, innermost first, as far as `outer`."""
        around = list(self.ancestors())
        return around[: around.index(outer) + 1]

    def encloses(self, value: Value) -> bool:
        """Whether `value` is defined in one of this op's regions."""
        block = value.block
        while block is not None and block.owner is not None:
            if block.owner is self:
                return True
            block = block.owner.parent
        return False

    def captures(self) -> list[Value]:
        """The values from outside that this op's regions use, constants aside."""
        inside = {value for region in self.regions for value in region.definitions()}
        used = (value for region in self.regions for value in region.uses())
        return list({v: None for v in used if v not in inside and not isinstance(v, Constant)})


_ROLES = {"Value": "value", "tuple[Value, ...]": "values", "AffineMap": "map", "Block": "block"}


@cache
def _layout(kind: Any) -> tuple[tuple[str, str], ...]:
    return tuple((f.name, _ROLES.get(str(f.type), "attribute")) for f in fields(kind) if f.init)


@cache
def _region_names(kind: Any) -> list[str]:
    return [name for name, role in _layout(kind) if role == "block"]


class Block:
    """Arguments, ops in order, and the values that it yields to its owner."""

    def __init__(self, arg_types: Iterable[Type] = ()) -> None:
        self.args = tuple(Value(type_, self) for type_ in arg_types)
        self.ops: list[Op] = []
        self.yields: tuple[Value, ...] = ()
        self.owner: Op | None = None

    def walk(self) -> Iterator[Op]:
        """Nested generators would pass each op up through every level."""
        unfinished: list[Iterator[Op]] = [iter(self.ops)]
        while unfinished:
            for op in unfinished[-1]:
                yield op
                if regions := op.regions:
                    unfinished.append(op for region in regions for op in region.ops)
                    break
            else:
                unfinished.pop()

    def find(self, kind: type[AnyOp]) -> list[AnyOp]:
        return [op for op in self.walk() if isinstance(op, kind)]

    def blocks(self) -> Iterator[Block]:
        yield self
        for op in self.walk():
            yield from op.regions

    def uses(self) -> Iterator[Value]:
        for block in self.blocks():
            for op in block.ops:
                yield from op.operands
            yield from block.yields

    def definitions(self) -> Iterator[Value]:
        for block in self.blocks():
            yield from block.args
            for op in block.ops:
                yield from op.results

    def substitute(self, value: Callable[[Value], Value]) -> None:
        """Replace operands in place, at any depth."""
        for block in self.blocks():
            for op in block.ops:
                op.substitute(value)
            block.yields = tuple(map(value, block.yields))


@dataclass(eq=False)
class Function:
    """Array parameters do not overlap when either is written; callers check that."""

    name: str
    body: Block
