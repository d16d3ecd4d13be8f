"""Finds races and stray indices in simulated kernels, whose threads would otherwise hide them."""

from collections import defaultdict
from functools import cached_property

import numpy as np

from enzyme_numba.gpu.devices import simulator


class Race(AssertionError):
    pass


class _Log:
    """The accesses of one launch. A place is a block, a count of barriers passed, and a thread."""

    def __init__(self):
        self.accesses = defaultdict(set)
        self.place, self.in_atomic, self.memory = None, None, []

    def note(self, buffer, index, kind):
        assert 0 <= index < buffer.size, f"index {index} is outside a buffer of {buffer.size}"
        address = buffer.start + int(index) * buffer.itemsize
        self.accesses[address].add((self.in_atomic or kind, *self.place))

    def check(self):
        for accesses in self.accesses.values():
            by_kind = defaultdict(list)
            for kind, *place in accesses:
                by_kind[kind].append(place)
            for first, some in by_kind.items():
                for second, others in by_kind.items():
                    if _conflict(first, second) and _can_meet(some, others):
                        raise Race(f"one thread's {first} races with another's {second}")


def _conflict(first, second):
    """Threads may store equal values, and may look at a maximum that others are raising."""
    kinds = {first, second}
    if kinds == {"load", "atomic_max"} or all(kind.startswith("atomic") for kind in kinds):
        return False
    return first != second


def _can_meet(some, others):
    return any(
        block != other[0] or (phase == other[1] and thread != other[2])
        for block, phase, thread in some
        for other in others
    )


class _Watched(np.ndarray):
    log = None

    @cached_property
    def start(self):
        return self.ctypes.data

    def __getitem__(self, index):
        if not isinstance(index, slice):
            self.log.note(self, index, "load")
        return super().__getitem__(index)

    def __setitem__(self, index, value):
        self.log.note(self, index, f"store of {id(value) if self.dtype.hasobject else value}")
        super().__setitem__(index, value)


def _watched(value):
    if not isinstance(value, np.ndarray):
        return value
    _Watched.log.memory.append(value)  # So that no other block gets the same addresses.
    return value.view(_Watched)


def _following(kernel):
    def thread(registers, shared_buffer, *args):
        block, number = (tuple(vars(x).values()) for x in (registers.blockIdx, registers.threadIdx))
        steps = kernel(registers, lambda *given: _watched(shared_buffer(*given)), *args)
        phase, answer = 0, None
        while True:
            _Watched.log.place = block, phase, number
            try:
                request = steps.send(answer)
            except StopIteration:
                return
            phase += request.name.startswith("syncthreads")
            answer = yield request

    return thread


def _indivisible(name, update):
    def atomic(*args):
        _Watched.log.in_atomic = name
        old = update(*args)
        _Watched.log.in_atomic = None
        return old

    return atomic


def watch(monkeypatch):
    """Make each simulated launch raise `Race` if two of its threads could have raced."""
    launch = simulator._launch

    def watched_launch(kernel, *rest):
        _Watched.log = _Log()
        launch(_following(kernel), *rest[:-1], list(map(_watched, rest[-1])))
        _Watched.log.check()

    atomics = {k: _indivisible(k, x) for k, x in simulator.WORDS.items() if k.startswith("atomic")}
    monkeypatch.setattr(simulator, "WORDS", simulator.WORDS | atomics)
    monkeypatch.setattr(simulator, "_launch", watched_launch)
