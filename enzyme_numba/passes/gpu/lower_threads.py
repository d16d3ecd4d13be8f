"""Spells out what a GPU does not do by itself: shared memory, exceptions and shuffles."""

from __future__ import annotations

from collections.abc import Sequence

from ...ir import builder as b
from ...ir import ops
from ...ir.core import Constant, Function, Value, constant, zero
from ...ir.rewrite import Recomputer, Rewriter
from ...ir.types import I32, ScalarType

_ALIGNMENT = 16  # That of the widest load.


def clear_shared_buffers(function: Function) -> Function:
    """The threads share the work, and wait once for all buffers that are not used in between."""
    for launch in function.body.find(ops.Launch):
        waiting: list[ops.SharedBuffer] = []
        for op in list(launch.body.ops):
            if not {x.result for x in waiting}.isdisjoint(op.uses()):
                _clear(waiting, launch)
                waiting = []
            if isinstance(op, ops.SharedBuffer) and op.zeroed:
                waiting.append(op)
    return function


def _clear(buffers: Sequence[ops.SharedBuffer], launch: ops.Launch) -> None:
    with b.inserting(launch.body, launch.body.ops.index(buffers[-1]) + 1):
        thread = launch.thread_number(launch.thread_index)
        for op in buffers:
            op.zeroed, (size,) = False, op.shape

            def clear(round_: Value) -> None:
                at = round_ * launch.threads + thread
                b.emit(ops.Store(op.result, (at,), zero(op.element), mask=at < size))

            b.for_loop((size + (launch.threads - 1)) // launch.threads, clear)
        b.emit(ops.Barrier())


def lay_out_shared_buffers(function: Function) -> Function:
    """All go into dynamic shared memory, since with shadows they may pass the static limit."""
    for launch in function.body.find(ops.Launch):
        on_host = Recomputer(lambda value: not launch.encloses(value))
        buffers = launch.body.find(ops.SharedBuffer)
        with b.inserting(launch.parent, launch.parent.ops.index(launch)):
            for op in sorted(buffers, key=lambda op: not isinstance(op.shape[0], Constant)):
                assert isinstance(op.element, ScalarType)
                op.start, size = launch.shared_bytes, on_host[op.shape[0]] * (op.element.bits // 8)
                launch.shared_bytes += (size + (_ALIGNMENT - 1)) // _ALIGNMENT * _ALIGNMENT
    return function


def report_errors(function: Function) -> Function:
    """A thread that raises leaves the number of the error and ends. The host then raises it."""
    for launch in function.body.find(ops.Launch):
        if not (raises := launch.body.find(ops.Raise)):
            continue
        host = launch.parent
        with b.inserting(host, host.ops.index(launch)):
            status = b.one(ops.AllocBuffer(I32, (constant(1),), zeroed=True))
        for number, op in enumerate(raises, 1):
            with b.inserting(op.parent, op.parent.ops.index(op)):
                b.emit(ops.Store(status, (constant(0),), constant(number, I32), mask=op.when))
        with b.inserting(host, host.ops.index(launch) + 1):
            found = b.load(status, 0)
            for number, op in enumerate(raises, 1):
                b.emit(op.but(when=found.equals(number)))
    return function


def resolve_shuffles(function: Function) -> Function:
    """Afterwards every amount is a lane, or bits to flip, within the warp."""
    for launch in function.body.find(ops.Launch):
        for op in launch.body.find(ops.Shuffle):
            Rewriter.replace(op, lambda: _resolved(op, launch))
    return function


def _resolved(op: ops.Shuffle, launch: ops.Launch) -> Sequence[Value]:
    thread, last = launch.thread_number(launch.thread_index), ops.WARP_SIZE - 1
    moved = {"index": op.amount, "rotate": thread + op.amount, "xor": thread ^ op.amount}
    lane = moved[op.mode] & last
    by_bits = op.mode == "xor"
    taken = b.one(op.but(amount=op.amount & last) if by_bits else op.but(mode="index", amount=lane))
    if launch.threads % ops.WARP_SIZE == 0:
        return [taken]
    return [b.select((thread & ~last) + lane < launch.threads, taken, zero(taken.type))]
