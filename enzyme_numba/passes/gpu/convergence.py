"""Makes every thread of a block reach every barrier, vote and shuffle.

A thread that returns early counts as having arrived at later barriers only because it is gone. In
a derivative it stays, to run its reverse sweep. So it now goes along, with its work switched off.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...analysis.aliasing import Aliases
from ...analysis.divergence import Divergence
from ...errors import UnsupportedError, refusal
from ...ir import builder as b
from ...ir import ops
from ...ir.core import FALSE, TRUE, ZERO, Block, Constant, Function, Op, Value, undef, zero
from ...ir.rewrite import Rewriter
from ...ir.types import BOOL, I64, is_reference


def converge(function: Function) -> Function:
    _forbid_rival_barriers(function)
    return converge_again(function)


def converge_again(function: Function) -> Function:
    """Each round pushes the outermost divergent branches and loops one level inwards."""
    while (rewriter := _Converger(function)).divergent:
        function = rewriter.rewrite(function)
    return function


def _forbid_rival_barriers(function: Function) -> None:
    """Arms will run one after the other, so a barrier in one cannot wait for one in the other."""
    aliases = Aliases(function)
    for launch in function.body.find(ops.Launch):
        divergence = Divergence(launch, aliases)
        for op in launch.body.find(ops.If):
            if divergence.diverges(op) and all(arm.find(ops.Barrier) for arm in op.regions):
                reason = "some threads of a block wait at this barrier, and others at another."
                where = op.then.find(ops.Barrier)[0].location
                error = refusal(where, reason, "Use one barrier, outside the branches.")
                with b.inserting(op.parent, op.parent.ops.index(op)):
                    counts = (b.one(ops.CountingBarrier(x)) for x in (op.condition, ~op.condition))
                    is_split = b.all_of(count > 0 for count in counts)
                    b.emit(ops.Raise(is_split, UnsupportedError, error.args))


def _has_collective(op: Op) -> bool:
    return any(isinstance(inner, ops.Collective) for inner in op.walk())


def _diverges(op: Op, divergence: Divergence) -> bool:
    if isinstance(op, ops.Shuffle):
        return op.mode != "index" and bool(divergence.axes([op.amount]))
    return bool(op.regions) and _has_collective(op) and divergence.diverges(op)


def _nothing(values: Sequence[Value]) -> list[Value]:
    return [undef(x.type) if is_reference(x.type) else zero(x.type) for x in values]


class _Converger(Rewriter):
    def __init__(self, function: Function) -> None:
        super().__init__()
        aliases = Aliases(function)
        self.divergent: set[Op] = set()
        for launch in function.body.find(ops.Launch):
            divergence = Divergence(launch, aliases)
            self.divergent.update(op for op in launch.body.walk() if _diverges(op, divergence))
        self.is_inside = False

    def visit(self, op: Op) -> Sequence[Value]:
        if op not in self.divergent or self.is_inside:
            return super().visit(op)
        if isinstance(op, ops.Shuffle):
            return [self.by_index(op)]
        self.is_inside = True
        results = self.both_arms(op, TRUE) if isinstance(op, ops.If) else self.until_all_end(op)
        self.is_inside = False
        return results

    def by_index(self, op: ops.Shuffle) -> Value:
        """With an amount for each lane, it is no permutation that could be run backwards."""
        launch = ops.launch_around(op)
        assert launch
        lane, amount = launch.thread_number(self.all(launch.thread_index)), self[op.amount]
        source = lane ^ amount if op.mode == "xor" else lane + amount
        return b.one(ops.Shuffle(self[op.value], "index", source))

    def both_arms(self, op: ops.If, active: Value) -> list[Value]:
        condition = self[op.condition]
        arms = map(self.guarded, op.regions, (active & condition, active & ~condition))
        return [b.select(condition, x, y) for x, y in zip(*arms)]

    def guarded(self, block: Block, active: Value) -> tuple[Value, ...]:
        """Copy a block so that all threads reach its collectives, but only some do the rest."""
        waiting: list[Op] = []
        made: set[Value] = set()

        def flush() -> None:
            def body() -> Sequence[Value]:
                self.run(waiting)
                return self.all(results)

            results = [result for op in waiting for result in op.results]
            self.copies.update(zip(results, b.if_else(active, body, lambda: _nothing(results))))
            waiting.clear()
            made.clear()

        for op in block.ops:
            is_array = isinstance(op, ops.Alloc) and all(isinstance(n, Constant) for n in op.shape)
            if _has_collective(op):
                flush()
                with b.located(op.location):
                    self.copies.update(zip(op.results, self.for_all_threads(op, active)))
            elif is_array or (op.pure and made.isdisjoint(op.operands)):
                self.run([op])
            else:
                waiting.append(op)
                made.update(op.results)
        flush()
        return self.all(block.yields)

    def for_all_threads(self, op: Op, active: Value) -> Sequence[Value]:
        if isinstance(op, ops.If) and op in self.divergent:
            return self.both_arms(op, active)

        def region(block: Block) -> Block:
            def body(*args: Value) -> Sequence[Value]:
                kept = args[1:]
                skipped = [*kept, *_nothing(block.yields[len(kept) :])]
                return b.if_else(active, lambda: self.inline(block, args), lambda: skipped)

            return b.region([arg.type for arg in block.args], body)

        copy = op.mapped(self.__getitem__, region)
        if isinstance(copy, ops.Ballot | ops.CountingBarrier):
            copy.predicate &= active
        return b.emit(copy)

    def until_all_end(self, op: Op) -> list[Value]:
        """A loop that goes on while any thread of the block has iterations left."""
        assert isinstance(op, ops.Loop)
        kept, terms = len(op.inits), op.terms if isinstance(op, ops.For) else ()
        more: Callable[[Value, Sequence[Value]], Value] = (
            (lambda done, found: done < self[op.count])
            if isinstance(op, ops.For)
            else (lambda done, found: found[-1])
        )

        def body(index: Value, running: Value, done: Value, *state: Value) -> list[Value]:
            def step() -> list[Value]:
                found = self.inline(op.body, [index, *state[:kept]])
                sums = (total + term for total, term in zip(state[kept:], found[kept:]))
                return [more(index + 1, found), index + 1, *found[:kept], *sums]

            after = b.if_else(running, step, lambda: [FALSE, done, *state])
            return [*after, b.one(ops.CountingBarrier(after[0])) > 0]

        starts = self[op.count] > 0 if isinstance(op, ops.For) else TRUE
        inits = [starts, ZERO, *self.all(op.inits), *_nothing(terms)]
        types = [BOOL, I64, *(value.type for value in (*op.carried, *terms))]
        _, done, *state, _ = b.while_loop(body, inits, types)
        return state if isinstance(op, ops.For) else [*state, done]
