"""Finds room for the buffers that threads allocate, since a kernel cannot.

A small one of fixed size is a local array. Any other gets a share of a buffer from the host, in
which the threads of a block take turns, so that their accesses coalesce. Where the host cannot work
out how much a thread needs, a trial launch with all other work cut away measures it. If there is
not room for the whole grid, its blocks run in several waves.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...analysis.aliasing import Aliases
from ...ir import builder as b
from ...ir import ops
from ...ir.core import ONE, ZERO, Function, Op, Value, constant, number_of, zero
from ...ir.rewrite import Recomputer, Rewriter
from ...ir.types import I64, ScalarType, Type, is_reference
from ..dead_code import keep_only

_MOST_LOCAL_BYTES = 2048  # The driver sets this much aside for every thread that the GPU can hold.
_BLOCKS_IN_A_WAVE = 256  # Enough to fill a GPU, when a guess decides how much room threads get.
_CHANGED = (
    "a thread needed more tape than in its trial run, because the order of threads steers its"
    " loops. Split the kernel, so that one launch stores what the next one loops over."
)
_TOO_DEEP = "a thread ran out of room for its recursion or its lists. Raise `tape_limit`."


def provide_thread_memory(function: Function, limit: int) -> Function:
    """`limit` is the most bytes that one wave should take."""
    for launch in function.body.find(ops.Launch):
        _provide(launch, function, limit)
    for op in function.body.find(ops.AllocBuffer):
        if op.zeroed and ops.launch_around(op):
            op.zeroed = False
            with b.inserting(op.parent, op.parent.ops.index(op) + 1):
                _clear(op.result, op.shape[0], ONE)
    return function


def _clear(buffer: Value, size: Value, pitch: Value) -> None:
    if not is_reference(buffer.element_type):
        b.for_loop(size, lambda k: b.store(buffer, [k * pitch], zero(buffer.element_type)))


def _bytes_of(element: Type) -> int:
    return element.bits // 8 if isinstance(element, ScalarType) else 8


@dataclass
class _Site:
    """An allocation, and the ops around it that its buffers outlive, innermost first."""

    op: ops.AllocBuffer
    outlived: list[Op]

    @staticmethod
    def of(op: ops.AllocBuffer, launch: ops.Launch, aliases: Aliases) -> _Site:
        def outlives(outer: Op) -> bool:
            return op.result in aliases.reach([*outer.results, *outer.captures()])

        return _Site(op, list(filter(outlives, op.up_to(launch))))

    @property
    def piles_up(self) -> bool:
        return any(isinstance(outer, ops.Loop) for outer in self.outlived)

    @property
    def outlives_launch(self) -> bool:
        return any(isinstance(outer, ops.Launch) for outer in self.outlived)

    @property
    def is_local(self) -> bool:
        size = number_of(self.op.shape[0])
        small = size is not None and size * _bytes_of(self.op.element) <= _MOST_LOCAL_BYTES
        return small and not (self.piles_up or self.outlives_launch)

    def take_room(self) -> tuple[Value, Value]:
        """Emit, before the allocation, where in the thread's share it starts and ends."""
        block, size = self.op.parent, self.op.shape[0]
        if self.piles_up:
            scope = next(x for x in reversed(self.outlived) if not isinstance(x, ops.Launch))
            with b.inserting(scope.parent, scope.parent.ops.index(scope)):
                used = b.one(ops.AllocBuffer(I64, (ONE,), zeroed=True))
        with b.inserting(block, block.ops.index(self.op)):
            start = b.load(used, 0) if self.piles_up else ZERO
            end = start + b.apply("max", size, 0)
            if self.piles_up:
                b.store(used, [0], end)
        return start, end


def _sites_in(launch: ops.Launch, aliases: Aliases) -> list[_Site]:
    sites = (_Site.of(op, launch, aliases) for op in launch.body.find(ops.AllocBuffer))
    return [site for site in sites if not site.is_local]


class _Room(NamedTuple):
    """The elements that each thread gets for a site, and what to say if it may need more."""

    size: Value
    complaint: str | None = None


def _provide(launch: ops.Launch, function: Function, limit: int, guess: bool = False) -> None:
    aliases, host = Aliases(function), launch.parent
    if not (sites := _sites_in(launch, aliases)):
        return
    spans = [site.take_room() for site in sites]
    ends: dict[Op, Value] = {site.op: end for site, (_, end) in zip(sites, spans)}
    on_host = Recomputer(lambda value: not launch.encloses(value))
    unknown = {op: end for op, end in ends.items() if not on_host.can_make(end)}
    if guess:
        size = constant(limit // (8 * len(sites) * launch.threads * _BLOCKS_IN_A_WAVE))
        found = dict.fromkeys(unknown, _Room(size, _TOO_DEEP))
    else:
        found = _measured(launch, unknown, len(sites), function, limit) if unknown else {}
    with b.inserting(host, host.ops.index(launch)):
        blocks = b.product(launch.grid)
        rooms = [found.get(op) or _Room(on_host[end]) for op, end in ends.items()]
        sizes = (room.size * _bytes_of(site.op.element) for site, room in zip(sites, rooms))
        wave = b.apply("max", constant(limit) // (sum(sizes, ONE) * launch.threads), 1)
        in_waves = not any(site.outlives_launch for site in sites)
        wave = b.apply("min", wave, blocks) if in_waves else blocks
        shares = [
            b.one(ops.AllocBuffer(site.op.element, (wave * launch.threads * room.size,)))
            for site, room in zip(sites, rooms)
        ]
    with b.inserting(launch.body, 0):
        thread = launch.thread_number(launch.thread_index)
    interleaved = _interleavable(sites, aliases)
    for op in launch.body.find(ops.Access):
        if aliases.roots[op.array] & interleaved:
            with b.inserting(op.parent, op.parent.ops.index(op)):
                op.indices = (op.indices[0] * launch.threads,)
    slot = Value(I64, launch.body)  # The block's place in its wave.
    for site, share, (room, complaint), (start, end) in zip(sites, shares, rooms, spans):

        def part_of_share() -> Sequence[Value]:
            pitch = constant(launch.threads if site.op.result in interleaved else 1)
            own = thread if site.op.result in interleaved else thread * room
            if complaint:
                b.require(end <= room, MemoryError, complaint)
            first = slot * launch.threads * room + own + start * pitch
            part = b.one(ops.SubBuffer(share, ((end - start - 1) * pitch + 1,), first))
            if site.op.zeroed:
                _clear(part, end - start, pitch)
            return [part]

        Rewriter.replace(site.op, part_of_share)
    Rewriter.replace(launch, lambda: _in_waves(launch, slot, blocks, wave))


def _interleavable(sites: Sequence[_Site], aliases: Aliases) -> set[Value]:
    """An access has to know the pitch of its buffer, so all that it may reach must agree."""
    found = {site.op.result for site in sites if not site.outlives_launch}
    size = -1
    while size != (size := len(found)):
        found -= {root for roots in aliases.roots.values() if not roots <= found for root in roots}
    return found


def _measured(
    launch: ops.Launch, ends: dict[Op, Value], site_count: int, function: Function, limit: int
) -> dict[Op, _Room]:
    """For each allocation, the greatest of its `ends` in any thread."""
    host = launch.parent
    with b.inserting(host, host.ops.index(launch)):
        most = b.one(ops.AllocBuffer(I64, (constant(len(ends)),), zeroed=True))
        trial = _trial(launch, ends, most)
        sizes = [b.load(most, place) for place in range(len(ends))]
    _cut_down(trial, most, function)
    aliases = Aliases(function)
    # What threads write for each other may come out differently the next time.
    is_erratic = any(root is not most and trial.shares(root) for root in aliases.written_by(trial))
    # A stack cannot be measured without a stack.
    _provide(trial, function, limit, guess=len(_sites_in(trial, aliases)) == site_count)
    return {op: _Room(size, _CHANGED if is_erratic else None) for op, size in zip(ends, sizes)}


def _trial(launch: ops.Launch, ends: dict[Op, Value], most: Value) -> ops.Launch:
    """Emit a copy of the launch that also notes the greatest of each of `ends`."""

    class Measuring(Rewriter):
        def visit(self, op: Op) -> Sequence[Value]:
            if op in ends:
                place, end = (constant(list(ends).index(op)),), self[ends[op]]
                # Nearly all threads can see that they set no record, and spare the atomic.
                b.emit(ops.Atomic(most, place, "max", (end,), mask=b.load(most, *place) < end))
            return super().visit(op)

    Measuring().run([launch])
    trial = b.open_blocks()[-1].ops[-1]
    assert isinstance(trial, ops.Launch)
    return trial


def _cut_down(trial: ops.Launch, most: Value, function: Function) -> None:
    """Keep only the measuring, and let it write to copies where it has to write at all."""
    wanted = [op for op in trial.body.find(ops.Atomic) if op.array is most]
    keep_only(trial.body, wanted, Aliases(function))
    aliases = Aliases(function)
    written = [x for x in trial.captures() if x is not most and aliases.writes_to(trial, x)]
    with b.inserting(trial.parent, trial.parent.ops.index(trial)):
        clones = {buffer: b.one(ops.Clone(buffer)) for buffer in written}
    trial.body.substitute(lambda value: clones.get(value, value))


def _in_waves(launch: ops.Launch, slot: Value, blocks: Value, wave: Value) -> Sequence[Value]:
    def run(number: Value) -> None:
        first = number * wave

        def thread(*index: Value) -> None:
            block, point = first + index[3], []
            for axis, length in enumerate(launch.grid):
                is_last = all(later is ONE for later in launch.grid[axis + 1 :])
                point.append(block if is_last else block % length)
                block = ZERO if is_last else block // length
            copier = Rewriter()
            copier.copies[slot] = index[3]
            copier.inline(launch.body, [*index[:3], *point])

        grid = b.apply("min", wave, blocks - first), ONE, ONE
        b.emit(ops.Launch(grid, launch.block, b.region([I64] * 6, thread)))

    return b.for_loop((blocks + wave - 1) // wave, run)
