"""Which rows of its arrays a launch reads and writes, where the host can tell.

A kernel that fills `history[t + 1]` from `history[t]` overwrites nothing, though it writes the
array that it reads.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from ...analysis.aliasing import Aliases
from ...ir import builder as b
from ...ir import ops
from ...ir.core import Constant, Op, Value
from ...ir.rewrite import Recomputer
from ..devices import Queue
from ..plans import Launch
from ..program import Program

Footprint = dict[int, set[int]]  # For some axes, the only indices that are used along them.


def may_meet(first: Footprint, second: Footprint) -> bool:
    return not any(first[axis].isdisjoint(second[axis]) for axis in first.keys() & second.keys())


def widen(footprint: Footprint, other: Footprint) -> None:
    for axis in list(footprint):
        if axis in other:
            footprint[axis] |= other[axis]
        else:
            del footprint[axis]


class _Indices:
    """A program that gives the indices that all threads share, and where each one is used."""

    def __init__(self, program: Program, writing: bool) -> None:
        function = program.function
        self.aliases, args = Aliases(function), function.body.args
        self.places: dict[int, dict[int, list[int]]] = {}
        self.wanted: list[Value] = []
        for position in program.writes if writing else program.reads:
            touches = self.aliases.written_by if writing else self.aliases.read_by
            users = [op for op in function.body.walk() if op.effects().reads + op.effects().writes]
            users = [op for op in users if args[position] in touches(op)]
            self.places[position] = self._shared_indices(users, args[position], args)

        def body(*parameters: Value) -> Sequence[Value]:
            remade = Recomputer(lambda value: isinstance(value, Constant))
            remade.copies.update(zip(args, parameters))
            return remade.all(self.wanted)

        evaluating = b.function("indices", [arg.type for arg in args], body)
        self.program = Program(evaluating, fastmath=False, tape_limit=None)

    def _shared_indices(
        self, users: Sequence[Op], array: Value, args: Sequence[Value]
    ) -> dict[int, list[int]]:
        accesses = [op for op in users if isinstance(op, ops.Access) and op.array is array]
        on_host = Recomputer(lambda value: isinstance(value, Constant) or value in args)
        found = {}
        for axis, indices in enumerate(zip(*(op.indices for op in accesses))):
            moves = not all(isinstance(index, Constant) for index in indices)
            if moves and accesses == users and all(map(on_host.can_make, indices)):
                found[axis] = list(range(len(self.wanted), len(self.wanted) + len(indices)))
                self.wanted += indices
        return found


_indices = cache(_Indices)


def footprints(launch: Launch, queue: Queue, writing: bool) -> list[tuple[int, Footprint]]:
    """By leaf."""
    indices = _indices(launch.plan.program, writing)
    values = indices.program(queue, launch.parts(queue)) if indices.wanted else []
    return [
        (
            launch.plan.leaf_at[position],
            {axis: {int(values[k]) for k in ks} for axis, ks in axes.items()},
        )
        for position, axes in indices.places.items()
    ]
