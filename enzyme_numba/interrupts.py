"""Holds Ctrl-C back until the compiler can stop.

Numba cannot be stopped just anywhere: it would keep its lock, or half of a registry, for good.
"""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

_Handler = Callable[[int, Any], Any]


class _Held(threading.local):
    interrupt: Callable[[], Any] | None = None


_held = _Held()


class _Holder:
    def __init__(self, handler: _Handler) -> None:
        self.handler = handler

    def __call__(self, number: int, frame: Any) -> None:
        if _held.interrupt:  # A second one does not wait, since a user's `@overload` may hang.
            deliver_interrupt()
        else:
            _held.interrupt = partial(self.handler, number, frame)


@contextmanager
def interrupts_held() -> Iterator[None]:
    handler = signal.getsignal(signal.SIGINT)
    gets_signals = threading.current_thread() is threading.main_thread()
    if not (gets_signals and callable(handler)) or isinstance(handler, _Holder):
        yield
        return
    try:
        signal.signal(signal.SIGINT, _Holder(handler))
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        deliver_interrupt()


def deliver_interrupt() -> None:
    """For places where an exception leaves nothing half-made."""
    if interrupt := _held.interrupt:
        _held.interrupt = None
        interrupt()
