"""Where kernels run: a GPU, or its simulation. Both offer a `Queue`."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

if TYPE_CHECKING:
    from ..source import KernelSource

Buffer = Any  # Flat memory on the device, which the host can index, and ask for its `nbytes`.
Launcher = Callable[..., None]  # Takes a queue, the grid, the shared bytes and a list of arguments.

_NO_GPU = (
    "no CUDA GPU is available. Install NVIDIA's driver and `pip install 'enzyme_numba[cu13]'`"
    " (or `[cu12]`), or set NUMBA_ENABLE_CUDASIM=1 before Python starts to simulate one."
)


class Queue(Protocol):
    """Work on one stream, done in order."""

    def __init__(self, stream: Any = 0) -> None: ...

    @staticmethod
    def load(kernel: KernelSource, fastmath: bool) -> Launcher: ...

    @staticmethod
    def total_bytes() -> int: ...

    def buffer_at(self, address: int, dtype: np.dtype[Any], size: int, owner: Any) -> Buffer: ...
    def address_of(self, buffer: Buffer) -> np.int64: ...
    def allocate(self, like: Any, size: int, zeroed: bool = False) -> Buffer: ...
    def clone(self, buffer: Buffer) -> Buffer: ...

    def copy(self, target: int, source: int, nbytes: int) -> None:
        """Either address may be on the host. If the target is, `finish` has to follow."""

    def keep(self, buffers: list[Buffer]) -> None:
        """Hold on to buffers whose addresses a kernel may have stored."""

    def wait_for(self, stream: int) -> None: ...
    def finish(self) -> None: ...

    def as_device_array(self, interface: dict[str, Any], owner: Any) -> Any:
        """Numba's device array on the memory that a `__cuda_array_interface__` describes."""


@cache
def queue_class() -> type[Queue]:
    from numba import config, cuda

    if config.ENABLE_CUDASIM:
        from .simulator import SimulatedQueue

        return SimulatedQueue
    if not cuda.is_available():
        raise RuntimeError(_NO_GPU)
    from .gpu import GpuQueue

    return GpuQueue
