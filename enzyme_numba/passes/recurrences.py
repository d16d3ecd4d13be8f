"""Splits a loop so that its cheap recurrence runs alone, and the costly rest can run in lanes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from ..analysis.aliasing import Aliases
from ..analysis.costs import expected_count, own_cost
from ..analysis.dependences import works_on_elements
from ..analysis.polynomials import Polynomials
from ..analysis.variation import Variation
from ..ir import builder as b
from ..ir import ops
from ..ir.core import Function, Op, Value, zero
from ..ir.folding import arguments_of
from ..ir.rewrite import Rewriter
from ..ir.types import I64, is_float
from .loops import added

_RING = 4  # Tiles in the buffers between the parts.
_COST_OF_PASSING = 4
_FEWEST_ITERATIONS = 32
_LEAST_GAIN = 12


def split_recurrences(function: Function, candidates: set[Op], vector_bits: int) -> Function:
    splitter = _Splitter(function, vector_bits)
    for loop in reversed(function.body.find(ops.For)):
        is_long = expected_count(loop) >= _FEWEST_ITERATIONS and not loop.parallel
        if loop in candidates and is_long and splitter.split_if_worth_it(loop):
            splitter = _Splitter(function, vector_bits)
    return function


def split_off_shared_work(function: Function, batch: Variation, vector_bits: int) -> None:
    """What all items of a batch compute alike in an inner loop can run in lanes along that loop."""
    for loop in batch.loop.body.find(ops.For):
        is_masked = any(map(batch.diverges, [loop, *loop.up_to(batch.loop)[:-1]]))
        if not (is_masked or loop.short or loop.body.find(ops.Loop) or batch.is_uniform(loop)):
            _Splitter(function, vector_bits).split_if_shared(loop, batch.varying)


class _Parts(NamedTuple):
    before: list[Op]  # Feeds the recurrence, but does not depend on it.
    recurrence: list[Op]
    after: list[Op]
    again: Sequence[Op] = ()  # Indices and loads, which each part can repeat for itself.


def _cost(some_ops: Iterable[Op]) -> int:
    return sum(own_cost(inner) for op in some_ops for inner in op.walk())


def _is_in_order(access: ops.Access, loop: ops.For) -> bool:
    """Whether lanes would find its elements side by side, or in one place."""
    indices = Polynomials().indices(access)
    inside = [{*filter(loop.encloses, index.atoms)} for index in indices]
    return not any(inside[:-1]) and all(atoms <= {loop.index} for atoms in inside)


def _dependents(loop: ops.For, tied: Container[Op] = ()) -> set[Value]:
    found = set(loop.carried)
    for op in loop.body.ops:
        if op in tied or not found.isdisjoint(op.uses()):
            found.update(op.results)
    return found


def _shorten_sums(loop: ops.For) -> None:
    """Regroup `(carried + x) + y` as `carried + (x + y)`, where the order is free."""
    dependent, use_count = _dependents(loop), Counter(loop.body.uses())
    for op in [op for op in loop.body.ops if isinstance(op, ops.Apply) and op.name == "plus"]:
        y, inner = sorted(op.args, key=dependent.__contains__)
        if (args := arguments_of(inner, "plus")) and use_count[inner] == 1 and inner in dependent:
            x, carried = sorted(args, key=dependent.__contains__)
            if dependent.isdisjoint([x, y]):
                with b.inserting(loop.body, loop.body.ops.index(op)):
                    op.args = (carried, added(x, y))
                loop.body.ops.remove(inner.owner)  # type: ignore[arg-type]


class _Splitter(Rewriter):
    def __init__(self, function: Function, vector_bits: int) -> None:
        super().__init__()
        self.tile = max(vector_bits // 32, 8)  # More would not fit the processor's queues at once.
        self.aliases = Aliases(function)

    def split_if_worth_it(self, loop: ops.For) -> bool:
        if not (parts := self.parts(loop)):
            return False
        passed, moved = self.passed(loop, parts), parts.before + parts.after
        accesses = [op for op in (*moved, *parts.again) if isinstance(op, ops.Access)]
        scattered = sum(not _is_in_order(op, loop) for op in accesses)
        saving = _cost(op for op in moved if not (op.regions or op in accesses))
        saving += _cost(op for op in moved if isinstance(op, ops.If))
        if saving <= _COST_OF_PASSING * (len(passed) + scattered) + _LEAST_GAIN:
            return False
        self.replace(loop, lambda: self.split(loop, parts, passed))
        return True

    def split_if_shared(self, loop: ops.For, varying: set[Value]) -> None:
        apart, writes = varying | set(loop.carried), loop.body.find(ops.Write)
        shared: list[Op] = []
        for op in loop.body.ops:
            reads = isinstance(op, ops.Load) and not any(
                self.aliases.may_alias_now(op.array, write.array) for write in writes
            )
            if (op.pure or reads) and apart.isdisjoint(op.operands):
                shared.append(op)
            else:
                apart.update(op.results)
        needed = {
            *loop.body.yields,
            *(x for op in loop.body.ops if op not in shared for x in op.uses()),
        }
        computed = (op.result for op in shared if op.pure)
        passed = [value for value in computed if value in needed and is_float(value.type)]
        if _cost(shared) > _COST_OF_PASSING * len(passed) + _LEAST_GAIN and passed:
            rest = [op for op in loop.body.ops if set(passed).isdisjoint(op.results)]
            parts = _Parts(shared, rest, []) if loop.carried else _Parts(shared, [], rest)
            passed += [
                x
                for x in dict.fromkeys(loop.terms)
                if loop.carried and loop.encloses(x) and x not in passed
            ]
            self.replace(loop, lambda: self.split(loop, parts, passed))

    def parts(self, loop: ops.For) -> _Parts | None:
        """Whatever touches an array that the loop both reads and writes is in the recurrence."""
        others = (op for op in loop.body.find(ops.Raise) if op.exception is not ZeroDivisionError)
        if any(others) or loop.body.find(ops.While) or not works_on_elements(loop):
            return None
        _shorten_sums(loop)
        tied = self.tied_through_memory(loop)
        if not (loop.carried or tied):
            return None
        needed, feeding = set(loop.updates), list[Op]()
        for op in reversed(loop.body.ops):
            if op in tied or not needed.isdisjoint(op.results):
                needed.update(op.uses())
                feeding.insert(0, op)
        early = {root for op in feeding for root in self.aliases.written_by(op)}
        if any(early & self.aliases.written_by(op) for op in loop.body.ops if op not in tied):
            return None
        dependent = _dependents(loop, tied)
        recurrence = [op for op in feeding if op in tied or op.results[0] in dependent]
        before = [op for op in feeding if op not in recurrence]
        again, known = list[Op](), {loop.index}
        for op in before:
            is_cheap = isinstance(op, ops.Load | ops.CheckIndex) or (
                op.pure and op.result.type == I64 and own_cost(op) <= 2
            )
            if is_cheap and all(x in known or not loop.encloses(x) for x in op.operands):
                again.append(op)
                known.update(op.results)
        after = [op for op in loop.body.ops if op not in feeding]
        return _Parts([op for op in before if op not in again], recurrence, after, again)

    def tied_through_memory(self, loop: ops.For) -> set[Op]:
        aliases = self.aliases
        read = {root for op in loop.body.find(ops.Load) for root in aliases.read_by(op)}
        both = read & aliases.written_by(loop)
        # Arrays that an iteration makes cannot pass from one part to another.
        both |= {op.result for op in loop.body.ops if isinstance(op, ops.Alloc)}

        def is_tied(op: Op) -> bool:
            # A check that was hoisted out of an inner loop has no result to tie it to that loop.
            guards = isinstance(op, ops.CheckIndex) and op.result not in used_values
            used = aliases.read_by(op) | aliases.written_by(op) | {*op.results}
            return guards or isinstance(op, ops.Loop) or bool(both & used)

        used_values = set(loop.body.uses())
        return set(filter(is_tied, loop.body.ops))

    @staticmethod
    def passed(loop: ops.For, parts: _Parts) -> list[Value]:
        """What one part defines and a later one uses."""
        last = {*loop.terms, *(value for op in parts.after for value in op.uses())}
        later = {*last, *loop.updates, *(value for op in parts.recurrence for value in op.uses())}
        early = [value for op in parts.before for value in op.results if value in later]
        middle = (*loop.carried, *(value for op in parts.recurrence for value in op.results))
        return early + [value for value in middle if value in last]

    def split(self, loop: ops.For, parts: _Parts, passed: Sequence[Value]) -> Sequence[Value]:
        count, kept = b.apply("max", self[loop.count], 0), len(loop.inits)
        tiles = count // self.tile

        def left_over(inits: Sequence[Value]) -> Sequence[Value]:
            def body(k: Value, *carried: Value) -> Sequence[Value]:
                return Rewriter().inline(loop.body, [tiles * self.tile + k, *carried])

            region = b.region([arg.type for arg in loop.body.args], body)
            rest = count - tiles * self.tile
            return b.emit(loop.but(inits=tuple(inits), body=region, count=rest, short=True))

        in_turn = left_over, partial(self.in_tiles, loop, parts, passed, tiles)
        start, finish = in_turn if loop.descending else in_turn[::-1]
        first = start(loop.inits)
        last = finish(first[:kept])
        return [*last[:kept], *map(added, first[kept:], last[kept:])]

    def in_tiles(
        self,
        loop: ops.For,
        parts: _Parts,
        passed: Sequence[Value],
        tiles: Value,
        inits: Sequence[Value],
    ) -> Sequence[Value]:
        """Each part is a tile behind the one before, so the processor can overlap all three."""
        buffers = {value: b.alloc(value.type, [_RING * self.tile]) for value in passed}
        ready = list[Value]()

        def part(
            turn: Value, own: Sequence[Op], inits: Sequence[Value], yields: Sequence[Value]
        ) -> Sequence[Value]:
            defined = [*loop.carried[: len(inits)], *(x for op in own for x in op.results)]
            start = (tiles - 1 - turn if loop.descending else turn) * self.tile
            slot = (turn & _RING - 1) * self.tile

            def body(k: Value, *values: Value) -> Sequence[Value]:
                self.copies.update(zip(loop.body.args, (start + k, *values)))
                self.copies.update({value: b.load(buffers[value], slot + k) for value in ready})
                self.run([*parts.again, *own])
                for value in filter(buffers.__contains__, defined):
                    b.store(buffers[value], [slot + k], self[value])
                return self.all(yields)

            found = b.if_else(
                (turn >= 0) & (turn < tiles),
                lambda: b.for_loop(self.tile, body, inits, loop.descending),
                lambda: [*inits, *(zero(term.type) for term in yields[len(inits) :])],
            )
            ready.extend(filter(buffers.__contains__, defined))
            return found

        def step(turn: Value, *carried: Value) -> Sequence[Value]:
            part(turn, parts.before, (), ())
            updates = part(turn - 1, parts.recurrence, carried, loop.updates)
            return [*updates, *part(turn - 2, parts.after, (), loop.terms)]

        return b.for_loop(tiles + 2, step, inits)
