"""The derivative of one call as a linear map, to be applied to many directions in a loop.

The loop runs in vector lanes where it can, and what the directions share is then done once.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..analysis.aliasing import Aliases
from ..differentiate.duals import nothing_like
from ..differentiate.forward import with_tangents
from ..differentiate.reverse import with_gradient
from ..differentiate.split import Sweeps, split_sweeps
from ..frontend.custom_calls import has_reverse_rules
from ..ir import builder as b
from ..ir import ops
from ..ir.core import Function, Value
from ..ir.rewrite import Rewriter
from ..ir.types import I64, ArrayType, holds_floats
from ..passes import pipeline
from ..passes.extremes import isolate_extremes
from ..passes.overlap_guard import writers_in
from ..passes.weak_zero import weaken_zeros
from .outlines import outlines_of

Map = Callable[[Sequence[Value]], Sequence[Value]]


class Linearised(NamedTuple):
    """The results of the call, and what emits its derivative for one set of seeds."""

    results: Sequence[Value]
    apply: Map


class Problem(NamedTuple):
    """`outputs` are places among the function's results."""

    function: Function
    parts: Sequence[Value]
    inputs: Sequence[int]
    outputs: Sequence[int]
    strong_zero: bool
    needs_results: bool = True  # Or else only their shapes.

    def emit(self, derivative: Function, args: Sequence[Value]) -> Sequence[Value]:
        derivative = derivative if self.strong_zero else weaken_zeros(derivative)
        return Rewriter().inline(derivative.body, args)

    def outlines(self) -> Sequence[Value] | None:
        return outlines_of(self.function, dict(enumerate(self.parts)))

    def reversed(self) -> Function:
        function = isolate_extremes(self.function, self.inputs, slice(None))
        function = with_gradient(function, self.inputs, outputs=self.outputs)
        return pipeline.run(pipeline.AFTER_DIFFERENTIATION, function)

    def split(self, exposed: Sequence[int] | None = None) -> Sweeps:
        function = isolate_extremes(self.function, self.inputs, slice(None))
        return split_sweeps(function, self.inputs, self.outputs, exposed)


def over_batch(count: Value, body: Callable[[Value], None]) -> None:
    b.emit(ops.For((), b.region([I64], body), count=count, batch=True))


def pushforward(problem: Problem) -> Linearised | None:
    """None if the function has effects, and its pullback has a state or may not be linear."""
    function, inputs, outputs = problem.function, problem.inputs, problem.outputs
    if can_run_again(function):
        floats = [k for k, x in enumerate(function.body.yields) if holds_floats(x.type)]
        results, again = _running_again(problem, with_tangents(function, inputs))

        def push(seeds: Sequence[Value]) -> list[Value]:
            tangents = dict(zip(floats, again(seeds)))
            return [tangents[k] for k in outputs]

        return Linearised(results, push)
    # The pullback is linear, so its own pullback pushes forward, and the effects stay on the tape.
    if has_reverse_rules(function) or (sweeps := problem.split()).has_state:
        return None
    results, residuals = _forward_sweep(problem, sweeps)
    linear = pipeline.run(pipeline.BEFORE_DIFFERENTIATION, sweeps.reverse)
    cotangents = range(sweeps.residuals, len(linear.body.args))
    transposed = Problem(linear, (), cotangents, range(len(inputs)), problem.strong_zero).reversed()

    def push_through_tape(seeds: Sequence[Value]) -> Sequence[Value]:
        anywhere = [nothing_like(results[k]) for k in outputs]
        return problem.emit(transposed, [*residuals, *anywhere, *seeds])[len(inputs) :]

    return Linearised(results, push_through_tape)


def pullback(problem: Problem) -> Linearised:
    sweeps = problem.split()
    if sweeps.has_state and can_run_again(problem.function):  # Lanes could not share that state.
        return _running_again(problem, problem.reversed())
    results, residuals = _forward_sweep(problem, sweeps)
    return Linearised(results, lambda seeds: problem.emit(sweeps.reverse, [*residuals, *seeds]))


def _forward_sweep(problem: Problem, sweeps: Sweeps) -> tuple[Sequence[Value], Sequence[Value]]:
    found, count = problem.emit(sweeps.forward, problem.parts), len(problem.function.body.yields)
    return found[:count], found[count:]


def can_run_again(function: Function) -> bool:
    """Whether its only effects are on arrays that it is given, for which copies can stand in."""
    written = writers_in(function, Aliases(function))
    plain = all(isinstance(arg.type, ArrayType) for arg in function.body.args if arg in written)
    return plain and not any(op.effects().external for op in function.body.walk())


def _running_again(problem: Problem, derivative: Function) -> Linearised:
    """`derivative` takes seeds after the arguments, and returns their image after the results."""
    function, parts = problem.function, problem.parts
    written = writers_in(function, Aliases(function))
    before = {k: b.copy_of(parts[k]) for k, arg in enumerate(function.body.args) if arg in written}
    outlines = None if problem.needs_results or before else problem.outlines()
    results = Rewriter().inline(function.body, parts) if outlines is None else outlines

    def apply(seeds: Sequence[Value]) -> Sequence[Value]:
        args = [b.copy_of(before[k]) if k in before else part for k, part in enumerate(parts)]
        return problem.emit(derivative, [*args, *seeds])[len(results) :]

    return Linearised(results, apply)
