"""Skips the arithmetic on an adjoint whenever the branch that it comes from was not taken."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ..analysis.aliasing import Aliases
from ..analysis.costs import own_cost
from ..analysis.polynomials import Polynomials
from ..ir import builder as b
from ..ir import ops
from ..ir.core import Constant, Function, Op, Value, is_zero, zero
from ..ir.rewrite import Rewriter
from ..ir.types import is_float

_LEAST_SAVED = 10


def skip_idle_adjoints(function: Function) -> Function:
    """The branches that it makes are `optional`, so no later pass may rely on their conditions."""
    aliases = Aliases(function)
    for branch in function.body.find(ops.If):
        for idle in branch.regions if branch.parent.owner else ():
            zeros = {result for result, x in zip(branch.results, idle.yields) if is_zero(x)}
            work = _idle_work(branch, zeros, aliases) if zeros else []
            if sum(map(own_cost, work)) >= _LEAST_SAVED:
                _make_optional(work, branch.condition, when=idle is branch.otherwise)
    return function


def _has_neighbours(op: ops.Accumulate) -> bool:
    """Lanes merge a stencil's additions to one row, but only outside branches."""
    row = (x for x in op.parent.ops if isinstance(x, ops.Accumulate) and x.array is op.array)
    places = {x.indices[-1] for x in row if x.indices and x.indices[:-1] == op.indices[:-1]}
    return sum(Polynomials()[place].number is None for place in places) > 1


def _is_idle(op: Op, zeros: set[Value]) -> bool:
    """Whether it gives zero, or does nothing, where these values are zero."""
    if isinstance(op, ops.Accumulate):
        return op.value in zeros and not _has_neighbours(op)
    if isinstance(op, ops.Select):
        arms: Sequence[Value] = (op.if_true, op.if_false)
    elif type(op) is ops.Cast:
        arms = (op.value,) if is_float(op.type) else ()
    elif isinstance(op, ops.Apply) and op.name in ("plus", "neg"):
        arms = op.args
    elif isinstance(op, ops.Apply) and op.name == "mul":
        factor = op.args[1]
        return op.args[0] in zeros and isinstance(factor, Constant) and factor.number * 0 == 0
    else:
        return isinstance(op, ops.Apply) and op.name == "strong_mul" and bool(zeros & {*op.args})
    return bool(zeros & {*arms}) and all(arm in zeros or is_zero(arm) for arm in arms)


def _idle_work(branch: ops.If, zeros: set[Value], aliases: Aliases) -> list[Op]:
    """Ops that can all wait for the last of them, and the arithmetic that only they need."""
    block, work, added_to = branch.parent, list[Op](), set[Value]()
    later, waiting = block.ops[block.ops.index(branch) + 1 :], set[Value]()
    for op in later:
        if _is_idle(op, zeros):
            work.append(op)
            zeros.update(op.results)
            waiting.update(op.results)
            added_to |= aliases.written_by(op)
        elif not waiting.isdisjoint(op.uses()) or (
            not isinstance(op, ops.Accumulate)
            and added_to & (aliases.read_by(op) | aliases.written_by(op))
        ):
            break
    outside = Counter(block.uses()) - Counter(x for op in work for x in op.operands)
    for op in reversed(block.ops[: block.ops.index(work[-1])] if work else []):
        if isinstance(op, ops.Apply | ops.Select) and op not in work and not outside[op.result]:
            work.append(op)
            outside -= Counter(op.operands)
    return sorted(work, key=block.ops.index)


def _make_optional(work: list[Op], condition: Value, when: bool) -> None:
    block = work[0].parent
    position = block.ops.index(work[-1]) + 1 - len(work)
    block.ops = [op for op in block.ops if op not in work]
    used = set(block.uses())
    leaving = [result for op in work for result in op.results if result in used]

    def run() -> Sequence[Value]:
        (copier := Rewriter()).run(work)
        return copier.all(leaving)

    with b.inserting(block, position):
        arms = b.region((), run), b.region((), lambda: [zero(x.type) for x in leaving])
        found = b.emit(ops.If(condition if when else ~condition, *arms, optional=True))
    results = dict(zip(leaving, found))
    block.substitute(lambda value: results.get(value, value))
