"""Brings a kernel's atomics into forms that have derivatives, or refuses them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ...analysis.activity import Activity
from ...analysis.aliasing import Aliases
from ...analysis.collisions import Collisions
from ...errors import refusal
from ...ir import builder as b
from ...ir import ops
from ...ir.core import Function, Op, Value
from ...ir.rewrite import Rewriter
from ..dead_code import keep_only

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
    uses = Counter(function.body.uses())
    for launch in function.body.find(ops.Launch):
        atomics = launch.body.find(ops.Atomic)
        if ordering := [op for op in atomics if uses[op.result]]:
            _require_no_handover(launch, ordering[0], activity)
        active = [op for op in atomics if activity.is_active(op.array)]
        for op in active:
            _require_plain_extreme(op, launch, uses, activity.aliases)
        if active:
            _give_to_winners(launch, active, activity.aliases)
    return function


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


def _require_plain_extreme(
    op: ops.Atomic, launch: ops.Launch, uses: Counter[Value], aliases: Aliases
) -> None:
    reason = f"cannot differentiate this `atomic.{op.name}`"
    if uses[op.result] or op.name not in _EXTREMES:
        reason += ": what it gives depends on the order in which threads run."
        raise refusal(op.location, reason, "Use `atomic.add`, `max` or `min`, and drop the result.")
    accesses = (x for x in launch.body.find(ops.Access) if aliases.may_alias(x.array, op.array))
    alike = all(isinstance(x, ops.Atomic) and x.name == op.name for x in accesses)
    if not alike or launch.encloses(op.array):
        reason += ": it needs an argument that the kernel uses for nothing else."
        raise refusal(op.location, reason, _SPLIT)


def _give_to_winners(launch: ops.Launch, extremes: Sequence[ops.Atomic], aliases: Aliases) -> None:
    """A trial launch finds the extremes. Threads that hold one then simply store it."""
    host = launch.parent
    with b.inserting(host, host.ops.index(launch)):
        written = [array for array in launch.captures() if aliases.writes_to(launch, array)]
        trial = _Trial({array: b.copy_of(array) for array in written}, extremes)
        trial.run([launch])
        copy = host.ops[-1]
    keep_only(copy.regions[0], trial.wanted, Aliases(Function("trial", host)))
    for op in extremes:

        def store_if_best() -> Sequence[Value]:
            best = b.load(trial[op.array], *op.indices)
            wins = b.apply("detach", op.args[0]).equals(b.apply("detach", best))
            b.if_else(wins, lambda: b.store(op.array, op.indices, op.args[0]))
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
