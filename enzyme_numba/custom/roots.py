"""`implicit`: derivatives of roots and fixed points, by the implicit function theorem."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numba import types

from ..derivatives import stacks
from ..derivatives.linear_maps import over_batch
from ..dispatch import is_variadic
from ..frontend.custom_calls import ForwardRule
from ..frontend.ruled_calls import staged
from ..frontend.translate import Frame
from ..frontend.values import NONE, Typed
from ..ir import builder as b
from ..ir.core import Value, constant, zero
from ..ir.types import F64
from ..library import arrays
from ..library.linear_systems import inv
from ..options import settings_for
from .equations import Equation, is_scalar, require_floats
from .functions import CustomFunction
from .matrix_free import MatrixFree
from .vectors import VECTOR, as_vector, from_vector, size_of


def implicit(
    solver: Any = None,
    residual: Any = None,
    fixed_point: Any = None,
    *,
    method: str = "dense",
    tol: float | None = 1e-2,
) -> Any:
    """`solver`, with the derivatives of the `x` for which `residual(x, *args)` is zero.

    Give `fixed_point` instead if `fixed_point(x, *args)` is `x`. A derivative raises if one step
    of Newton's method would move `x` by more than `tol * max(1, abs(x))`. None turns that off.
    With `method="gmres"`, no matrix is formed.
    """
    if (residual is None) == (fixed_point is None):
        raise TypeError("`implicit` takes either `residual` or `fixed_point`")
    if tol is not None and not tol > 0:
        raise ValueError(f"`tol` is a positive number or None, not {tol}")
    if method not in ("dense", "gmres"):
        raise ValueError(f'the method is "dense" or "gmres", not {method!r}')
    if solver is None:
        return partial(implicit, residual=residual, fixed_point=fixed_point, method=method, tol=tol)
    solution = CustomFunction(solver, everywhere=False)
    solution.define(_rule, residual, fixed_point, method, tol)
    return solution


def _rule(
    residual: Any, fixed_point: Any, method: str, tol: float | None, solution: CustomFunction
) -> ForwardRule:
    function = settings_for(fixed_point if residual is None else residual, {}).primal
    return ForwardRule(_Theorem(solution, Equation(function, residual is None), method, tol).emit)


def _places_of_parameters(solver: Any, equation: Equation) -> list[int] | None:
    """Which of the solver's arguments the equation takes, or None for all of them."""
    own, theirs = inspect.signature(solver.py_func), equation.function.signature
    names, wanted = list(own.parameters), list(theirs.parameters)[1:]
    if is_variadic(own) or is_variadic(theirs) or len(names) <= len(wanted):
        return None
    if {*wanted} <= {*names}:
        return [*map(names.index, wanted)]
    if all(own.parameters[name].default is not own.empty for name in names[len(wanted) :]):
        return [*range(len(wanted))]
    raise TypeError(
        f"`{equation.function.name}` has to take the solution, and then either all the arguments of"
        f" `{solver.__name__}` or some of them under the same names"
    )


class _Theorem:
    """If `r(x, p)` stays zero, then `dx = -(dr/dx)^-1 (dr/dp) dp`."""

    def __init__(
        self, solution: CustomFunction, equation: Equation, method: str, tol: float | None
    ) -> None:
        self.solution, self.equation, self.tol = solution, equation, tol
        self.places = _places_of_parameters(solution, equation)
        self.matrix_free = MatrixFree(equation) if method == "gmres" else None

    def emit(self, args: Sequence[Typed], tangents: Sequence[Typed | None]) -> list[Typed]:
        x = Frame.detached().call_or_fail(self.solution, *args)
        require_floats(x, self.solution.__name__)
        places = range(len(args)) if self.places is None else self.places
        parameters, moves = [args[k] for k in places], [tangents[k] or NONE for k in places]
        residual, change = self.equation.linearised(x, parameters, [NONE, *moves])

        solve = self._solver(x, parameters)
        if self.tol is not None:
            self._require_root(x, solve(residual))
        step = Frame.detached().call(operator.neg, solve(change))
        return [x, step if is_scalar(x) else from_vector(step, x)]

    def _solver(self, x: Typed, parameters: Sequence[Typed]) -> Callable[[Typed], Typed]:
        """What divides by `dr/dx`."""
        slope, frame = partial(self.equation.slope, x, parameters), Frame.detached()
        if is_scalar(x):
            return partial(_divided, slope(Typed.of(x.type, constant(1, x.value.type))))
        if self.matrix_free:
            return partial(self.matrix_free.solve, x, parameters)
        return partial(frame.call, np.dot, frame.call_or_fail(inv, _matrix_of(slope, size_of(x))))

    def _require_root(self, x: Typed, step: Typed) -> None:
        """The length of Newton's step, unlike the residual, does not depend on units."""
        tol = Typed.of(types.float64, constant(self.tol, F64))
        is_far = _is_far(as_vector(x), as_vector(step), tol)
        kind = "fixed point" if self.equation.is_fixed_point else "root"
        reason = (
            f"`{self.solution.__name__}` did not return a {kind} of"
            f" `{self.equation.function.name}`, so it has no derivative here. If it is close"
            " enough, give `implicit` a larger `tol`."
        )
        b.require(~is_far.value, ValueError, reason)


@staged
def _is_far(x: Any, step: Any, tol: float) -> bool:
    size, distance = 1.0, 0.0
    for k in range(len(x)):
        size, distance = max(size, abs(x[k])), max(distance, abs(step[k]))
    return distance > tol * size


def _divided(slope: Typed, residual: Typed) -> Typed:
    factors = b.cast(residual.value, F64), 1 / b.cast(slope.value, F64)
    return Typed.of(types.float64, b.apply("strong_mul", *factors))


def _matrix_of(linear: Callable[[Typed], Typed], size: Value) -> Typed:
    matrix = stacks.new_stack(types.float64, [size, size])

    def column(index: Value) -> None:
        def entry(k: Value) -> Typed:
            return Typed.of(types.float64, b.select(k.equals(index), 1.0, zero(F64)))

        stacks.set_item(
            matrix, 1, index, linear(arrays.fill_by(arrays.allocate(VECTOR, [size]), entry))
        )

    over_batch(size, column)
    return matrix
