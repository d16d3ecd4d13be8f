"""Calls of functions to which the user has given rules.

Unlike the library's rules, these compute the value too, so one takes the place of the whole call.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..ir import ops
from ..ir.core import Function
from .overrides import override_of
from .ruled_calls import TypedCall
from .values import Typed


class ForwardRule(NamedTuple):
    """`emit(args, tangents)` gives the value and its tangent. A constant's tangent is None."""

    emit: Callable[[Sequence[Typed], Sequence[Typed | None]], Sequence[Typed]]


class ReverseRule(NamedTuple):
    """`record(args)` gives the value and the residuals.

    `pull_back(args, residuals, cotangent)` gives a cotangent for each argument.
    """

    record: Callable[[Sequence[Typed]], Sequence[Typed]]
    pull_back: Callable[[Sequence[Typed], Typed, Typed], Sequence[Typed]]


@dataclass(eq=False)
class CustomCall(TypedCall):
    """`constants` are the arguments that have no derivative, and `body` is what the call does."""

    owner: Hashable
    name: str
    parameters: tuple[str, ...]
    constants: frozenset[int]
    body: Function | None

    @property
    def forward_rule(self) -> ForwardRule | None:
        return override_of((self.owner, ForwardRule))

    @property
    def reverse_rule(self) -> ReverseRule | None:
        return override_of((self.owner, ReverseRule))


@dataclass(eq=False)
class Recorded(ops.Opaque):
    """Gives the last of its operands, a value that a reverse rule recorded, that rule's adjoint.

    `pull_back` takes the other operands and then the cotangent, and returns the cotangents of those
    at `inputs`.
    """

    inputs: tuple[int, ...]
    pull_back: Function


def has_reverse_rules(function: Function) -> bool:
    """Then its reverse sweep may not be linear in the cotangents, as when it clips them."""
    return any(op.reverse_rule for op in function.body.find(CustomCall))
