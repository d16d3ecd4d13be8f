"""Checks what a user's rule returns, and that it leaves the arguments alone."""

from __future__ import annotations

from collections.abc import Callable

from numba import types

from ..errors import UnsupportedError, refusal
from ..frontend.casts import convert
from ..frontend.values import (
    NotModelled,
    NumbaType,
    Typed,
    is_array,
)
from ..ir import builder as b
from ..ir.core import Value
from ..ir.types import I64, ArrayType, holds_floats
from ..library import arrays
from .duals import nothing_like


def anywhere(test: Callable[..., Value], *values: Value) -> Value:
    """Whether it holds for these numbers, or at some place in these arrays."""
    if not isinstance(values[0].type, ArrayType):
        return test(*values)

    def count(*_: Value) -> list[Value]:
        return [b.cast(test(*map(b.element, values)), I64)]

    return b.generic(b.shape_of(values[0]), count, "reduction")[0] > 0


def writing_refusal(name: str, parameter: str) -> UnsupportedError:
    return refusal(
        b.current_location(),
        f"cannot differentiate the call to `{name}`: it writes to `{parameter}`, and its rule says"
        " nothing of that.",
        "Let it return a new array, or list the argument in `nondiff_argnums` if it is workspace.",
    )


def require_unchanged(before: Value, after: Value, name: str, parameter: str) -> None:
    changed = anywhere(lambda x, y: x.differs(y) & (x.equals(x) | y.equals(y)), before, after)
    b.require(~changed, UnsupportedError, *writing_refusal(name, parameter).args)


def _require_structure(wanted: NumbaType, given: NumbaType, name: str) -> None:
    if isinstance(wanted, types.BaseTuple):
        fits = isinstance(given, types.BaseTuple) and len(given) == len(wanted)
    else:
        fits = not is_array(wanted) or (is_array(given) and given.ndim == wanted.ndim)
    if not fits:
        raise TypeError(f"{name} is {given}, which is not like {wanted}")


def converted(type_: NumbaType, value: Typed, name: str) -> Typed:
    """With new arrays."""
    _require_structure(type_, value.type, name)
    if isinstance(type_, types.BaseTuple):
        pairs = zip(type_, value.members())
        return Typed.joining(type_, (converted(*pair, name) for pair in pairs))
    try:
        return arrays.copy(value, type_) if is_array(type_) else convert(value, type_)
    except NotModelled:
        raise TypeError(f"{name} is {value.type}, which is not like {type_}") from None


def shaped_like(primal: Typed, derivative: Typed, name: str) -> Typed:
    """In the types of `primal`. None is zero."""
    if derivative.type == types.none or not any(holds_floats(x.type) for x in primal.parts):
        return Typed(primal.type, tuple(map(nothing_like, primal.parts)))
    _require_structure(primal.type, derivative.type, name)
    if isinstance(primal.type, types.BaseTuple):
        pairs = zip(primal.members(), derivative.members())
        return Typed.joining(primal.type, (shaped_like(*pair, name) for pair in pairs))
    if is_array(primal.type):
        same = b.all_of(map(Value.equals, primal.shape, derivative.shape))
        b.require(same, ValueError, f"{name} has the wrong shape")
    return converted(primal.type, derivative, name)
