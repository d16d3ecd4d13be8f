"""Finds `array[i] += x`, whose order is free, and keeps those that stay in one place in values."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import reduce
from typing import Any

from ..analysis.aliasing import Aliases
from ..analysis.dependences import never_meet
from ..analysis.ranges import Ranges
from ..analysis.windows import is_seen_on_raising
from ..ir import builder as b
from ..ir import ops
from ..ir.core import TRUE, Function, Op, Value, zero
from ..ir.folding import arguments_of
from ..ir.types import I64
from .loops import added


def form_accumulations(function: Function) -> Function:
    """Merge a load, an addition and a store, if nothing else uses them or writes in between."""
    aliases, use_count = Aliases(function), Counter(function.body.uses())
    for write in [op for op in function.body.walk() if isinstance(op, ops.OVERWRITES)]:
        total = write.value.owner
        if not (isinstance(total, ops.Apply) and total.name in ("add", "plus", "sub")):
            continue
        for old, amount in [total.args] if total.name == "sub" else [total.args, total.args[::-1]]:
            read, block = old.owner, write.parent.ops
            single = use_count[old] == use_count[write.value] == 1
            if single and isinstance(read, ops.READS) and _same_element(read, write):
                between = block[block.index(read) : block.index(write)]
                if not any(aliases.writes_to(op, write.array) for op in between):
                    with b.inserting(write.parent, block.index(write)):
                        amount = -amount if total.name == "sub" else amount
                    kind = ops.Accumulate if isinstance(write, ops.Store) else ops.AddTo
                    write.replace_with(kind(write.array, _place_of(write), amount))
                    break
    return function


def _place_of(access: ops.Access | ops.MappedAccess) -> Any:
    return access.indices if isinstance(access, ops.Access) else access.map


def _same_element(read: ops.Load | ops.Element, write: ops.Store | ops.Assign) -> bool:
    plain = all(
        getattr(op, "mask", TRUE) is TRUE and getattr(op, "lanes", 1) == 1 for op in (read, write)
    )
    same_place = read.array is write.array and _place_of(read) == _place_of(write)
    return plain and same_place and read.parent is write.parent


def promote_accumulations(function: Function) -> Function:
    """Turn accumulations into one element into a sum, if their loop only accumulates there."""
    aliases, ranges = Aliases(function), Ranges()

    def may_see(other: Op, op: ops.Accumulate, loop: ops.For) -> bool:
        if aliases.roots[op.array].isdisjoint(aliases.read_by(other) | aliases.written_by(other)):
            return False
        # Views can repeat elements, and the other threads of a kernel have other indices.
        if not isinstance(other, ops.Access) or aliases.may_repeat(op.array):
            return True
        is_alone = other.array is op.array and not ops.launch_around(loop)
        return not (is_alone and never_meet(loop, op, other, ranges))

    for loop in reversed(function.body.find(ops.For)):
        simple = (op for op in loop.body.walk() if not (op.regions or op.pure))
        others = [op for op in simple if not isinstance(op, ops.Accumulate)]
        for op in loop.body.find(ops.Accumulate):
            path = op.up_to(loop)
            fixed = not any(map(loop.encloses, (op.array, *op.indices))) and op.lanes == 1
            direct = all(isinstance(outer, ops.If) for outer in path[:-1])
            if not (fixed and direct) or is_seen_on_raising(loop, op.array, aliases):
                continue
            if not any(may_see(other, op, loop) for other in others):
                _promote(op, path)
    return function


def summed_outside(op: ops.Accumulate, path: Sequence[Op]) -> tuple[Value, Value]:
    """Remove `op` from the branches and loops of `path`, which then yield what it would have
    added, and how often.
    """
    block = op.parent
    block.ops.remove(op)
    with b.appending(block, nested=False):
        found = [b.select(op.mask, op.value, zero(op.value.type)), b.cast(op.mask, I64)]
    for outer in path:
        for region in outer.regions:
            region.yields += tuple(found if region is block else (zero(x.type) for x in found))
        block, found = outer.parent, [outer.add_result(value.type) for value in found]
    return found[0], found[1]


def _promote(op: ops.Accumulate, path: Sequence[Op]) -> None:
    """The element may be out of bounds if the accumulation never runs, so that is counted too."""
    loop = path[-1]
    assert isinstance(loop, ops.For)
    steady = len(path) == 1 and not loop.encloses(op.mask)
    total, times = summed_outside(op, path)
    with b.inserting(loop.parent, loop.parent.ops.index(loop) + 1), b.located(op.location):
        b.emit(op.but(value=total, mask=op.mask & (loop.count > 0) if steady else times > 0))


def expand_accumulations(function: Function) -> Function:
    """Back to a load, an addition and a store. The lanes of one accumulation never collide."""
    use_count = Counter(function.body.uses())

    def terms(amount: Value) -> Sequence[Value]:
        """Added one by one, each product can fuse."""
        parts = arguments_of(amount, "plus") if use_count[amount] == 1 else ()
        found = [term for part in parts for term in terms(part)]
        return found if found and all(arguments_of(x, "mul") for x in found) else [amount]

    for op in function.body.find(ops.Accumulate):
        with b.inserting(op.parent, op.parent.ops.index(op)):
            total = reduce(added, terms(op.value), b.one(op.as_kind(ops.Load)))
        op.replace_with(op.as_kind(ops.Store, value=total))
    return function
