"""Adds a version for points in three dimensions to code that takes lengths of short rows.

Their length is not part of an array's type. Once it is known, the loops along the rows unroll, the
temporaries become numbers, and the loops around them can run in lanes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache

from ..analysis.costs import size
from ..analysis.ranges import axes_of, conditions_holding
from ..ir import builder as b
from ..ir import ops
from ..ir.core import Function, Op, Value, constant, number_of
from ..ir.folding import arguments_of
from ..ir.rewrite import Rewriter

_DIMENSIONS = 3
_LARGEST = 2000  # Beyond this, compiling twice would try the user's patience.

Transform = Callable[[Function], Function]
_Axis = tuple[int, int]  # The position of a parameter, and one of its axes.


def with_version_for_points(function: Function, prepare: Transform, finish: Transform) -> Function:
    """`finish(prepare(function))`. The result may have more parameters, after the function's."""
    prepared = prepare(function)
    axes = _axes_of_points(prepared) if size(prepared.body) <= _LARGEST else []
    general = finish(prepared)
    if not axes:
        return general
    special = finish(prepare(_Fixer(function, axes).rewrite(function)))

    def body(*args: Value) -> Sequence[Value]:
        fits = b.all_of(b.shape_of(args[k])[axis].equals(_DIMENSIONS) for k, axis in axes)
        return b.if_else(
            fits,
            lambda: Rewriter().inline(special.body, args),
            lambda: Rewriter().inline(general.body, args),
        )

    return b.function(function.name, [arg.type for arg in general.body.args], body)


def _axes_of_points(function: Function) -> list[_Axis]:
    parameters, found, others = function.body.args, set[_Axis](), list[set[_Axis]]()
    for op in (x for top in function.body.ops if not _has_versions(top) for x in top.walk()):
        counts = [count for _, count in axes_of(op) if count is not None]
        if len(counts) == 1 and any(isinstance(outer, ops.Loop) for outer in op.ancestors()):
            axes = {(parameters.index(x.array), x.axis) for x in _lengths_in(counts[0], parameters)}
            if _takes_a_length(op) and any(parameters[k].array_type.ndim > 1 for k, _ in axes):
                found |= axes
            elif isinstance(op, ops.Generic):
                others.append(axes)
    return sorted(found.union(*(axes for axes in others if axes & found)))


def _has_versions(op: Op) -> bool:
    """An inner derivative may have them already."""
    tests = conditions_holding(op.then) if isinstance(op, ops.If) else ()
    return any(test.name == "eq" and number_of(test.args[1]) == _DIMENSIONS for test, _ in tests)


def _lengths_in(count: Value, parameters: Sequence[Value]) -> Iterator[ops.Dim]:
    """Those that a broadcast chooses between."""
    if isinstance(op := count.owner, ops.Select):
        for arm in (op.if_true, op.if_false):
            yield from _lengths_in(arm, parameters)
    elif isinstance(op, ops.Dim) and op.array in parameters:
        yield op


def _takes_a_length(loop: Op) -> bool:
    """A plain loop has no temporaries, and gains only where a root follows, as in a force law."""

    @cache  # Sums may share their terms.
    def is_square(term: Value) -> bool:
        parts = arguments_of(term, "add") or arguments_of(term, "plus")
        return any(map(is_square, parts)) or len(set(arguments_of(term, "mul"))) == 1

    has_root = any(getattr(op, "name", None) == "sqrt" for op in loop.parent.ops)
    return any(map(is_square, loop.regions[0].yields)) and (
        has_root or isinstance(loop, ops.Generic)
    )


class _Fixer(Rewriter):
    def __init__(self, function: Function, axes: Sequence[_Axis]) -> None:
        super().__init__()
        self.fixed = {(function.body.args[k], axis) for k, axis in axes}

    def visit(self, op: Op) -> Sequence[Value]:
        if isinstance(op, ops.Dim) and (op.array, op.axis) in self.fixed:
            return [constant(_DIMENSIONS)]
        return super().visit(op)
