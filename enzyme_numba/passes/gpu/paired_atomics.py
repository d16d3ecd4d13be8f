"""Lets two lanes issue each other's additions to neighbouring elements together.

The memory system works through atomics one 32-byte sector at a time. If every lane adds to `x[k]`
and `x[k + 1]` for a `k` of its own, each of the two instructions touches a sector for each lane.
With the first lane's pair in one instruction and the second lane's in the other, that is halved.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...analysis.aliasing import Aliases
from ...analysis.divergence import Divergence
from ...analysis.polynomials import Polynomial, Polynomials
from ...ir import builder as b
from ...ir import ops
from ...ir.core import ONE, TRUE, ZERO, Function, Value
from ...ir.folding import arguments_of
from .warp_sums import runs_of_accumulations

Pair = tuple[ops.Accumulate, ops.Accumulate]


class _Unwrapped(Polynomials):
    """Takes indices to be positive. Any two additions can be paired, so a wrong guess is safe."""

    def __missing__(self, value: Value) -> Polynomial:
        wrapped = arguments_of(value, "wrap")
        return self[wrapped[0]] if wrapped else super().__missing__(value)


def pair_atomics(function: Function) -> Function:
    """It works on flattened buffers, where neighbours are plain to see."""
    aliases, polynomials = Aliases(function), _Unwrapped()
    for launch in function.body.find(ops.Launch):
        divergence = Divergence(launch, aliases)

        def is_scattered(op: ops.Accumulate) -> bool:
            slope, rest = polynomials[op.indices[0]].split(launch.thread_index[0])
            coalesced = slope.number in (-1, 0, 1) and 0 not in divergence.axes(rest.atoms)
            # A thread that reads the array could get there before its neighbour has added for it.
            is_read = not aliases.roots[op.array].isdisjoint(aliases.exchanged_in(launch))
            return op.mask is TRUE and not (coalesced or is_read or launch.encloses(op.array))

        blocks = list(launch.body.blocks()) if launch.threads >= ops.WARP_SIZE else []
        for run in [run for block in blocks for run in runs_of_accumulations(block, aliases)]:
            if pairs := list(_neighbours(list(filter(is_scattered, run)), polynomials)):
                _exchange(launch, pairs)
    return function


def _neighbours(candidates: list[ops.Accumulate], polynomials: Polynomials) -> Iterator[Pair]:
    candidates.sort(key=lambda op: polynomials[op.indices[0]].terms.get((), 0))
    while candidates:
        low = candidates.pop(0)
        for high in candidates:
            gap = polynomials[high.indices[0]] - polynomials[low.indices[0]]
            if high.array is low.array and gap.number == 1:
                candidates.remove(high)
                yield low, high
                break


def _exchange(launch: ops.Launch, pairs: Sequence[Pair]) -> None:
    block, members = pairs[0][0].parent, [op for pair in pairs for op in pair]

    def together() -> None:
        odd = (launch.thread_number(launch.thread_index) & 1).differs(0)

        def transposed(low: Value, high: Value) -> tuple[Value, Value]:
            """The even lane ends up with both lows, and the odd one with both highs."""
            given = b.one(ops.Shuffle(b.select(odd, low, high), "xor", ONE))
            return b.select(odd, given, low), b.select(odd, high, given)

        for low, high in pairs:
            indices = transposed(low.indices[0], high.indices[0])
            for index, value in zip(indices, transposed(low.value, high.value)):
                b.emit(low.but(indices=(index,), value=value))

    def one_by_one() -> None:
        for op in members:
            b.emit(op.but())

    with b.inserting(block, max(map(block.ops.index, members))):
        b.if_else(b.one(ops.InStep(ZERO)), together, one_by_one)
    for op in members:
        block.ops.remove(op)
