"""Issues a thread's loads as early as it can, so that they wait for memory together.

NVIDIA's compiler cannot do this, since it has to assume that any two arrays overlap.
"""

from __future__ import annotations

from ...analysis.aliasing import Aliases
from ...analysis.polynomials import Polynomials
from ...ir import ops
from ...ir.core import Block, Function, Op, Value

_MOST_IN_FLIGHT = 24  # Each holds a register until it is used.


def load_early(function: Function) -> Function:
    aliases, polynomials = Aliases(function), Polynomials()
    for launch in function.body.find(ops.Launch):
        for block in launch.body.blocks():
            _reorder(block, aliases, polynomials)
    return function


def _reorder(block: Block, aliases: Aliases, polynomials: Polynomials) -> None:
    def misses(write: Op, load: ops.Load) -> bool:
        if not (isinstance(write, ops.Write) and write.array is load.array):
            return not aliases.writes_to(write, load.array)
        pairs = zip(polynomials.indices(write), polynomials.indices(load))
        return not aliases.may_repeat(load.array) and any((x - y).number for x, y in pairs)

    done, early, late = list[Op](), list[Op](), list[Op]()
    waiting, loads = set[Value](), 0
    for op in block.ops:
        is_ready = waiting.isdisjoint(op.operands)
        if op.regions or op.effects().external or op.effects().raises or loads == _MOST_IN_FLIGHT:
            done += [*early, *late, op]
            early, late, waiting, loads = [], [], set(), 0
        elif is_ready and (
            op.pure or (isinstance(op, ops.Load) and all(misses(x, op) for x in late))
        ):
            early.append(op)
            loads += not op.pure
        else:
            late.append(op)
            waiting.update(op.results)
    block.ops = [*done, *early, *late]
