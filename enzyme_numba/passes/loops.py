"""Brings loops to their plainest form, with as little carried between iterations as possible."""

from __future__ import annotations

from collections.abc import Sequence

from ..analysis.costs import size
from ..analysis.polynomials import Polynomial, Polynomials
from ..ir import builder as b
from ..ir import ops
from ..ir.core import (
    FALSE,
    ZERO,
    Block,
    Constant,
    Function,
    Op,
    Value,
    constant,
    is_undef,
    number_of,
    zero,
)
from ..ir.folding import table_of
from ..ir.rewrite import Recomputer, Rewriter
from ..ir.types import I64, is_float

_MOST_UNROLLED = 4
_LARGEST_UNROLLED = 320
_MOST_TABLE_ROWS = 27
_MOST_HALVINGS = 11
_LARGEST_REPEATED = 1500


def simplify_loops(function: Function) -> Function:
    """Unroll short loops, compute counters from the index, and make counted `while`s `for`s."""
    return _Loops().rewrite(function)


def forget_snapshots(function: Function) -> Function:
    """Only reverse mode has a use for them."""
    for loop in function.body.find(ops.For):
        loop.snapshots = ()
    return function


def added(x: Value, y: Value) -> Value:
    """The sum of two parts of a loop's sum."""
    return b.apply("plus" if is_float(x.type) else "add", x, y)


def _reads_table(loop: ops.For, count: int) -> bool:
    """Unrolled, it has the table's entries as constants, and any indices made from them."""
    if count > _MOST_TABLE_ROWS or count * size(loop.body) > _LARGEST_REPEATED:
        return False
    polynomials = Polynomials()
    reads = (op for op in loop.body.find(ops.Load) if table_of(op.array) is not None)
    return any(
        {a for x in polynomials.indices(op) for a in x.atoms} == {loop.index} for op in reads
    )


def _twins(loop: ops.Loop) -> dict[int, int]:
    """By position, the carried values that another can stand for.

    A `while` loop hands on each variable twice: to its next iteration, and to the code after it.
    """
    if not isinstance(loop, ops.While):
        return {}
    used, first = set(loop.body.uses()), dict[Value, int]()
    unused = [k for k, value in enumerate(loop.carried) if value not in used]
    for k in sorted(range(len(loop.inits)), key=unused.__contains__):
        first.setdefault(loop.updates[k], k)
    pairs = ((k, first[loop.updates[k]]) for k in unused)
    return {k: j for k, j in pairs if k != j and loop.carried[k].type == loop.carried[j].type}


class _Loops(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.polynomials = Polynomials()

    def visit(self, op: Op) -> Sequence[Value]:
        if isinstance(op, ops.While) and op.body.yields[-1] is FALSE:
            return [*self.inline(op.body, [ZERO, *self.all(op.inits)])[:-1], constant(1)]
        if isinstance(op, ops.While) and ops.launch_around(op) and (count := self.trips(op)):
            return [*self.repeated(op, count), constant(count)]
        if isinstance(op, ops.For) and (count := number_of(self[op.count])) is not None:
            small = count <= _MOST_UNROLLED and count * size(op.body) <= _LARGEST_UNROLLED
            if count <= 1 or small or _reads_table(op, count):
                return self.unrolled(op, range(count)[:: -1 if op.descending else 1])
        return self.tidied(op) if isinstance(op, ops.Loop) else super().visit(op)

    def trips(self, op: ops.While) -> int | None:
        """How often a loop runs, if constants decide that, as in a tree reduction over a block."""
        outside = {value: self[value] for value in op.captures()}
        known = dict(zip(op.carried, self.all(op.inits)))
        with b.appending(Block(), nested=False):
            for count in range(1, _MOST_HALVINGS + 1):
                step = Recomputer(lambda value: not op.encloses(value))
                step.copies = outside | known | {op.index: constant(count - 1)}
                more = op.body.yields[-1]
                if not (step.can_make(more) and isinstance(step[more], Constant)):
                    return None
                if step[more] is FALSE:
                    return count if count * size(op.body) <= _LARGEST_REPEATED else None
                pairs = zip(op.carried, op.updates)
                known = {x: step[update] for x, update in pairs if step.can_make(update)}
        return None

    def repeated(self, op: ops.While, count: int) -> Sequence[Value]:
        carried = self.all(op.inits)
        for index in range(count):
            carried = self.inline(op.body, [constant(index), *carried])[:-1]
        return carried

    def unrolled(self, op: ops.For, indices: range) -> Sequence[Value]:
        carried, sums = self.all(op.inits), [zero(term.type) for term in op.terms]
        for index in indices:
            found = self.inline(op.body, [constant(index), *carried])
            carried, sums = found[: len(carried)], list(map(added, sums, found[len(carried) :]))
        return [*carried, *sums]

    def steps(self, op: ops.Loop) -> dict[int, Polynomial]:
        """By position, the carried integers that change by the same amount in every iteration."""
        found = {}
        for k, (carried, update) in enumerate(zip(op.carried, op.updates)):
            if carried.type == I64 and not (isinstance(op, ops.For) and op.descending):
                step = self.polynomials[update] - self.polynomials[carried]
                if not any(map(op.encloses, step.atoms)):
                    found[k] = step
        return found

    def count_of(self, op: ops.While) -> Value | None:
        """The number of iterations, if the loop runs until its index reaches a fixed bound."""
        test = op.body.yields[-1].owner
        if not (
            isinstance(test, ops.Apply) and test.name in ("lt", "le") and test.args[0].type == I64
        ):
            return None
        room = self.polynomials[test.args[1]] - self.polynomials[test.args[0]] - (test.name == "lt")
        for k, step in self.steps(op).items():
            slope, rest = room.split(op.carried[k])
            room = rest + slope * (
                self.polynomials[op.inits[k]] + self.polynomials[op.index] * step
            )
        slope, rest = room.split(op.index)
        if slope.number is None or slope.number >= 0 or any(map(op.encloses, rest.atoms)):
            return None
        return b.apply("max", rest.emit(self.__getitem__) // -slope.number + 2, 1)

    def tidied(self, op: ops.Loop) -> Sequence[Value]:
        inits = self.all(op.inits)
        steps = {k: step.emit(self.__getitem__) for k, step in self.steps(op).items()}
        unchanged = {
            k
            for k, (init, carried, update) in enumerate(zip(op.inits, op.carried, op.updates))
            if update in (init, carried) or is_undef(update)
        }
        twins = {k: j for k, j in _twins(op).items() if k not in steps and not {k, j} & unchanged}
        kept = [k for k in range(len(inits)) if k not in {*steps, *unchanged, *twins}]

        def all_carried(done: Value, values: Sequence[Value]) -> list[Value]:
            known = {k: inits[k] + done * step for k, step in steps.items()} | dict(
                zip(kept, values)
            )
            return [known.get(twins.get(k, k), init) for k, init in enumerate(inits)]

        def body(index: Value, *values: Value) -> Sequence[Value]:
            found = self.inline(op.body, [index, *all_carried(index, values)])
            return [*(found[k] for k in kept), *found[len(inits) :]]

        region = b.region([I64, *(op.carried[k].type for k in kept)], body)
        loop = op.mapped(self.__getitem__).but(inits=tuple(inits[k] for k in kept), body=region)
        if isinstance(op, ops.While) and (count := self.count_of(op)) is not None:
            region.yields = region.yields[:-1]
            results = (*b.emit(ops.For(loop.inits, region, count=count)), count)
        else:
            results = b.emit(loop)
        done = b.apply("max", loop.count, 0) if isinstance(loop, ops.For) else results[-1]
        return [*all_carried(done, results), *results[len(kept) :]]
