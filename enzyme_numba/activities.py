"""Enzyme's modes, and the wrappers that say what part an argument plays in `autodiff`."""

from __future__ import annotations

from enum import Enum
from typing import Any, NamedTuple


class Mode(Enum):
    FORWARD = "Forward"
    REVERSE = "Reverse"

    __hash__ = object.__hash__  # Enum's is written in Python, and runs on each `autodiff(...)`.

    def __repr__(self) -> str:
        return self.value


Forward, Reverse = Mode.FORWARD, Mode.REVERSE


class Const(NamedTuple):
    """No derivative flows through it. A bare argument means the same."""

    value: Any


class Active(NamedTuple):
    """A number whose gradient reverse mode returns."""

    value: Any


class Duplicated(NamedTuple):
    """An argument with a shadow of the same shape and type.

    In reverse mode the shadow goes from the cotangent of the final contents to that of the initial
    ones. In forward mode it goes from the tangent of the initial contents to that of the final.
    """

    value: Any
    shadow: Any


class DuplicatedNoNeed(NamedTuple):
    """The same for an argument whose final contents the caller does not need."""

    value: Any
    shadow: Any


class BatchDuplicated(NamedTuple):
    """An argument with several shadows: a tuple of them, or an array with one in each row."""

    value: Any
    shadows: Any
