"""The equation that a solver solves, and its derivatives at a solution."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass

from numba import types

from ..derivatives.tangent import Tangent
from ..frontend.translate import Frame
from ..frontend.values import NONE, Typed, is_array, is_number
from ..ir import builder as b
from ..primal import Primal
from ..structures import has_floats, leaf_types
from .vectors import as_vector, from_vector, size_of


@dataclass(frozen=True)
class Equation:
    """`function(x, *parameters)` is zero, or `x` if it `is_fixed_point`."""

    function: Primal
    is_fixed_point: bool

    def linearised(
        self, x: Typed, parameters: Sequence[Typed], tangents: Sequence[Typed]
    ) -> tuple[Typed, Typed]:
        """The residual, and its derivative along the tangents of `x` and the parameters.

        They are numbers if `x` is a real one, and otherwise vectors.
        """
        given = [Typed.tuple_of([x, *parameters]), Typed.tuple_of(tangents)]
        value, change = Tangent(self.function, strong_zero=True).stage(given).members()
        require_floats(value, self.function.name)
        if not (is_scalar(x) and is_scalar(value)):
            reason = f"`{self.function.name}` does not return one number for each unknown"
            b.require(size_of(value).equals(size_of(x)), ValueError, reason)
        value, change = (self._as_equations(found, x) for found in (value, change))
        return self._less(value, x), self._less(change, tangents[0])

    def slope(self, x: Typed, parameters: Sequence[Typed], direction: Typed) -> Typed:
        """The derivative of the residual along a direction of `x`, held in the same way."""
        tangent = direction if is_scalar(x) else from_vector(direction, x)
        return self.linearised(x, parameters, [tangent, *[NONE] * len(parameters)])[1]

    @staticmethod
    def _as_equations(value: Typed, x: Typed) -> Typed:
        if not is_scalar(x):
            return as_vector(value)
        return (
            value
            if is_scalar(value)
            else Typed.of(types.float64, b.load(as_vector(value).value, 0))
        )

    def _less(self, value: Typed, x: Typed) -> Typed:
        if not self.is_fixed_point or x.type == NONE.type:
            return value
        return Frame.detached().call(operator.sub, value, self._as_equations(x, x))


def is_scalar(value: Typed) -> bool:
    return isinstance(value.type, types.Float)


def require_floats(value: Typed, name: str) -> None:
    if not all(has_floats(x) and (is_number(x) or is_array(x)) for x in leaf_types(value.type)):
        raise TypeError(
            f"`implicit` needs floats, or arrays or tuples of them, but `{name}` returns"
            f" {value.type}"
        )
