"""Runs generated kernels on a GPU."""

from __future__ import annotations

import struct
import threading
from functools import cache
from typing import Any

import numpy as np
from numba import cuda

from ...ir.types import ScalarType
from ..source import KernelSource, type_name
from . import Launcher, driver
from .compilation import as_function, fastmath_flags, most_registers, signature_of
from .driver import check, ffi, library, result_of

_SLOT = 8  # Bytes for each argument of a kernel.
_SHARE_KEPT = 4  # The pool holds on to at most this part of the memory that it no longer uses.


class GpuBuffer:
    """A buffer of buffers holds their addresses, and has one of them as its `inner` example."""

    __slots__ = ("address", "dtype", "inner", "owner", "queue", "size")

    def __init__(
        self, queue: GpuQueue, address: int, dtype: Any, size: int, owner: Any, inner: Any = None
    ) -> None:
        self.queue, self.address, self.dtype = queue, address, dtype
        self.size, self.owner, self.inner = size, owner, inner

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __getitem__(self, index: int) -> Any:
        cell = np.empty(1, self.dtype)
        self.queue.copy(cell.ctypes.data, self.address + int(index) * cell.nbytes, cell.nbytes)
        self.queue.finish()
        return cell[0] if self.inner is None else self.queue.kept_at(int(cell[0]), self.inner)

    def __setitem__(self, index: int, value: Any) -> None:
        if self.inner is not None:
            self.queue.keep([value])
        cell = np.array([value if self.inner is None else _address(value)], self.dtype)
        self.queue.copy(self.address + int(index) * cell.nbytes, cell.ctypes.data, cell.nbytes)


def _address(buffer: Any) -> int:
    return getattr(buffer, "address", 0)  # The empty buffer of the vocabulary has none.


class _Allocation:
    __slots__ = ("address", "handle", "stream")

    def __init__(self, nbytes: int, queue: GpuQueue) -> None:
        self.address, self.stream, self.handle = 0, queue.stream, queue.handle
        pool = _pool(queue.device)
        self.address = result_of(library.cuMemAllocFromPoolAsync, max(nbytes, 1), pool, self.handle)

    def __del__(self, free: Any = library.cuMemFreeAsync) -> None:
        if self.address:
            free(self.address, self.handle)


@cache
def _pool(device: int) -> int:
    properties = {
        "type": driver.PINNED_ALLOCATION,
        "location_type": driver.ON_DEVICE,
        "device": device,
    }
    pool = result_of(library.cuMemPoolCreate, ffi.new("pool_properties *", properties))
    kept = ffi.new("uint64_t *", result_of(library.cuDeviceTotalMem_v2, device) // _SHARE_KEPT)
    check(library.cuMemPoolSetAttribute(pool, driver.POOL_RELEASE_THRESHOLD, kept))
    return pool


def _current_device() -> int:
    if not result_of(library.cuCtxGetCurrent):
        cuda.current_context()
    return result_of(library.cuCtxGetDevice)


def _handle_of(stream: Any) -> int:
    """Of a stream from Numba, CuPy, PyTorch or cuda.core, or given as a number."""
    if hasattr(stream, "__cuda_stream__"):
        return stream.__cuda_stream__()[1]
    for name in ("ptr", "cuda_stream", "handle", "value"):
        stream = getattr(stream, name, stream)
    return int(stream or 0)


class _Kernel:
    def __init__(self, source: KernelSource, fastmath: bool) -> None:
        self.source, self.fastmath, self.lock = source, fastmath, threading.Lock()
        self.handles: dict[int, int] = {}
        kinds = (
            np.dtype(type_name(x)).char if isinstance(x, ScalarType) else "P"
            for x in source.parameters
        )
        self.layout = struct.Struct("".join(f"{kind}0q" for kind in kinds))
        self.buffers = [k for k, x in enumerate(source.parameters) if not isinstance(x, ScalarType)]
        slots = ffi.new("char[]", _SLOT * max(len(source.parameters), 1))
        self.slots, self.memory = slots, ffi.buffer(slots)
        self.pointers = ffi.new("void *[]", [slots + k for k in range(0, len(slots), _SLOT)])

    def loaded(self, device: int) -> int:
        options = {
            "fastmath": fastmath_flags(self.fastmath),
            "max_registers": most_registers(self.source),
        }
        jitted = cuda.jit(signature_of(self.source), **options)(as_function(self.source))
        (compiled,) = jitted.overloads.values()
        image = compiled.library.get_cubin()
        nothing = ffi.NULL, ffi.NULL, 0
        self.image = ffi.from_buffer(getattr(image, "code", image))
        module = result_of(library.cuLibraryLoadData, self.image, *nothing, *nothing)
        handle = result_of(library.cuLibraryGetKernel, module, compiled.entry_name.encode())
        self.most_shared = result_of(
            library.cuDeviceGetAttribute, driver.DEVICE_SHARED_BYTES_PER_BLOCK, device
        )
        check(
            library.cuKernelSetAttribute(
                driver.MOST_DYNAMIC_SHARED_BYTES, self.most_shared, handle, device
            )
        )
        return handle

    def __call__(
        self, queue: GpuQueue, x: int, y: int, z: int, shared_bytes: int, args: list[Any]
    ) -> None:
        for k in self.buffers:
            args[k] = _address(args[k])
        with self.lock:
            if queue.device not in self.handles:
                self.handles[queue.device] = self.loaded(queue.device)
            if shared_bytes > self.most_shared:
                raise MemoryError(
                    f"with their shadows, the shared arrays of a block take {shared_bytes} bytes,"
                    f" and this GPU has {self.most_shared}. Use smaller tiles."
                )
            self.layout.pack_into(self.memory, 0, *args)
            status = library.cuLaunchKernel(
                self.handles[queue.device],
                *(x, y, z),
                *self.source.block,
                *(shared_bytes, queue.handle, self.pointers, ffi.NULL),
            )
        check(status)


class GpuQueue:
    def __init__(self, stream: Any = 0) -> None:
        self.stream, self.handle, self.device = stream, _handle_of(stream), _current_device()
        # The end and the owner of each buffer that only the device may still know of.
        self.kept: dict[int, tuple[int, Any]] = {}

    @staticmethod
    def load(kernel: KernelSource, fastmath: bool) -> Launcher:
        return _Kernel(kernel, fastmath)

    @staticmethod
    def total_bytes() -> int:
        return result_of(library.cuDeviceTotalMem_v2, _current_device())

    def buffer_at(self, address: int, dtype: np.dtype[Any], size: int, owner: Any) -> GpuBuffer:
        return GpuBuffer(self, address, dtype, size, owner)

    def address_of(self, buffer: Any) -> np.int64:
        return np.int64(_address(buffer))

    def allocate(self, like: Any, size: int, zeroed: bool = False) -> GpuBuffer:
        is_plain = isinstance(like, np.generic)
        dtype = like.dtype if is_plain else np.dtype(np.uint64)
        nbytes = int(size) * dtype.itemsize
        memory = _Allocation(nbytes, self)
        if zeroed and nbytes:
            check(library.cuMemsetD8Async(memory.address, 0, nbytes, self.handle))
        return GpuBuffer(self, memory.address, dtype, int(size), memory, None if is_plain else like)

    def clone(self, buffer: GpuBuffer) -> GpuBuffer:
        copy = self.allocate(
            buffer.dtype.type(0) if buffer.inner is None else buffer.inner, buffer.size
        )
        self.copy(copy.address, buffer.address, buffer.nbytes)
        return copy

    def copy(self, target: int, source: int, nbytes: int) -> None:
        if nbytes:
            check(library.cuMemcpyAsync(target, source, nbytes, self.handle))

    def keep(self, buffers: list[Any]) -> None:
        self.kept |= {x.address: (x.address + x.nbytes, x.owner) for x in buffers if _address(x)}

    def kept_at(self, address: int, like: Any) -> GpuBuffer:
        """`like` is an empty buffer of its type. It may start inside one that was kept."""
        around = (found for start, found in self.kept.items() if start <= address < found[0])
        end, owner = self.kept.get(address) or next(around, (address, None))
        inner = like.dtype.metadata["inner"] if like.dtype.hasobject else None
        dtype = like.dtype if inner is None else np.dtype(np.uint64)
        return GpuBuffer(self, address, dtype, (end - address) // dtype.itemsize, owner, inner)

    def wait_for(self, stream: int) -> None:
        if stream != (self.handle or 1):  # The array interface calls the default stream 1.
            event = result_of(library.cuEventCreate, driver.EVENT_WITHOUT_TIMING)
            check(library.cuEventRecord(event, stream))
            check(library.cuStreamWaitEvent(self.handle, event, 0))
            check(library.cuEventDestroy_v2(event))

    def finish(self) -> None:
        check(library.cuStreamSynchronize(self.handle))

    def as_device_array(self, interface: dict[str, Any], owner: Any) -> Any:
        # A buffer would keep its queue alive, and with that every tape.
        owner = owner.owner if isinstance(owner, GpuBuffer) else owner
        return cuda.from_cuda_array_interface(interface, owner)
