"""Rebuilds nested `for`, `while` and `if` from a control-flow graph.

Each block is emitted once, as soon as every path to it has been. If other paths are still open at
that point, it is guarded by a flag; that is all there is to `break`, `continue` and `return`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol

from numba import types
from numba.core import ir

from ..ir import builder as b
from ..ir import ops
from ..ir.core import FALSE, TRUE, ZERO, Block, Op, Value
from ..ir.types import BOOL, I64, ObjectType
from .graph import RESULT, Graph
from .values import CheckpointedItems, Items, NumbaType, ParallelItems, Typed, split

Variables = dict[str, Typed]


class Statements(Protocol):
    """What translates the straight-line code."""

    def type_of(self, name: str) -> NumbaType: ...
    def at(self, statement: Any) -> Any: ...
    def execute(self, statement: Any, variables: Variables) -> None: ...
    def cast(self, value: Typed, type_: NumbaType) -> Typed: ...


@dataclass
class _Paths:
    """The open paths. Each ends at a label, and exactly one is taken unless all have raised."""

    variables: Variables
    taken: dict[int, Value] = field(default_factory=dict)
    edges: dict[int, int] = field(default_factory=dict)  # How many lead to each label so far.

    def without(self, label: int) -> _Paths:
        taken = {other: flag for other, flag in self.taken.items() if other != label}
        flags = dict.fromkeys(taken, TRUE) if len(taken) == 1 else taken
        return _Paths(self.variables, flags, {other: self.edges[other] for other in taken})


class _MayResize(Exception):
    """The body of a loop over a list may change its length."""


def _changes_an_object(op: Op) -> bool:
    return any(isinstance(value.type, ObjectType) for value in op.effects().writes)


def emit_body(graph: Graph, statements: Statements, parallel: bool) -> Typed:
    """Emit a whole function in place, and return its result. `parallel` is Numba's option."""
    structure = _Structure(graph, statements, parallel)
    paths = structure.follow(_Paths({}, {graph.entry: TRUE}, {graph.entry: 0}), None)
    return structure.read(paths.variables, RESULT)


class _Structure:
    def __init__(self, graph: Graph, statements: Statements, parallel: bool) -> None:
        self.graph, self.statements, self.parallel = graph, statements, parallel

    def read(self, variables: Variables, name: str) -> Typed:
        return variables.get(name) or Typed.undefined(self.statements.type_of(name))

    def live_at(self, labels: Iterable[int]) -> set[str]:
        return {name for label in labels for name in self.graph.live[label]}

    def follow(self, paths: _Paths, header: int | None) -> _Paths:
        """Emit the blocks of this loop that only these paths lead to."""
        inside = self.graph.blocks.keys() if header is None else self.graph.loops[header] - {header}
        while ready := [
            label
            for label, edges in paths.edges.items()
            if label in inside and edges == self.graph.forward_edges[label]
        ]:
            label = min(ready, key=self.graph.order.__getitem__)
            emit = self.loop if label in self.graph.loops else partial(self.block, header=header)
            if len(paths.taken) == 1:
                paths = emit(label, paths.variables)
            else:
                here = partial(emit, label, paths.variables)
                rest = paths.without(label)
                paths = self.fork(paths.taken[label], here, lambda: rest, header)
        return paths

    def run(self, label: int, variables: Variables, skip: Any = None) -> Variables:
        variables = dict(variables)
        for statement in self.graph.blocks[label].body:
            if statement is not skip:
                self.statements.execute(statement, variables)
                if isinstance(statement, ir.Assign):
                    self.forget_shared_items(statement.target.name, variables)
        return variables

    def forget_shared_items(self, name: str, variables: Variables) -> None:
        """An iterator that may be used twice has a state, which only Numba keeps."""
        if variables[name].items and not self.graph.is_used_once(name):
            variables[name] = replace(variables[name], items=None)

    def jump(self, target: int, variables: Variables) -> _Paths:
        if self.graph.only_raises(target):
            self.run(target, variables)
            return _Paths({})
        return _Paths(variables, {target: TRUE}, {target: 1})

    def block(
        self, label: int, variables: Variables, header: int | None, index: Value = ZERO
    ) -> _Paths:
        if items := self.items_of(label, variables):
            step = partial(self.advance, label, variables)
            more = index < items.count_now()
            return self.fork(more, lambda: step(index), lambda: step(None), header)
        variables, targets = self.run(label, variables), self.graph.successors(label)
        if len(targets) < 2:
            return self.jump(targets[0], variables) if targets else _Paths({})
        test = self.read(variables, self.graph.blocks[label].terminator.cond.name)
        condition = self.statements.cast(test, types.boolean).value
        then, otherwise = (partial(self.jump, target, variables) for target in targets)
        for when, target, fails, goes_on in zip(
            (condition, ~condition), targets, (then, otherwise), (otherwise, then)
        ):
            if self.graph.only_raises(target):
                b.if_else(when, lambda: fails().taken.values())
                return goes_on()
        return self.fork(condition, then, otherwise, header)

    def fork(
        self,
        condition: Value,
        then: Callable[[], _Paths],
        otherwise: Callable[[], _Paths],
        header: int | None,
    ) -> _Paths:
        """Emit an `if`, whose results are the flags and live variables on which its arms differ."""
        regions, arms = (Block(), Block()), []
        for region, arm in zip(regions, (then, otherwise)):
            with b.appending(region):
                arms.append(self.follow(arm(), header))
        labels = list(arms[0].taken | arms[1].taken)
        merged = _Paths({}, edges={k: sum(arm.edges.get(k, 0) for arm in arms) for k in labels})
        live = [self.live_at(arm.taken) for arm in arms]
        differing = {}
        for name in sorted(live[0] | live[1]):
            x, y = (arm.variables if name in names else {} for arm, names in zip(arms, live))
            known = [variables[name] for variables in (x, y) if name in variables]
            inside = any(part.block in regions for value in known for part in value.parts)
            if known and known[0] is known[-1] and not inside:
                merged.variables[name] = known[0]
            elif known:
                differing[name] = self.read(x, name), self.read(y, name)
        for side, region in enumerate(regions):
            flags = [arms[side].taken.get(label, FALSE) for label in labels]
            region.yields = (*flags, *(p for pair in differing.values() for p in pair[side].parts))
        results = b.emit(ops.If(condition, *regions))
        merged.taken = dict(zip(labels, results if len(labels) > 1 else [TRUE]))
        merged.variables |= self.bound(list(differing), results[len(labels) :])
        return merged

    def bound(self, names: Sequence[str], parts: Sequence[Value]) -> Variables:
        return dict(zip(names, split(map(self.statements.type_of, names), parts)))

    def parts(self, names: Sequence[str], variables: Variables) -> list[Value]:
        return [part for name in names for part in self.read(variables, name).parts]

    # Loops

    def at(self, header: int) -> Any:
        return self.statements.at(self.graph.blocks[header].terminator)

    def items_of(self, label: int, variables: Variables) -> Items | None:
        advance = self.graph.advance_in(label)
        return advance and self.read(variables, advance.value.value.name).items

    def advance(self, label: int, variables: Variables, index: Value | None) -> _Paths:
        """Run the header of a `for` loop for one item, or for the end if `index` is None."""
        advance, items = self.graph.advance_in(label), self.items_of(label, variables)
        assert advance and items
        pair = self.statements.type_of(advance.target.name)
        if index is None:
            item = Typed.undefined(pair.first_type)
        else:
            item = self.statements.cast(items.item(index), pair.first_type)
        found = Typed(pair, (*item.parts, FALSE if index is None else TRUE))
        variables = self.run(label, variables | {advance.target.name: found}, skip=advance)
        return self.jump(self.graph.successors(label)[index is None], variables)

    def loop(self, header: int, variables: Variables) -> _Paths:
        exits, items = self.graph.exits(header), self.items_of(header, variables)
        assigned = self.graph.assigned_in(self.graph.loops[header])
        if items and all(source == header for source, _ in exits):
            with suppress(_MayResize), b.undone_on_error():
                return self.counted_loop(header, variables, items, assigned)
        labels = list(dict.fromkeys(target for _, target in exits))
        names = sorted(assigned & self.live_at([header, *labels]))
        edges: dict[int, int] = {}

        def body(index: Value, *carried: Value) -> list[Value]:
            given = self.bound(names, carried[len(labels) :])
            inner = variables | {k: v for k, v in given.items() if k in self.graph.live[header]}
            paths = self.follow(self.block(header, inner, header, index), header)
            edges.update(paths.edges)
            flags = [paths.taken.get(label, FALSE) for label in labels]
            return [*flags, *self.parts(names, paths.variables), paths.taken.get(header, FALSE)]

        inits = [FALSE] * len(labels) + self.parts(names, variables)
        kinds = [BOOL] * len(labels) + [part.type for part in self.parts(names, {})]
        with self.at(header):
            *results, _ = b.while_loop(body, inits, kinds)
        taken = dict(zip(labels, results if len(labels) > 1 else [TRUE]))
        after = variables | self.bound(names, results[len(labels) :])
        return _Paths(after, taken, {label: edges[label] for label in labels})

    def counted_loop(
        self, header: int, variables: Variables, items: Items, assigned: set[str]
    ) -> _Paths:
        names = sorted(assigned & self.graph.live[header])

        def body(index: Value, *carried: Value) -> list[Value]:
            paths = self.advance(header, variables | self.bound(names, carried), index)
            return self.parts(names, self.follow(paths, header).variables)

        kinds = [part.type for part in self.parts(names, {})]
        allowed, parallel = self.parallel, self.parallel and isinstance(items, ParallelItems)
        self.parallel = allowed and not parallel  # Numba runs a `prange` inside another in order.
        inits, region = tuple(self.parts(names, variables)), b.region([I64, *kinds], body)
        self.parallel = allowed
        if items.recount and any(map(_changes_an_object, region.find(ops.Opaque))):
            raise _MayResize
        snapshots = (items.snapshots,) if isinstance(items, CheckpointedItems) else ()
        loop = ops.For(inits, region, count=items.count, parallel=parallel, snapshots=snapshots)
        with self.at(header):
            results = b.emit(loop)
        return self.advance(header, variables | self.bound(names, results), None)
