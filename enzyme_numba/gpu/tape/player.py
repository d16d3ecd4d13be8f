"""Starts and stops a recording, and turns it into gradients."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np

from ...activities import Active
from ..arguments import OnDevice, leaves, map_leaves
from ..arrays import DeviceArray, Mirror, device_array, to_host
from ..devices import Queue, queue_class
from ..launching import gradient_like
from ..plans import Argument, Launch
from . import copies, hooks
from .recorder import RECORDER, Take, options_for
from .recording import Recording


def _floats_on_device(value: Any, role: str, queue: Queue) -> DeviceArray:
    array = device_array(value, queue)
    if array is None or array.layout.dtype.kind not in "fcV":
        found = type(value).__name__ if array is None else f"an array of {array.layout.dtype}"
        raise TypeError(f"{role} has to be a device array of floats, not {found}")
    return array


class Player:
    def __init__(self, sources: Sequence[Any], options: dict[str, Any]) -> None:
        if not sources:
            raise TypeError(
                "give `Tape` the arrays and `Active` numbers that you want gradients for"
            )
        queue = queue_class()()
        self.sources = [
            x
            if isinstance(x, Active)
            else _floats_on_device(x, "a source that is not `Active`", queue)
            for x in sources
        ]
        self.recording = Recording([x for x in self.sources if not isinstance(x, Active)])
        numbers = [x for x in sources if isinstance(x, Active)]
        self.take = Take(self.recording, numbers, tuple(sorted(options.items())))
        options_for(copies.fill, self.take.options)
        self.token: Any = None

    def start(self) -> None:
        if self.token or RECORDER.take.get():
            raise RuntimeError("a tape records one block, and blocks cannot be nested")
        hooks.install(RECORDER)
        RECORDER.recordings.add(self.recording)
        self.token = RECORDER.take.set(self.take)

    def stop(self) -> None:
        RECORDER.take.reset(self.token)

    def peek(self, array: Any) -> Any:
        queue = self._after_recording(0)
        with hooks.unheard():
            found = device_array(array, queue)
        return np.array(array) if found is None else to_host(found, queue)

    def _after_recording(self, stream: Any) -> Queue:
        queue = queue_class()(stream)
        for handle in self.take.streams:
            queue.wait_for(handle or 1)
        return queue

    def gradient(self, target: Any, cotangent: Any, stream: Any) -> tuple[Any, ...]:
        queue = self._after_recording(stream)
        many = isinstance(target, tuple | list)
        targets = [_floats_on_device(x, "a target", queue) for x in (target if many else [target])]
        if not self.recording.concerns(targets):
            raise ValueError(
                "no recorded launch or copy leads from the sources to the target."
                " A tape sees only what goes through `numba.cuda` inside its block."
            )
        each = many and isinstance(cotangent, tuple | list)
        cotangents = cotangent if each else [cotangent] * len(targets)
        spans = [*self.recording.varied.spans(), *(x.span for x in targets)]
        shadows = Mirror(spans, queue, zeroed=True)
        for array, seed in zip(targets, cotangents, strict=True):
            _add(shadows[array], seed, queue, stream)
        totals = {id(x): gradient_like(x.value, repeat(0)) for x in self.take.numbers}
        for number, share in self.recording.play(targets, shadows, queue):
            totals[id(number)] = _sum(totals[id(number)], share)
        return tuple(
            totals[id(x)] if isinstance(x, Active) else shadows[x].for_user(queue)
            for x in self.sources
        )


def _sum(total: Any, share: Any) -> Any:
    sums = iter([None if x is None else x + y for x, y in zip(leaves(total), leaves(share))])
    return map_leaves(lambda _: next(sums), total)


def _add(shadow: DeviceArray, seed: Any, queue: Queue, stream: Any) -> None:
    if (source := device_array(seed, queue)) is None:
        (source,) = OnDevice([np.asarray(seed, shadow.layout.dtype)], queue).values
    copies.require_broadcast(source.layout.shape, shadow)
    arguments = [Argument(shadow), Argument(source)]
    Launch.of(
        options_for(copies.add, ()), None, copies.over_elements(shadow, stream), arguments
    ).run(queue)
