"""The function that is being differentiated, whatever form the user gave it in."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from numba import types

from .errors import refusal
from .frontend.translate import Frame
from .frontend.values import NumbaType, Typed, is_array, is_number, is_singleton
from .ir import builder as b
from .ir.core import Location


def _leaves(type_: NumbaType) -> Iterator[NumbaType]:
    if isinstance(type_, types.BaseTuple):
        for member in type_:
            yield from _leaves(member)
    else:
        yield type_


def _is_plain(type_: NumbaType) -> bool:
    return is_number(type_) or is_array(type_) or is_singleton(type_) or type_ == types.unicode_type


@dataclass(frozen=True)
class Primal:
    """`callee` is anything that Numba can call, and `source` the Python function behind it."""

    callee: Any
    source: Any

    @property
    def name(self) -> str:
        return self.source.__name__

    @property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.source, follow_wrapped=False)

    def parameter_name(self, position: int) -> str:
        *named, last = self.signature.parameters.values()
        if last.kind is last.VAR_POSITIONAL and position >= len(named):
            return f"{last.name}[{position - len(named)}]"
        return [*named, last][position].name

    @property
    def location(self) -> Location:
        code = self.source.__code__
        return Location(code.co_filename, code.co_firstlineno)

    def inline(self, args: Sequence[Typed]) -> Typed:
        with b.located(self.location):
            return Frame.detached().call_or_fail(self.callee, *args)

    def require_differentiable(self, position: int, type_: NumbaType) -> None:
        name, leaves = self.parameter_name(position), list(_leaves(type_))
        if not all(map(_is_plain, leaves)):
            raise refusal(
                self.location,
                f"cannot differentiate with respect to `{name}`, which is {type_}.",
                "Pass floats, arrays of them, or tuples of those.",
            )
        kinds = [leaf.dtype if is_array(leaf) else leaf for leaf in leaves]
        if not any(isinstance(kind, types.Float | types.Complex) for kind in kinds):
            raise TypeError(
                f"cannot differentiate with respect to `{name}`, which is {type_}."
                " Pass a float or an array of floats."
            )

    def require_plain_result(self, type_: NumbaType) -> None:
        if not all(map(_is_plain, _leaves(type_))):
            raise refusal(
                self.location,
                f"cannot differentiate a result that is {type_}.",
                "Return floats, arrays of them, or tuples of those.",
            )
