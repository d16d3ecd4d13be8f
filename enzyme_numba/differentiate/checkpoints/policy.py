"""Which loops are checkpointed besides those that ask for it, and how much room each gets."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from ...available_memory import available_memory
from ...ir import ops
from ...ir.core import ZERO, Block, Function, Location
from ...passes.loops import forget_snapshots


@dataclass
class Policy:
    """`room` is in bytes. Each repetition of a line in `loops` goes one loop further in."""

    room: int | None = None
    loops: tuple[Location | None, ...] = ()
    has_helped: bool = False  # The last of `loops` led to a loop that had no checkpoints.


_policy: ContextVar[Policy | None] = ContextVar("policy", default=None)


@contextmanager
def following(policy: Policy) -> Iterator[None]:
    """A context for all reverse sweeps that are made, however deep inside a request."""
    token = _policy.set(policy)
    try:
        yield
    finally:
        _policy.reset(token)


def adds_checkpoints() -> bool:
    return bool((_policy.get() or Policy()).loops)


def mark_loops(function: Function) -> int:
    """Give snapshots to the loops that the policy names. Returns the bytes for each loop."""
    policy = _policy.get() or Policy()
    for place, location in enumerate(policy.loops, 1):
        for loop in [x for x in function.body.find(ops.For) if x.location == location]:
            if all(outer.location != location for outer in loop.ancestors()):
                for unmarked in list(_first_unmarked(loop)):
                    unmarked.snapshots = (ZERO,)
                    policy.has_helped |= place == len(policy.loops)
    for launch in function.body.find(ops.Launch):  # Other threads would see what is restored.
        forget_snapshots(Function(function.name, launch.body))
    count = sum(bool(loop.snapshots) for loop in function.body.find(ops.For))
    # One share is left for shadows and for the tapes of other loops.
    return (policy.room or available_memory() // 2) // (count + 1) if count else 0


def _first_unmarked(loop: ops.For) -> Iterator[ops.For]:
    if not loop.snapshots:
        yield loop
    else:
        yield from (found for inner in _loops_in(loop.body) for found in _first_unmarked(inner))


def _loops_in(block: Block) -> Iterator[ops.For]:
    for op in block.ops:
        if isinstance(op, ops.For):
            yield op
        elif isinstance(op, ops.If):
            yield from (loop for arm in op.regions for loop in _loops_in(arm))
