"""How the rules for LAPACK's functions are declared, and the helpers that they share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import njit, types
from numpy.typing import NDArray

from ..frontend.ruled_calls import NoDerivative, Rule, RuledFunction, staged
from ..frontend.values import Typed, is_array
from . import arrays

Array = NDArray[Any]
Code = Callable[..., Any]
_BLOCK = 64  # Rows that a triangular solve takes at a time.


def matrix_rule(
    tangent: Code, cotangents: Code | None = None, real_only: str = "", linear_in: int | None = None
) -> Callable[[Code], Any]:
    """Decorates a function of arrays and options, which have no tangents, with its rules.

    They are `tangent(*args, result, *array_tangents)` and `cotangents(*args, result, cotangent)`.
    `real_only` names the function to the user, if the rules do not hold for complex matrices.
    """
    emit_tangent, emit_cotangents = staged(tangent), cotangents and staged(cotangents)

    def forward(args: Sequence[Typed], result: Typed, tangents: Sequence[Typed | None]) -> Typed:
        if real_only and isinstance(args[0].type.dtype, types.Complex):
            raise NoDerivative(f"`{real_only}` of a complex matrix")
        dense = (
            own or arrays.allocate(arg.type.copy(layout="C"), arg.shape, zeroed=True)
            for arg, own in zip(args, tangents)
            if is_array(arg.type)
        )
        return emit_tangent(*args, result, *dense)

    reverse = emit_cotangents and (lambda args, *rest: emit_cotangents(*args, *rest))
    return lambda function: RuledFunction(function, Rule(forward, reverse, linear_in))


@njit
def as_columns(x: Array) -> Array:
    """A matrix, or a vector as a matrix of one column."""
    return x.copy().reshape(len(x), x.size // max(len(x), 1))


@njit
def mirrored(a: Array) -> Array:
    """The symmetric matrix with this lower triangle."""
    full = np.empty(a.shape, a.dtype)
    for i in range(len(a)):
        for j in range(len(a)):
            full[i, j] = a[max(i, j), min(i, j)]
    return full


@njit
def solve_lower(lower: Array, b: Array) -> Array:
    """Forward substitution, for which Numba has no call. Products do most of a large one."""
    x = b.copy()
    for start in range(0, len(x), _BLOCK):
        stop = min(start + _BLOCK, len(x))
        if start:
            x[start:stop] -= lower[start:stop, :start].copy() @ x[:start].copy()
        for i in range(start, stop):
            for k in range(start, i):
                for j in range(x.shape[1]):
                    x[i, j] -= lower[i, k] * x[k, j]
            for j in range(x.shape[1]):
                x[i, j] /= lower[i, i]
    return x
