"""The control-flow graph of a typed body: its order, its loops and its live variables."""

from __future__ import annotations

from collections import Counter
from typing import Any

from numba.core import ir
from numba.core.analysis import compute_cfg_from_blocks

from .inference import TypedBody, used_variables
from .values import NotModelled

RETURN = -1  # The label that every `return` jumps to.
RESULT = "$return"  # The variable that it assigns.
_HEADER_EXPRESSIONS = ("iternext", "pair_first", "pair_second", "null", "undef")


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
        """The `iternext` statement of a block that does nothing but head a `for` loop."""
        *statements, terminator = self.blocks[label].body
        values = [s.value if isinstance(s, ir.Assign) else s for s in statements]
        kinds = ["copy" if isinstance(v, ir.Var) else getattr(v, "op", None) for v in values]
        plain = set(kinds) <= {"copy", *_HEADER_EXPRESSIONS} and isinstance(terminator, ir.Branch)
        return statements[kinds.index("iternext")] if plain and "iternext" in kinds else None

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
