"""Routes what the hooks report to the tapes that are recording, or still hold on to arrays."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextvars import ContextVar
from functools import cache
from typing import Any
from weakref import WeakSet

import numpy as np
from numba import TypingError

from ...activities import Active
from ...errors import UnsupportedError, refusal
from ...ir.core import Location
from ..arguments import OnDevice, leaves
from ..arrays import DeviceArray, device_array
from ..devices import Queue, queue_class
from ..kernel_derivatives import KernelOptions
from ..plans import Argument, Configuration, Launch
from . import copies
from .footprints import footprints
from .hooks import Proceed
from .recording import Recording


@cache
def options_for(kernel: Any, given: tuple[tuple[str, Any], ...]) -> KernelOptions:
    return KernelOptions.of(kernel, dict(given))


def _users_line() -> Location:
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in (
        "numba",
        "enzyme_numba",
    ):
        frame = frame.f_back
    return Location(frame.f_code.co_filename, frame.f_lineno)


class Take:
    """The inside of one `with` block."""

    def __init__(self, recording: Recording, numbers: Sequence[Active], options: Any) -> None:
        self.recording, self.numbers, self.options = recording, numbers, options
        self.left_for_host: Location | None = None
        self.streams: dict[int, Any] = {}  # By handle.

    def require_no_detour(self) -> None:
        if self.left_for_host:
            reason = "this takes values out of the tape's sight, and later launches may use them."
            way_out = "To look at them, or use them as constants, call `tape.peek(array)`."
            raise refusal(self.left_for_host, reason, way_out)


class Recorder:
    def __init__(self) -> None:
        self.take: ContextVar[Take | None] = ContextVar("take", default=None)
        self.recordings: WeakSet[Recording] = WeakSet()

    def launch(self, proceed: Proceed, kernel: Any, configuration: Any, args: Any) -> None:
        if self.take.get():
            self._record(proceed, kernel, Configuration.of(configuration), args)
        else:
            self._pass_on(proceed, args, configuration[2])

    def assign(self, proceed: Proceed, target: Any, source: Any, stream: Any) -> None:
        take, queue = self.take.get(), self.recordings and queue_class()(stream)
        if not (take and queue and (array := device_array(target, queue))):
            return self._pass_on(proceed, [target], stream)
        if type(source) in (list, tuple):
            source = np.asarray(source)
        if not (isinstance(source, Active) or self._concerns(take, [target, source], queue)):
            return self._pass_on(proceed, [target], stream)
        copies.require_broadcast(tuple(getattr(source, "shape", ())), array)
        is_array = isinstance(source, np.ndarray) or device_array(source, queue)
        kernel = copies.assign if is_array else copies.fill
        self._record(proceed, kernel, copies.over_elements(array, stream), [target, source])

    def unseen_call(
        self, arrays: Sequence[DeviceArray], written: Sequence[DeviceArray], queue: Queue
    ) -> None:
        """One of our own programs is about to run, outside of any recording."""
        if (take := self.take.get()) and take.recording.concerns(arrays):
            reason = 'a tape cannot follow a derivative, or a function with `target="cuda"`.'
            raise refusal(
                _users_line(), reason, "Call it after the block, or write it as a kernel."
            )
        for recording in self.recordings:
            for array in written:
                recording.versions.before_write(array, {}, queue)

    def read(self, array: Any) -> None:
        if (take := self.take.get()) and self._concerns(take, [array], queue_class()()):
            take.left_for_host = take.left_for_host or _users_line()

    @staticmethod
    def _concerns(take: Take, values: Sequence[Any], queue: Queue) -> bool:
        return take.recording.concerns([device_array(x, queue) for x in leaves(tuple(values))])

    def _pass_on(self, proceed: Proceed, args: Sequence[Any], stream: Any) -> None:
        """It may write to any of its arrays."""
        if self.recordings:
            queue = queue_class()(stream)
            for array in filter(None, (device_array(x, queue) for x in leaves(tuple(args)))):
                for recording in self.recordings:
                    recording.versions.before_write(array, {}, queue)
        proceed()

    def _record(
        self, proceed: Proceed, kernel: Any, configuration: Configuration, given: Sequence[Any]
    ) -> None:
        take = self.take.get()
        assert take
        queue = queue_class()(configuration.stream)
        numbers = [arg for arg in given if isinstance(arg, Active)]
        if numbers and not {*map(id, numbers)} <= {*map(id, take.numbers)}:
            raise ValueError("an `Active` number has to be one of the sources of the tape")
        on_device = OnDevice([x.value if isinstance(x, Active) else x for x in given], queue)
        matters = bool(numbers) or take.recording.concerns(on_device.values)
        try:
            arguments = [Argument(value) for value in on_device.values]
            plain = Launch.of(options_for(kernel, take.options), None, configuration, arguments)
        except (UnsupportedError, TypingError):
            if matters:
                raise
            return self._pass_on(proceed, given, configuration.stream)
        if matters:
            take.require_no_detour()
            take.recording.note(plain, given, on_device, queue)
        take.streams[getattr(queue, "handle", 0)] = configuration.stream
        written = [(plain.leaves[k], x) for k, x in footprints(plain, queue, writing=True)]
        for recording in self.recordings:
            for array, footprint in written:
                recording.versions.before_write(array, footprint, queue)
        plain.run(queue)
        on_device.copy_back([array for array, _ in written])


RECORDER = Recorder()
