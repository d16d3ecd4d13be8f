"""Runs a function and its derivatives again and again, and leaves no trace."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numba import _helperlib

from ..api import Argnums, jvp, vjp
from ..options import settings_for
from .elements import Elements, Vector, copied


@contextmanager
def same_random_numbers() -> Iterator[Callable[[], None]]:
    """Gives what takes Numba's generators back to where they are now, as does the end."""
    generators = _helperlib.rnd_get_np_state_ptr(), _helperlib.rnd_get_py_state_ptr()
    states = [*map(_helperlib.rnd_get_state, generators)]

    def rewind() -> None:
        for generator, state in zip(generators, states):
            _helperlib.rnd_set_state(generator, state)

    try:
        yield rewind
    finally:
        rewind()


class VectorFunction:
    """`f` from a vector of inputs to one of outputs. Every run starts from the same state."""

    def __init__(
        self,
        f: Any,
        args: tuple[Any, ...],
        argnums: Argnums | None,
        options: dict[str, Any],
        rewind: Callable[[], None],
    ) -> None:
        self.f, self.options, self.rewind = f, options, rewind
        self.primal = settings_for(f, options).primal
        self.primal.signature.bind(*args)
        self.chosen = self._chosen(args, argnums)
        self.inputs = Elements(args, {k: self.primal.parameter_name(k) for k in self.chosen})
        self.point = self.inputs.vector(args)
        result = self.primal.callee(*self.arguments(self.point))
        self.outputs = Elements(result, "result")
        if not self.outputs.leaves:
            raise TypeError(f"`{self.primal.name}` returns no floats, so there is nothing to check")
        self.centre = self.outputs.vector(result)

    def _chosen(self, args: tuple[Any, ...], argnums: Argnums | None) -> tuple[int, ...]:
        floats = [k for k, arg in enumerate(args) if Elements(arg, "").leaves]
        given = floats if argnums is None else np.atleast_1d(argnums).tolist()
        if not given or not all(-len(args) <= k < len(args) for k in given):
            raise TypeError(f"`{self.primal.name}` has no arguments with floats at {argnums}")
        chosen = tuple(sorted({k % len(args) for k in given}))
        for k in (k for k in chosen if k not in floats):
            name = self.primal.parameter_name(k)
            raise TypeError(f"`{name}` holds no floats. Pass a float or an array of floats.")
        return chosen

    def arguments(self, point: Vector) -> tuple[Any, ...]:
        self.rewind()
        return copied(self.inputs.value(point))

    def __call__(self, point: Vector) -> Vector:
        """NaN where a step has left the domain."""
        try:
            return self.outputs.vector(self.primal.callee(*self.arguments(point)))
        except Exception:
            return np.full(self.outputs.size, np.nan)

    def push_forward(self, direction: Vector) -> Vector:
        dense = self.inputs.value(direction)
        tangents = [x if k in self.chosen else None for k, x in enumerate(dense)]
        return self.outputs.vector(
            jvp(self.f, self.arguments(self.point), tangents, **self.options)[1]
        )

    def pull_back(self, weights: Vector) -> Vector:
        args = self.arguments(self.point)
        _, pullback = vjp(self.f, *args, argnums=self.chosen, **self.options)
        return self.inputs.vector(dict(zip(self.chosen, pullback(self.outputs.value(weights)))))
