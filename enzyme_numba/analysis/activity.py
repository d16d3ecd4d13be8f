"""Which values and which memory carry a derivative from the inputs to the outputs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from ..ir import ops
from ..ir.core import Function, Op, Value
from ..ir.types import ObjectType, holds_floats, is_float, is_reference
from .aliasing import Aliases
from .flows import flows, reachable

PIECEWISE_CONSTANT = {"floor", "ceil", "trunc", "rint", "detach"}
Node = Value | Op  # A float, the memory under a root, or an opaque op.


class Activity:
    """A node is varied if an input affects it, useful if it affects an output, active if both."""

    def __init__(
        self, function: Function, inputs: Iterable[Value], outputs: Iterable[Value]
    ) -> None:
        self.aliases = Aliases(function)
        successors: dict[Node, list[Node]] = defaultdict(list)
        predecessors: dict[Node, list[Node]] = defaultdict(list)
        for op in function.body.walk():
            for sources, targets in self._influences(op):
                for source in sources:
                    successors[source] += targets
                for target in targets:
                    predecessors[target] += sources
        self.varied: set[Node] = reachable(self._nodes(inputs), successors)
        self.active: set[Node] = self.varied & reachable(self._nodes(outputs), predecessors)
        self._shadowed = self._shadowed_roots()

    def is_active(self, value: Value) -> bool:
        return any(node in self.active for node in self._nodes([value]))

    def is_varied(self, value: Value) -> bool:
        return any(node in self.varied for node in self._nodes([value]))

    def has_shadow(self, value: Value) -> bool:
        """Whether it is an array that is active, or can take the place of one that is."""
        arrays = is_reference(value.type) and holds_floats(value.type)
        return arrays and not self._shadowed.isdisjoint(self.aliases.roots[value])

    def needs_rule(self, op: ops.Opaque) -> bool:
        return op in (self.varied if op.code.reinterprets else self.active)

    def _nodes(self, values: Iterable[Value]) -> list[Node]:
        values = list(values)
        roots = self.aliases.reach(values)
        memory = [r for r in roots if holds_floats(r.type) or isinstance(r.type, ObjectType)]
        return [*(value for value in values if is_float(value.type)), *memory]

    def _influences(self, op: Op) -> Iterator[tuple[list[Node], list[Node]]]:
        for source, target in flows(op):
            if is_float(target.type):
                yield [source], [target]
        match op:
            case ops.Apply(name="graft" | "known"):
                yield [op.args[1]], [op.result]
            case ops.Apply() if op.name not in PIECEWISE_CONSTANT:
                yield self._nodes(op.args), self._nodes(op.results)
            case ops.Cast() if not isinstance(op, ops.Bitcast):
                yield self._nodes([op.value]), self._nodes(op.results)
            case ops.Load() | ops.Element() if is_float(op.result.type):
                yield self._nodes([op.array]), [op.result]
            case ops.Write() | ops.MappedWrite() if is_float(op.value.type):
                # A write through a view that an opaque op made needs that op's rule, read or not.
                makers = (root.owner for root in self.aliases.roots[op.array])
                views = [maker for maker in makers if isinstance(maker, ops.Opaque)]
                yield [op.value, *views], self._nodes([op.array])
            case ops.Shuffle():
                yield self._nodes([op.value]), self._nodes(op.results)
            case ops.Atomic():
                yield self._nodes([op.array, *op.args]), self._nodes([op.array, op.result])
            case ops.MatMul():
                yield self._nodes([op.a, op.b]), self._nodes([op.out])
            case ops.Opaque():
                made = [
                    r for r in op.results if holds_floats(r.type) or isinstance(r.type, ObjectType)
                ]
                yield self._nodes(op.args), [op]
                yield [op], [*made, *self._nodes(op.written(besides=op.code.scratch))]

    def _shadowed_roots(self) -> set[Value]:
        """Roots that one value may point into all have shadows, or none has."""
        together = defaultdict(list)
        for value in [value for value in self.aliases.roots if holds_floats(value.type)]:
            roots = list(self.aliases.reach([value]))
            for root in roots:
                together[root].append(roots[0])
                together[roots[0]].append(root)
        active = (node for node in self.active if isinstance(node, Value))
        return reachable((node for node in active if is_reference(node.type)), together)
