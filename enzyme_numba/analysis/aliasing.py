"""Which memory a reference may point into.

Memory is named by its root: the parameter, allocation or opaque result that first refers to it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from ..ir import ops
from ..ir.core import ONE, ZERO, Block, Function, Op, Value
from ..ir.types import ObjectType, is_reference
from .flows import flows, reachable


def _references(values: Iterable[Value]) -> list[Value]:
    return [value for value in values if is_reference(value.type)]


def _may_stretch(view: ops.View) -> bool:
    """Whether it is a broadcast or a sliding window, unlike a slice, whose steps are never zero."""
    moving = [[step is not ZERO for step in row[1:]] for row in view.map.rows]
    still = (n is not ONE and not any(row[d] for row in moving) for d, n in enumerate(view.shape))
    flags = (step.owner for row in view.map.rows for step in row[1:])
    return (
        any(still)
        or any(sum(row) > 1 for row in moving)
        or any(isinstance(x, ops.Cast | ops.Select) for x in flags)
    )


def _is_newer(array: Value, carried: Value) -> bool:
    """Whether it was allocated in the iteration that was handed the other."""
    loop = carried.owner.owner if isinstance(carried.owner, Block) else None
    return loop is not None and isinstance(array.owner, ops.Alloc) and loop.encloses(array)


class Aliases:
    def __init__(self, function: Function) -> None:
        self.roots: dict[Value, set[Value]] = defaultdict(set)
        self.contents: dict[Value, set[Value]] = defaultdict(set)  # Roots that a root refers to.
        self._touched: dict[tuple[Op, bool], set[Value]] = {}
        self._exchanged: dict[Op, set[Value]] = {}
        for parameter in _references(function.body.args):
            self.roots[parameter].add(parameter)
        relevant = [op for op in function.body.walk() if self._moves_references(op)]
        size = -1
        while size < (size := sum(map(len, (*self.roots.values(), *self.contents.values())))):
            for op in relevant:
                self._propagate(op)

    @staticmethod
    def _moves_references(op: Op) -> bool:
        if isinstance(op, ops.Write):
            return is_reference(op.value.type)
        return isinstance(op, ops.Opaque) or bool(_references(op.results))

    def _propagate(self, op: Op) -> None:
        for source, target in flows(op):
            if is_reference(target.type):
                self.roots[target] |= self.roots[source]
        match op:
            case ops.Alloc() | ops.Clone():
                self.roots[op.result].add(op.result)
            case ops.Alias() | ops.CacheGrow():
                self.roots[op.result] |= self.roots[op.operands[0]]
                if isinstance(op, ops.View) and _may_stretch(op):
                    self.roots[op.result].add(op.result)  # A mark that follows it everywhere.
            case ops.Load():
                self.roots[op.result].update(*(self.contents[r] for r in self.roots[op.array]))
            case ops.Write():
                for root in self.roots[op.array]:
                    self.contents[root] |= self.roots[op.value]
            case ops.Opaque():
                shared = self.reach(op.args) if op.code.aliases else set()
                for result in _references(op.results):
                    self.roots[result] |= shared | {result}
                for root in shared if op.code.writes else ():
                    if isinstance(root.type, ObjectType):
                        self.contents[root] |= shared

    def reach(self, values: Iterable[Value]) -> set[Value]:
        """The roots of some values, and all that those refer to."""
        return reachable((r for v in _references(values) for r in self.roots[v]), self.contents)

    def may_alias(self, first: Value, second: Value) -> bool:
        return not self.roots[first].isdisjoint(self.roots[second])

    def may_alias_now(self, first: Value, second: Value) -> bool:
        """For one thread, within one iteration of any loop that carries them."""
        is_apart = _is_newer(first, second) or _is_newer(second, first)
        return self.may_alias(first, second) and not (is_apart or self._take_turns(first, second))

    def _take_turns(self, first: Value, second: Value) -> bool:
        """Whether they are two of some separate arrays that a loop swaps among its variables."""
        loop = first.owner.owner if isinstance(first.owner, Block) else None
        if first is second or first.owner is not second.owner or not isinstance(loop, ops.Loop):
            return False
        seen, pair = set(), (first, second)
        while pair not in seen:
            seen.add(pair)
            if pair[0] is pair[1] or not set(pair) <= set(loop.carried):
                return False
            x, y = map(loop.carried.index, pair)
            if self.may_alias_now(loop.inits[x], loop.inits[y]):
                return False
            pair = loop.updates[x], loop.updates[y]
        return True

    def may_repeat(self, array: Value) -> bool:
        """Whether different indices into `array` may be the same element."""
        return any(isinstance(root.owner, ops.View) for root in self.roots[array])

    def read_by(self, op: Op) -> set[Value]:
        """The roots that `op`, or an op inside it, may read."""
        return self._touched_by(op, writing=False)

    def written_by(self, op: Op) -> set[Value]:
        return self._touched_by(op, writing=True)

    def _touched_by(self, op: Op, writing: bool) -> set[Value]:
        if (op, writing) not in self._touched:
            arrays = op.effects().writes if writing else op.effects().reads
            found = self.reach(arrays) if isinstance(op, ops.Opaque) else set()
            found.update(*(self.roots[array] for array in arrays))
            if isinstance(op, ops.Barrier) and (launch := ops.launch_around(op)):
                found |= self.exchanged_in(launch)
            found.update(*(self._touched_by(inner, writing) for r in op.regions for inner in r.ops))
            self._touched[op, writing] = found
        return self._touched[op, writing]

    def exchanged_in(self, launch: ops.Launch) -> set[Value]:
        """The roots through which threads may pass values to each other."""
        if launch not in self._exchanged:
            written, observed = set[Value](), set[Value]()
            for op in launch.body.walk():
                effects = op.effects()
                written |= self.reach(effects.writes)
                if not isinstance(op, ops.ADDS):
                    observed |= self.reach(effects.reads + effects.writes)
            self._exchanged[launch] = set(filter(launch.shares, written & observed))
        return self._exchanged[launch]

    def writes_to(self, op: Op, array: Value) -> bool:
        return not self.written_by(op).isdisjoint(self.roots[array])
