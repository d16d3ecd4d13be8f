"""Lets tapes see the launches and copies that a program makes through Numba."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any, Protocol

from numba import config, cuda

from ..arguments import WATCHERS

_in_hook: ContextVar[bool] = ContextVar("in_hook", default=False)
Proceed = Callable[[], Any]  # Does what Numba would have done.


class Listener(Protocol):
    def launch(self, proceed: Proceed, kernel: Any, configuration: Any, args: Any) -> None: ...
    def assign(self, proceed: Proceed, target: Any, source: Any, stream: Any) -> None: ...
    def read(self, array: Any) -> None: ...
    def unseen_call(self, arrays: Any, written: Any, queue: Any) -> None: ...


@contextmanager
def unheard() -> Iterator[None]:
    token = _in_hook.set(True)
    try:
        yield
    finally:
        _in_hook.reset(token)


def _hook(owner: type, name: str, listen: Callable[..., Any]) -> None:
    """Numba builds some of these calls from the others, and only the outermost is reported."""
    found = getattr(owner, name)
    original: Any = found.fget if isinstance(found, property) else found

    @wraps(original)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        if _in_hook.get():
            return original(*args, **kwargs)
        with unheard():
            return listen(lambda: original(*args, **kwargs), *args, **kwargs)

    setattr(owner, name, property(hooked) if isinstance(found, property) else hooked)


@cache
def install(listener: Listener) -> None:
    def launch(proceed: Proceed, launcher: Any, *args: Any) -> None:
        configuration = launcher.griddim, launcher.blockdim, launcher.stream, launcher.sharedmem
        listener.launch(proceed, launcher.dispatcher, configuration, args)

    def simulated_launch(proceed: Proceed, kernel: Any, *args: Any) -> Any:
        if cuda.simulator.kernel._get_kernel_context():  # One kernel is calling another.
            return proceed()
        configuration = kernel.grid_dim, kernel.block_dim, 0, kernel.dynshared_size
        return listener.launch(proceed, kernel, configuration, args)

    def copy(proceed: Proceed, target: Any, ary: Any, stream: Any = 0) -> None:
        listener.assign(proceed, target, ary, stream or target.stream)

    def set_item(proceed: Proceed, target: Any, key: Any, value: Any, stream: Any = 0) -> None:
        listener.assign(proceed, _part_of(target, key), value, stream or target.stream)

    def download(proceed: Proceed, array: Any, *_: Any, **__: Any) -> Any:
        listener.read(array)
        return proceed()

    def get_item(proceed: Proceed, array: Any, key: Any, stream: Any = 0) -> Any:
        if not hasattr(found := proceed(), "copy_to_host"):
            listener.read(array)
        return found

    WATCHERS.append(listener.unseen_call)
    if config.ENABLE_CUDASIM:
        arrays = cuda.devicearray.FakeCUDAArray
        _hook(cuda.simulator.kernel.FakeCUDAKernel, "__call__", simulated_launch)
    else:
        arrays = cuda.devicearray.DeviceNDArray
        _hook(cuda.dispatcher._LaunchConfiguration, "__call__", launch)
        _hook(arrays, "setitem", set_item)
        _hook(arrays, "getitem", get_item)
        _hook(arrays, "__cuda_array_interface__", download)
    _hook(arrays, "copy_to_device", copy)
    _hook(arrays, "__setitem__", set_item)
    _hook(arrays, "copy_to_host", download)
    _hook(arrays, "__getitem__", get_item)


def _part_of(array: Any, key: Any) -> Any:
    """`array[key]`, as an array even where it is one element."""
    entries = list(key) if isinstance(key, tuple) else [key]
    if len(entries) == array.ndim and all(hasattr(entry, "__index__") for entry in entries):
        entries[-1] = slice(entries[-1], entries[-1] + 1 or None)
    return array[tuple(entries)]
