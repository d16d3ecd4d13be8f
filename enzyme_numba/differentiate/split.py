"""Split mode: the two sweeps as two functions, the second of which can run any number of times."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import NamedTuple

from ..analysis.aliasing import Aliases
from ..analysis.escapes import base_of
from ..ir import builder as b
from ..ir import ops
from ..ir.core import FALSE, Constant, Function, Op, Value
from ..ir.rewrite import Rewriter
from ..ir.types import ArrayType, ObjectType
from ..passes import pipeline
from .residuals import Overlaps
from .reverse import with_gradient


class Sweeps(NamedTuple):
    """`forward` also returns the residuals. `reverse` takes those, then the cotangents."""

    forward: Function
    reverse: Function
    residuals: int
    has_state: bool  # The residuals include shadows, which each run uses and leaves cleared.


def split_sweeps(
    function: Function,
    inputs: Sequence[int],
    outputs: Sequence[int],
    exposed: Container[int] | None,
) -> Sweeps:
    """Between the sweeps the caller may change the parameters that are `exposed`, and the results.

    If that is None, it changes nothing.
    """
    function = Rewriter().rewrite(function)
    count, result_count = len(function.body.args), len(function.body.yields)
    at_risk = [k for k in range(count) if k in (exposed or ())]
    with b.appending(function.body, nested=False):
        objects = (function.body.args[k] for k in at_risk)
        b.place(ops.Opaque(ops.PAUSE, tuple(x for x in objects if isinstance(x.type, ObjectType))))
    both = with_gradient(function, inputs, outputs=outputs)
    both = pipeline.run(pipeline.AFTER_DIFFERENTIATION, both)
    body, aliases = both.body, Aliases(both)
    (pause,) = (k for k, op in enumerate(body.ops) if getattr(op, "code", None) is ops.PAUSE)
    first, second = body.ops[:pause], body.ops[pause + 1 :]
    gradients, seeds = body.yields[result_count:], body.args[count:]
    second = [*_fresh_shadows(first, aliases), *second]
    made = {value for op in second for value in op.results}
    used = [*(value for op in second for value in (*op.operands, *op.captures())), *gradients]
    residuals = [
        x for x in dict.fromkeys(used) if not (x in made or x in seeds or isinstance(x, Constant))
    ]
    reread = set().union(*map(aliases.read_by, second)) if exposed is not None else set()
    written = set().union(*map(aliases.written_by, first))
    changed = set().union(*map(aliases.written_by, second))
    overlaps = Overlaps(residuals, aliases, changed)
    kept = [*residuals, FALSE] if overlaps.places else residuals

    def is_reread(value: Value) -> bool:
        return isinstance(value.type, ArrayType) and not reread.isdisjoint(aliases.roots[value])

    def forward(*given: Value) -> list[Value]:
        copier = Rewriter()
        copier.copies.update(zip(body.args, given))
        saved = [k for k in at_risk if is_reread(body.args[k])]
        copier.copies.update({body.args[k]: b.copy_of(given[k]) for k in saved})
        copier.run(first)
        for k in saved:
            if body.args[k] in written:
                b.copy_elements(given[k], copier[body.args[k]])
        results = (
            b.copy_of(copier[x]) if is_reread(x) else copier[x] for x in body.yields[:result_count]
        )
        return [*results, *copier.all(kept)]

    def reverse(*given: Value) -> Sequence[Value]:
        copier = Rewriter()
        own = overlaps.shown(given, given[len(residuals)]) if overlaps.places else given
        copier.copies.update((*zip(residuals, own), *zip(seeds, given[len(kept) :])))
        copier.run(second)
        return copier.all(gradients)

    return Sweeps(
        b.function(function.name, [arg.type for arg in body.args[:count]], forward),
        b.function(function.name, [value.type for value in (*kept, *seeds)], reverse),
        len(kept),
        not changed.isdisjoint(aliases.reach(residuals)),
    )


def _fresh_shadows(first: Sequence[Op], aliases: Aliases) -> list[Op]:
    """The ops of the forward sweep that only make arrays for the reverse one, or views of them."""

    def only_names(op: Op) -> bool:
        return isinstance(op, ops.Alloc | ops.Alias | ops.Dim)

    in_use = aliases.reach(value for op in first if not only_names(op) for value in op.uses())
    return [
        op
        for op in first
        if isinstance(op, ops.Alloc | ops.Alias) and in_use.isdisjoint(aliases.roots[op.result])
        if isinstance(base_of(op.result).owner, ops.Alloc)
    ]
