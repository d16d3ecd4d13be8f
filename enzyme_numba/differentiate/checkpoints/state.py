"""What must be put back for a loop to run again from one of its steps, and what must not recur."""

from __future__ import annotations

from typing import NamedTuple

from ...analysis.escapes import base_of
from ...analysis.overwrites import Overwrites
from ...errors import UnsupportedError, refusal
from ...ir import ops
from ...ir.core import Block, Op, Value, is_undef
from ...ir.types import ArrayType, ScalarType

_WAY_OUT = "Move that out of the loop, or use arrays of numbers and `np.random`'s own functions."


class State(NamedTuple):
    """The carried values always belong to it.

    Each array whose contents are saved comes with the constant arrays that it may turn out to be.
    Those must not be restored, since their memory may be read-only.
    """

    arrays: dict[Value, list[Value]]  # From before the loop.
    renewed: list[int]  # Places of carried arrays that a step may allocate.
    changing: dict[int, list[Value]]  # Those of them whose contents are saved.
    draws: bool
    outputs: set[Value]  # Written, but what a step reads from them stays there to the end.

    def remove_effects(self, block: Block) -> None:
        """Take from a copy of the loop what only the first run may do."""
        for op in list(block.walk()):
            is_write = isinstance(op, ops.Write | ops.MappedWrite)
            if _only_reports(op) or (is_write and base_of(op.operands[0]) in self.outputs):
                op.parent.ops.remove(op)


def _only_reports(op: Op) -> bool:
    """Whether it prints, say, or raises."""
    code = op.code if isinstance(op, ops.Opaque) else None
    return bool(code and code.external and not (op.results or code.writes or code.draws))


def _is_plain(array: Value) -> bool:
    return isinstance(array.type, ArrayType) and isinstance(array.element_type, ScalarType)


def _refusal(op: Op, reason: str) -> UnsupportedError:
    return refusal(op.location, f"cannot checkpoint a loop that {reason}.", _WAY_OUT)


def state_of(loop: ops.For, overwrites: Overwrites) -> State:
    aliases = overwrites.aliases
    simple = [op for op in loop.body.walk() if not op.regions]
    writes = [(op, array) for op in simple for array in op.effects().writes]
    lost = _roots_to_restore(loop, simple, writes, overwrites)

    def is_lost(value: Value, inside: bool) -> bool:
        return any(x in lost and loop.encloses(x) == inside for x in aliases.reach([value]))

    given = [x for x in dict.fromkeys([*loop.inits, *loop.captures()]) if not is_undef(x)]
    arrays = [x for x in given if is_lost(x, inside=False)]
    carried = list(enumerate(loop.carried))
    renewed = [k for k, x in carried if any(map(loop.encloses, aliases.reach([x])))]
    changing = [k for k in renewed if is_lost(loop.carried[k], inside=True)]
    for op, array in writes:
        if not (_is_plain(array) or all(map(loop.encloses, aliases.roots[array]))):
            raise _refusal(op, "changes a list, a generator or another object")
    if not all(_is_plain(x) for x in [*arrays, *(loop.carried[k] for k in renewed)]):
        raise _refusal(loop, "keeps its state in a list or another object")
    outputs = {base_of(x) for _, x in writes if lost.isdisjoint(aliases.roots[x])}
    return State(
        {x: _constants_behind(x, loop, overwrites) for x in arrays},
        renewed,
        {k: _constants_behind(loop.carried[k], loop, overwrites) for k in changing},
        _draws(simple),
        {x for x in outputs if not loop.encloses(x)},
    )


def _constants_behind(array: Value, loop: ops.For, overwrites: Overwrites) -> list[Value]:
    """Addresses tell them from new arrays, but not always from other parameters."""
    roots = sorted(filter(_is_plain, overwrites.aliases.roots[array]), key=hash)
    given = [x for x in roots if isinstance(x.owner, Block | ops.Global)]
    found = [x for x in given if isinstance(x.owner, ops.Global) or not overwrites.writers[x]]
    earlier = {
        x
        for op in (loop, *loop.ancestors())
        for other in op.parent.ops[: op.parent.ops.index(op)]
        for x in other.results
    }
    is_hidden = any(isinstance(x.owner, ops.Global) and x not in earlier for x in found)
    if is_hidden or (found and found != given):
        raise _refusal(loop, "uses one name for a constant array and for one that changes")
    return found


def _roots_to_restore(
    loop: ops.For, simple: list[Op], writes: list[tuple[Op, Value]], overwrites: Overwrites
) -> set[Value]:
    aliases = overwrites.aliases
    lost = {
        root
        for op in simple
        for array in (() if isinstance(op, ops.ADDS) else op.effects().reads)
        if overwrites.after(op, array)
        for root in aliases.reach([array])
        if overwrites.writers[root]
    }
    size = -1
    while size < (size := len(lost)):
        # A write that has to be made again must find its array as it was.
        for op, array in writes:
            roots = aliases.roots[array]
            can_go = isinstance(op, ops.Write | ops.MappedWrite) and lost.isdisjoint(roots)
            if not can_go or loop.encloses(base_of(array)):
                lost |= {root for root in roots if not loop.encloses(root)}
    return lost


def _draws(simple: list[Op]) -> bool:
    found = False
    for op in (x for x in simple if x.effects().external and not _only_reports(x)):
        if not (isinstance(op, ops.Opaque) and op.code.draws):
            raise _refusal(op, "calls code whose effects are not known")
        if any(getattr(outer, "parallel", False) for outer in op.ancestors()):
            raise _refusal(op, "draws random numbers in threads")
        found = True
    return found
