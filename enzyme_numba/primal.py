"""The function that is being differentiated, whatever form the user gave it in."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .errors import refusal
from .frontend.translate import Frame
from .frontend.values import NumbaType, Typed
from .ir import builder as b
from .ir.core import Location
from .structures import has_floats, is_transparent

_PLAIN = "{} floats, or arrays, tuples, lists or records of them."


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
            if hasattr(self.callee, "inline"):  # It is a derivative.
                return self.callee.inline(args)
            return Frame.detached().call_or_fail(self.callee, *args)

    def require_differentiable(self, position: int, type_: NumbaType) -> None:
        name = self.parameter_name(position)
        if not is_transparent(type_):
            raise refusal(
                self.location,
                f"cannot differentiate with respect to `{name}`, which is {type_}.",
                _PLAIN.format("Pass"),
            )
        if not has_floats(type_):
            raise TypeError(
                f"cannot differentiate with respect to `{name}`, which is {type_}."
                " Pass a float or an array of floats."
            )

    def changes_list(self, position: int) -> str:
        name = self.parameter_name(position)
        reason = f"`{self.name}` changes the list `{name}`, which is being differentiated."
        return str(refusal(self.location, reason, "Change a copy of it, or pass an array instead."))

    def require_plain_result(self, type_: NumbaType) -> None:
        if not is_transparent(type_):
            raise refusal(
                self.location,
                f"cannot differentiate a result that is {type_}.",
                _PLAIN.format("Return"),
            )
