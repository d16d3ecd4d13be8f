"""Kernel launches, and what their threads do together."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ..core import ONE, ZERO, Block, Effects, Op, Value
from ..types import BOOL, I64, BufferType, Type
from .arrays import Access, Alias, Alloc

WARP_SIZE = 32


@dataclass(eq=False)
class Launch(Op):
    """Runs its body on each thread of a grid, and sums the terms that the threads yield.

    The body takes the thread's three indices in its block, then the block's three in the grid.
    Threads do not race, except to store equal values. Their accumulations are indivisible.
    """

    mnemonic = "launch"
    grid: tuple[Value, ...]
    block: tuple[int, ...]
    body: Block
    shared_bytes: Value = ZERO  # Known once the shared buffers are laid out.

    @property
    def thread_index(self) -> tuple[Value, ...]:
        return self.body.args[:3]

    @property
    def block_index(self) -> tuple[Value, ...]:
        return self.body.args[3:]

    @property
    def threads(self) -> int:
        return math.prod(self.block)

    def thread_number(self, index: Sequence[Value]) -> Value:
        """Emit the place in its block of the thread at `index`. Warps are runs of such places."""
        pitches = (math.prod(self.block[:axis]) for axis in range(3))
        return sum((k * pitch for k, pitch, n in zip(index, pitches, self.block) if n > 1), ZERO)

    def block_number(self, index: Sequence[Value]) -> Value:
        x, y, z = (ZERO if n is ONE else k for k, n in zip(index, self.grid))
        return (z * self.grid[1] + y) * self.grid[0] + x

    def shares(self, root: Value) -> bool:
        """Whether more than one thread can reach the memory under a root."""
        return isinstance(root.owner, SharedAlloc) or not self.encloses(root)

    def result_types(self) -> Sequence[Type]:
        return [term.type for term in self.body.yields]

    def verify(self) -> None:
        self.require(len(self.grid) == len(self.block) == 3, "needs three axes")
        self.require([arg.type for arg in self.body.args] == [I64] * 6, "needs six indices")


def launch_around(op: Op) -> Launch | None:
    return next((outer for outer in op.ancestors() if isinstance(outer, Launch)), None)


@dataclass(eq=False)
class SharedAlloc(Alloc):
    """An array that the threads of a block share. It stands directly in the body of a launch."""

    mnemonic = "shared_alloc"


@dataclass(eq=False)
class SharedBuffer(SharedAlloc):
    """What flattening makes of a shared array."""

    mnemonic = "shared_buffer"
    start: Value = ZERO  # In bytes, once it is laid out.

    def result_types(self) -> Sequence[Type]:
        return [BufferType(self.element)]


@dataclass(eq=False)
class Clone(Op):
    """A new buffer with the contents of another."""

    mnemonic = "clone"
    buffer: Value

    def result_types(self) -> Sequence[Type]:
        return [self.buffer.type]

    def effects(self) -> Effects:
        return Effects(reads=(self.buffer,))


@dataclass(eq=False)
class SubBuffer(Alias):
    """The part of a buffer from `start` on, whose length is `shape`."""

    mnemonic = "sub_buffer"
    start: Value

    def result_types(self) -> Sequence[Type]:
        return [self.base.type]


@dataclass(eq=False)
class Atomic(Access):
    """One of CUDA's indivisible updates, by its name there. The result is the old element."""

    mnemonic = "atomic"
    name: str
    args: tuple[Value, ...]

    def result_types(self) -> Sequence[Type]:
        return [self.array.element_type]

    def effects(self) -> Effects:
        return Effects(reads=(self.array,), writes=(self.array,))


@dataclass(eq=False)
class Collective(Op):
    """An op that a whole block, or a whole warp, has to reach."""

    def effects(self) -> Effects:
        return Effects(external=True)


@dataclass(eq=False)
class Barrier(Collective):
    """Waits for the block. To one thread, it seems to read and write whatever the others may."""

    mnemonic = "barrier"


@dataclass(eq=False)
class CountingBarrier(Barrier):
    """Also says in how many threads of the block the predicate holds."""

    mnemonic = "counting_barrier"
    predicate: Value

    def result_types(self) -> Sequence[Type]:
        return [I64]


@dataclass(eq=False)
class Ballot(Collective):
    """One bit for each lane of the warp in which the predicate holds."""

    mnemonic = "ballot"
    predicate: Value

    def result_types(self) -> Sequence[Type]:
        return [I64]


@dataclass(eq=False)
class Shuffle(Collective):
    """The value in another lane of the warp, or zero if the block has no thread there.

    That lane is `amount` itself (`index`), or this lane with `amount` added (`rotate`) or with its
    bits flipped (`xor`), modulo the size of a warp.
    """

    mnemonic = "shuffle"
    value: Value
    mode: str
    amount: Value

    def result_types(self) -> Sequence[Type]:
        return [self.value.type]


@dataclass(eq=False)
class InStep(Op):
    """True only if all lanes of a whole warp are here together, with equal keys."""

    mnemonic = "in_step"
    key: Value

    def result_types(self) -> Sequence[Type]:
        return [BOOL]

    def effects(self) -> Effects:
        return Effects(external=True)
