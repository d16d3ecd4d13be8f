"""Emits ops into the block being built, folded and with common subexpressions shared."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from . import ops
from .core import (
    FALSE,
    ONE,
    TRUE,
    ZERO,
    AffineMap,
    Block,
    Function,
    Location,
    Op,
    Value,
    constant,
)
from .folding import does_nothing, fold
from .types import I64, ScalarType, Type

Operand = Value | int | float
Body = Callable[..., Iterable[Value] | None]


class _Scope(NamedTuple):
    block: Block
    known: dict[Any, tuple[Value, ...]]


_scopes: ContextVar[tuple[_Scope, ...]] = ContextVar("scopes", default=())
_location: ContextVar[Location | None] = ContextVar("location", default=None)


class setting:
    """A context in which a variable has a value. Passes enter one for each op, so it is a class."""

    def __init__(self, variable: ContextVar[Any], value: Any) -> None:
        self.variable, self.value = variable, value

    def __enter__(self) -> None:
        self.token = self.variable.set(self.value)

    def __exit__(self, *_: object) -> None:
        self.variable.reset(self.token)


def located(location: Location | None) -> Any:
    """A context in which new ops come from this source line."""
    return setting(_location, location)


def current_location() -> Location | None:
    return _location.get()


def appending(block: Block, nested: bool = True) -> Any:
    """A context in which ops go to the end of `block`, which is `nested` in the current one."""
    return setting(_scopes, (*(_scopes.get() if nested else ()), _Scope(block, {})))


def open_blocks() -> list[Block]:
    """The blocks being built, outermost first."""
    return [scope.block for scope in _scopes.get()]


def at_depth(depth: int) -> Any:
    """A context in which ops go to `open_blocks()[depth]`, ahead of the op being built there."""
    return setting(_scopes, _scopes.get()[: depth + 1])


@contextmanager
def inserting(block: Block, position: int) -> Iterator[None]:
    """A context in which ops go into a finished block, before `block.ops[position]`."""
    later = block.ops[position:]
    del block.ops[position:]
    with appending(block, nested=False):
        yield
    block.ops += later


@contextmanager
def undone_on_error() -> Iterator[None]:
    """A context whose ops are taken back if it raises."""
    block, known = _scopes.get()[-1]
    op_count, known_count = len(block.ops), len(known)
    try:
        yield
    except Exception:
        del block.ops[op_count:]
        while len(known) > known_count:
            known.popitem()
        raise


def emit(op: Op) -> tuple[Value, ...]:
    """Add `op` to the current block, unless its results are already known."""
    while isinstance(folded := fold(op), Op):
        op = folded
    if folded is not None:
        return (folded,)
    if does_nothing(op):
        return ()
    if not (op.pure or isinstance(op, ops.CheckIndex | ops.Raise)):
        return place(op)
    scopes = _scopes.get()
    key = type(op), *(getattr(op, name) for name, _ in op.layout)
    for scope in reversed(scopes):
        if (results := scope.known.get(key)) is not None:
            return results
    scopes[-1].known[key] = results = place(op)
    return results


def place(op: Op) -> tuple[Value, ...]:
    """Add `op` to the current block exactly as it is."""
    op.parent, op.location = _scopes.get()[-1].block, _location.get()
    op.parent.ops.append(op)
    op.results = tuple(Value(type_, op) for type_ in op.result_types())
    for block in op.regions:
        block.owner = op
    return op.results


def one(op: Op) -> Value:
    (result,) = emit(op)
    return result


def region(arg_types: Iterable[Type], body: Body, nested: bool = True) -> Block:
    """A block that holds what `body(*args)` emits, and yields what it returns."""
    block = Block(arg_types)
    with appending(block, nested):
        block.yields = tuple(body(*block.args) or ())
    return block


def function(name: str, parameter_types: Iterable[Type], body: Body) -> Function:
    return Function(name, region(parameter_types, body, nested=False))


# Scalars


def _values(operands: Iterable[Operand], type_: Type = I64) -> tuple[Value, ...]:
    """Numbers take the type of the values beside them."""
    operands = tuple(operands)
    type_ = next((x.type for x in operands if isinstance(x, Value)), type_)
    return tuple(x if isinstance(x, Value) else constant(x, type_) for x in operands)


def apply(name: str, *args: Operand) -> Value:
    return one(ops.Apply(name, _values(args)))


def select(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    return one(ops.Select(condition, *_values((if_true, if_false))))


def cast(value: Value, type_: Type) -> Value:
    assert isinstance(type_, ScalarType)
    return one(ops.Cast(value, type_.with_lanes(1)))


def bitcast(value: Value, type_: ScalarType) -> Value:
    return one(ops.Bitcast(value, type_.with_lanes(1)))


def any_lane(condition: Value) -> Value:
    return one(ops.Reduce(condition, "or", condition.lanes))


def product(factors: Iterable[Value]) -> Value:
    total: Value = ONE
    for factor in factors:
        total = total * factor
    return total


def all_of(conditions: Iterable[Value]) -> Value:
    total: Value = TRUE
    for condition in conditions:
        total = total & condition
    return total


def any_of(conditions: Iterable[Value]) -> Value:
    total: Value = FALSE
    for condition in conditions:
        total = total | condition
    return total


# Arrays


def alloc(element: Type, shape: Iterable[Operand], zeroed: bool = False) -> Value:
    return one(ops.Alloc(element, _values(shape), zeroed))


def shape_of(array: Value) -> tuple[Value, ...]:
    return tuple(one(ops.Dim(array, axis)) for axis in range(array.array_type.ndim))


def view(base: Value, shape: Iterable[Operand], map_: AffineMap, contiguous: bool = False) -> Value:
    return one(ops.View(base, _values(shape), map_, contiguous))


def part_of(base: Value, leading: Sequence[Value], shape: Sequence[Value]) -> Value:
    """`base[*leading]`, of a contiguous array, where `shape` is that of its other axes."""
    fixed = tuple((index, *[ZERO] * len(shape)) for index in leading)
    rows = fixed + AffineMap.identity(len(shape)).rows
    return view(base, shape, AffineMap(len(shape), rows), contiguous=True)


def reshape(base: Value, shape: Iterable[Operand]) -> Value:
    return one(ops.Reshape(base, _values(shape)))


def load(array: Value, *indices: Operand) -> Value:
    return one(ops.Load(array, _values(indices)))


def store(array: Value, indices: Iterable[Operand], value: Value) -> None:
    emit(ops.Store(array, _values(indices), value))


def element(array: Value, map_: AffineMap | None = None) -> Value:
    return one(ops.Element(array, map_ or AffineMap.identity(array.array_type.ndim)))


def assign(array: Value, value: Value, map_: AffineMap | None = None) -> None:
    emit(ops.Assign(array, map_ or AffineMap.identity(array.array_type.ndim), value))


def copy_elements(target: Value, source: Value) -> None:
    generic(shape_of(target), lambda *_: assign(target, element(source)))


def add_elements(target: Value, amounts: Value) -> None:
    everywhere = AffineMap.identity(target.array_type.ndim)
    generic(shape_of(target), lambda *_: emit(ops.AddTo(target, everywhere, element(amounts))))


def copy_of(array: Value) -> Value:
    """A new contiguous array with the same elements."""
    copy = alloc(array.element_type, shape_of(array))
    copy_elements(copy, array)
    return copy


def grown(array: Value, shape: Sequence[Value], kind: type[ops.Alloc] = ops.Alloc) -> Value:
    """A copy of a contiguous array with a longer first axis, whose new part is not set."""
    bigger, size = one(kind(array.element_type, tuple(shape))), product(shape_of(array))
    source, target = reshape(array, [size]), reshape(bigger, [size])
    copy = region([I64], lambda k: store(target, [k], load(source, k)))
    emit(ops.For((), copy, count=size, short=True))
    return bigger


# Control flow


def require(holds: Value, exception: type[BaseException], *arguments: Any) -> None:
    emit(ops.Raise(~holds, exception, arguments, implicit=True))


def if_else(
    condition: Value, then: Body, otherwise: Body = lambda: (), rare: bool = False
) -> tuple[Value, ...]:
    if condition is TRUE or condition is FALSE:
        return tuple((then if condition is TRUE else otherwise)() or ())
    return emit(ops.If(condition, region((), then), region((), otherwise), rare))


def for_loop(
    count: Operand,
    body: Body,
    inits: Sequence[Value] = (),
    descending: bool = False,
    types: Iterable[Type] | None = None,
) -> tuple[Value, ...]:
    """`body(index, *carried)` returns the updates, then any terms to be summed."""
    block = region([I64, *(types or (init.type for init in inits))], body)
    return emit(ops.For(tuple(inits), block, count=_values([count])[0], descending=descending))


def loop_nest(counts: Sequence[Value], body: Callable[..., Any], *point: Value) -> None:
    """Emit `body(*point)` inside one loop for each count."""
    if len(point) == len(counts):
        body(*point)
    else:
        for_loop(counts[len(point)], lambda k: loop_nest(counts, body, *point, k))


def while_loop(
    body: Body, inits: Sequence[Value] = (), types: Iterable[Type] | None = None
) -> tuple[Value, ...]:
    """`body(index, *carried)` returns the updates, then whether to go on."""
    block = region([I64, *(types or (init.type for init in inits))], body)
    return emit(ops.While(tuple(inits), block))


def generic(
    extents: Sequence[Value], body: Body, iterators: Iterable[str] | str = "parallel"
) -> tuple[Value, ...]:
    kinds = (iterators,) * len(extents) if isinstance(iterators, str) else tuple(iterators)
    return emit(ops.Generic(tuple(extents), kinds, region([I64] * len(extents), body)))
