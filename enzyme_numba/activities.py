"""Enzyme's modes, and the wrappers that say what part an argument plays in `autodiff`."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import Any


class Mode(Enum):
    FORWARD = "Forward"
    REVERSE = "Reverse"

    def __repr__(self) -> str:
        return self.value


Forward, Reverse = Mode.FORWARD, Mode.REVERSE


@dataclass(eq=False, slots=True)
class Const:
    """No derivative flows through it. A bare argument means the same."""

    value: Any


@dataclass(eq=False, slots=True)
class Active:
    """A number whose gradient reverse mode returns."""

    value: Any


@dataclass(eq=False, slots=True)
class Duplicated:
    """An argument with a shadow of the same shape and type.

    In reverse mode the shadow goes from the cotangent of the final contents to that of the initial
    ones. In forward mode it goes from the tangent of the initial contents to that of the final ones.
    """

    value: Any
    shadow: Any


@dataclass(eq=False, slots=True)
class DuplicatedNoNeed(Duplicated):
    """The same for an argument whose final contents the caller does not need."""
