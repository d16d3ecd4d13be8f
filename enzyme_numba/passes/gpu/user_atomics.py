"""Brings a kernel's atomics into forms that have derivatives, or refuses them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ...analysis.activity import Activity
from ...analysis.aliasing import Aliases
from ...analysis.collisions import Collisions
from ...errors import UnsupportedError, refusal
from ...ir import builder as b
from ...ir import ops
from ...ir.core import Function, Op, Value
from ...ir.rewrite import Rewriter
from ...ir.types import is_float
from ..dead_code import keep_only
from .convergence import converge_again

_EXTREMES = {"max", "min", "nanmax", "nanmin"}
_SPLIT = "Split the kernel into two launches, and record them on a `Tape`."


def form_atomic_accumulations(function: Function) -> Function:
    """An atomic addition whose result nobody looks at is free to be reordered and combined."""
    uses = Counter(function.body.uses())
    for op in function.body.find(ops.Atomic):
        if op.name == "add" and not uses[op.result]:
            op.results = ()
            op.replace_with(op.as_kind(ops.Accumulate, value=op.args[0]))
    return function


def resolve_active_atomics(
    function: Function, inputs: Sequence[int], outputs: Sequence[int]
) -> Function:
    args = function.body.args
    activity = Activity(function, [args[k] for k in inputs], [args[k] for k in outputs])
    uses, has_new_barriers = Counter(function.body.uses()), False
    for launch in function.body.find(ops.Launch):
        atomics = launch.body.find(ops.Atomic)
        if ordering := [op for op in atomics if uses[op.result]]:
            _require_no_handover(launch, ordering[0], activity)
        active = [op for op in atomics if activity.is_active(op.array)]
        for op in active:
            _require_extreme(op, uses)
        collisions = Collisions(activity.aliases)
        local = [op for op in active if not collisions.between_blocks(op)]
        spanning = [op for op in active if op not in local]
        for op in spanning:
            _require_only_use(op, launch, collisions)
        if spanning:
            _give_to_winners(launch, spanning, activity.aliases)
        for op in local:
            Rewriter.replace(op, lambda: _contest_in_block(op))
        has_new_barriers |= bool(local)
    return converge_again(function) if has_new_barriers else function


def _require_no_handover(launch: ops.Launch, atomic: ops.Atomic, activity: Activity) -> None:
    """With a lock or a counter, threads can pass values on in an order that we cannot reverse."""
    collisions = Collisions(activity.aliases)
    reads = [op for op in launch.body.find(ops.Load) if activity.is_active(op.array)]
    for write in launch.body.find(ops.Write):
        if any(collisions.between_threads(read, write) for read in reads):
            reason = (
                f"cannot differentiate a kernel that uses the result of `atomic.{atomic.name}` and"
                " in which one thread may read what another has written."
            )
            raise refusal(atomic.location, reason, _SPLIT)


def _require_extreme(op: ops.Atomic, uses: Counter[Value]) -> None:
    if uses[op.result] or op.name not in _EXTREMES:
        way_out = "Use `atomic.add`, `max` or `min`, and drop the result."
        raise _refusal(op, "what it gives depends on the order in which threads run", way_out)


def _require_only_use(op: ops.Atomic, launch: ops.Launch, collisions: Collisions) -> None:
    for other in launch.body.find(ops.Access):
        is_alike = isinstance(other, ops.Atomic) and other.name == op.name
        if not is_alike and collisions.at_all(op, other):
            raise _refusal(op, "the kernel also uses its element for something else", _SPLIT)


def _refusal(op: ops.Atomic, reason: str, way_out: str) -> UnsupportedError:
    return refusal(op.location, f"cannot differentiate this `atomic.{op.name}`: {reason}.", way_out)


def _equal(x: Value, y: Value) -> Value:
    return b.apply("detach", x).equals(b.apply("detach", y))


def _contest_in_block(op: ops.Atomic) -> Sequence[Value]:
    """The atomic only finds the extreme. A thread that holds it stores it, with its derivative."""
    (value,), before = op.args, b.load(op.array, *op.indices)
    b.emit(ops.Barrier())
    b.emit(op.but(args=(b.apply("detach", value),)))
    b.emit(ops.Barrier())
    best = b.load(op.array, *op.indices)
    b.emit(ops.Barrier())
    wins = _equal(value, best) & ~_equal(value, before)
    b.if_else(wins, lambda: b.store(op.array, op.indices, value))
    b.emit(ops.Barrier())
    return [before]


def _give_to_winners(launch: ops.Launch, extremes: Sequence[ops.Atomic], aliases: Aliases) -> None:
    """A trial launch finds the extremes. Threads that hold one then simply store it."""
    host = launch.parent
    with b.inserting(host, host.ops.index(launch)):
        written = [array for array in launch.captures() if aliases.writes_to(launch, array)]
        trial = _Trial({array: b.copy_of(array) for array in written}, extremes)
        trial.run([launch])
        (body,) = host.ops[-1].regions
    aliases = Aliases(Function("trial", host))
    keep_only(body, trial.wanted, aliases)
    collisions, sums = Collisions(aliases), body.find(ops.Accumulate)
    if any(is_float(x.value.type) and collisions.between_threads(x, x) for x in sums):
        reason = "its value comes from atomic additions, which round differently each time"
        raise _refusal(extremes[0], reason, _SPLIT)
    for op in extremes:

        def store_if_best() -> Sequence[Value]:
            best = b.load(trial[op.array], *op.indices)
            b.if_else(_equal(op.args[0], best), lambda: b.store(op.array, op.indices, op.args[0]))
            return [best]

        Rewriter.replace(op, store_if_best)


class _Trial(Rewriter):
    def __init__(self, copies: dict[Value, Value], extremes: Sequence[Op]) -> None:
        super().__init__()
        self.copies, self.extremes, self.wanted = copies, extremes, list[Op]()

    def visit(self, op: Op) -> Sequence[Value]:
        results = super().visit(op)
        if op in self.extremes:
            self.wanted.append(b.open_blocks()[-1].ops[-1])
        return results
