"""The control-flow graph of a typed body: its order, its loops and its live variables."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

from numba.core import ir
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.inline_closurecall import length_of_iterator

from .inference import TypedBody, used_variables
from .values import NotModelled

RETURN = -1  # The label that every `return` jumps to.
RESULT = "$return"  # The variable that it assigns.


class Graph:
    def __init__(self, body: TypedBody) -> None:
        cfg = compute_cfg_from_blocks(body.blocks)
        self.entry: int = cfg.entry_point()
        self.order = {label: place for place, label in enumerate(cfg.topo_order())}
        self.blocks = {label: body.blocks[label] for label in self.order}
        self.loops: dict[int, set[int]] = {h: set(loop.body) for h, loop in cfg.loops().items()}
        dominators = cfg.dominators() if self.loops else {}
        if any(h not in dominators[label] for h, loop in self.loops.items() for label in loop):
            raise NotModelled("it jumps into the middle of a loop")
        self.forward_edges = Counter(
            target
            for label in self.blocks
            for target in self.successors(label)
            if label not in self.loops.get(target, ())
        )
        self.live = self._live_on_entry()
        self._definitions: dict[str, list[int]] = defaultdict(list)
        self._uses: dict[str, list[int]] = defaultdict(list)
        self._index_variables()

    def successors(self, label: int) -> list[int]:
        terminator = self.blocks[label].terminator
        return [RETURN] if isinstance(terminator, ir.Return) else terminator.get_targets()

    def only_raises(self, label: int) -> bool:
        return label != RETURN and not self.successors(label)

    def exits(self, header: int) -> list[tuple[int, int]]:
        """The edges that leave a loop, apart from those that only raise."""
        loop = self.loops[header]
        edges = [(label, target) for label in sorted(loop) for target in self.successors(label)]
        return [edge for edge in edges if edge[1] not in loop and not self.only_raises(edge[1])]

    def assigned_in(self, labels: set[int]) -> set[str]:
        statements = (s for label in labels for s in self.blocks[label].body)
        return {s.target.name for s in statements if isinstance(s, ir.Assign)} | {RESULT}

    def advance_in(self, label: int) -> Any | None:
        """The `iternext` statement of a block that heads a `for` loop."""
        assignments = (s for s in self.blocks[label].body if isinstance(s, ir.Assign))
        return next((s for s in assignments if getattr(s.value, "op", None) == "iternext"), None)

    def is_used_once(self, name: str) -> bool:
        """Whether each value of a variable goes to one statement, or through one `for` loop."""
        definitions, uses = self._definitions[name], self._uses[name]
        if len(definitions) > 1 or len(uses) != 1:
            return len(definitions) == 1 and not uses
        loops = {
            h for h, loop in self.loops.items() if uses[0] in loop and definitions[0] not in loop
        }
        return not loops or (loops == {uses[0]} and self.advance_in(uses[0]) is not None)

    def _index_variables(self) -> None:
        measures: set[str] = set()  # Asking an iterator for its length does not use it up.
        for label, block in self.blocks.items():
            for statement in block.body:
                source = getattr(statement, "value", None)
                if isinstance(statement, ir.Assign):
                    self._definitions[statement.target.name].append(label)
                if isinstance(source, ir.Global) and source.value is length_of_iterator:
                    measures.add(statement.target.name)
                names = [var.name for var in used_variables(statement)]
                for name in names if measures.isdisjoint(names) else ():
                    self._uses[name].append(label)

    def _live_on_entry(self) -> dict[int, set[str]]:
        live: dict[int, set[str]] = {RETURN: {RESULT}}
        assigned = {label: self.assigned_in({label}) for label in self.blocks}
        for label, block in self.blocks.items():
            live[label] = set()
            for statement in reversed(block.body):
                if isinstance(statement, ir.Assign):
                    live[label].discard(statement.target.name)
                live[label].update(var.name for var in used_variables(statement))
        size = 0
        while size < (size := sum(map(len, live.values()))):
            for label in reversed(self.blocks):
                for target in self.successors(label):
                    live[label] |= live[target] - assigned[label]
        return live
