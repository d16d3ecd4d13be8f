"""The few calls that we make to NVIDIA's driver. Numba's own launch takes twenty times as long."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

from cffi import FFI
from numba.cuda.cudadrv.driver import find_driver

ffi = FFI()
ffi.cdef("""
    typedef uintptr_t handle;
    typedef struct {
        int type, handle_types, location_type, device; char rest[72];
    } pool_properties;
    int cuGetErrorString(int, const char **);
    int cuCtxGetCurrent(handle *);
    int cuCtxGetDevice(int *);
    int cuDeviceGetAttribute(int *, int, int);
    int cuDeviceTotalMem_v2(size_t *, int);
    int cuLibraryLoadData(
        handle *, const void *, void *, void *, unsigned, void *, void *, unsigned);
    int cuLibraryGetKernel(handle *, handle, const char *);
    int cuKernelSetAttribute(int, int, handle, int);
    int cuLaunchKernel(
        handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, handle,
        void **, void **);
    int cuMemPoolCreate(handle *, const pool_properties *);
    int cuMemPoolSetAttribute(handle, int, void *);
    int cuMemAllocFromPoolAsync(handle *, size_t, handle, handle);
    int cuMemFreeAsync(handle, handle);
    int cuMemsetD8Async(handle, unsigned char, size_t, handle);
    int cuMemcpyAsync(handle, handle, size_t, handle);
    int cuEventCreate(handle *, unsigned);
    int cuEventRecord(handle, handle);
    int cuEventDestroy_v2(handle);
    int cuStreamWaitEvent(handle, handle, unsigned);
    int cuStreamSynchronize(handle);
""")
library = ffi.dlopen(find_driver()._name)

# From cuda.h.
PINNED_ALLOCATION = ON_DEVICE = 1
POOL_RELEASE_THRESHOLD = 4
MOST_DYNAMIC_SHARED_BYTES = 8
DEVICE_SHARED_BYTES_PER_BLOCK = 97
EVENT_WITHOUT_TIMING = 2
_OUT_OF_MEMORY = 2


def check(status: int) -> None:
    if status:
        text = ffi.new("const char **")
        library.cuGetErrorString(status, text)
        kind = MemoryError if status == _OUT_OF_MEMORY else RuntimeError
        raise kind(f"CUDA error {status}: {ffi.string(text[0]).decode()}")


def result_of(function: Callable[..., int], *args: Any) -> int:
    """Call a function whose first parameter is where it puts its result."""
    result = ffi.new(_first_parameter(function))
    check(function(result, *args))
    return result[0]


@cache
def _first_parameter(function: Callable[..., int]) -> Any:
    return ffi.typeof(function).args[0]
