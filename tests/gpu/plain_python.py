"""Runs a kernel as plain Python in double precision, which gives the tests their reference.

It shares nothing with the compiler. Numba's simulator would do, but is slow and has no warps.
"""

import math
import operator
import sys
import threading
from functools import partial
from types import CellType, FunctionType, SimpleNamespace

import numba
import numpy as np
from numba import cuda
from numba.cuda import libdevice
from numba.np.numpy_support import as_dtype
from scipy import special

WARP = 32
_UPDATES = {
    "add": operator.add,
    "sub": operator.sub,
    "and_": operator.and_,
    "or_": operator.or_,
    "xor": operator.xor,
    "max": max,
    "min": min,
    "nanmax": np.fmax,
    "nanmin": np.fmin,
    "exch": lambda old, new: new,
    "inc": lambda old, limit: 0 if old >= limit else old + 1,
    "cas": lambda old, expected, new: new if old == expected else old,
}
_LIBDEVICE = {
    "rsqrt": lambda x: x**-0.5,
    "normcdf": special.ndtr,
    "normcdfinv": special.ndtri,
    "sincos": lambda x: (math.sin(x), math.cos(x)),
    "sinpi": lambda x: math.sin(math.pi * x),
    "fma": lambda x, y, z: x * y + z,
    "saturate": lambda x: min(max(x, 0.0), 1.0),
    "rhypot": lambda x, y: 1 / math.hypot(x, y),
    "norm3d": math.hypot,
}


def widened(dtype):
    dtype = as_dtype(dtype) if isinstance(dtype, numba.types.Type) else np.dtype(dtype)
    if dtype.names:
        return np.dtype([(name, widened(dtype[name])) for name in dtype.names], align=True)
    if dtype.subdtype:
        return np.dtype((widened(dtype.base), dtype.shape))
    return np.dtype({"f": np.float64, "c": np.complex128}.get(dtype.kind, dtype))


class _Libdevice:
    def __getattr__(self, name):
        stem = name.removeprefix("fast_")
        tables = _LIBDEVICE, vars(math), vars(special), vars(np)
        return next(x[key] for key in (stem, stem[:-1]) for x in tables if key in x)


def _update(combine, array, index, *args):
    old = array[index]
    array[index] = combine(old, *args)
    return old


def _point(x, y, z):
    return SimpleNamespace(x=np.int64(x), y=np.int64(y), z=np.int64(z))


def _extents(given):
    return (*np.atleast_1d(given), 1, 1)[:3]


class _Thread(threading.Thread):
    """Only one runs at a time, until it ends or waits for others."""

    def __init__(self, number, index, work):
        super().__init__(daemon=True)
        self.number, self.index, self.work = number, index, work
        self.may_run, self.has_stopped = threading.Semaphore(0), threading.Semaphore(0)
        self.waits_for = self.offer = self.offers = self.error = None
        self.start()

    def run(self):
        self.may_run.acquire()
        try:
            with np.errstate(over="ignore"):  # Random generators wrap round.
                self.work()
        except Exception as error:
            self.error = error
        self.has_stopped.release()

    def step(self):
        self.waits_for = None
        self.may_run.release()
        self.has_stopped.acquire()
        if self.error:
            raise self.error

    def meet(self, group, offer):
        """What each thread of the group offers, by its number there."""
        self.waits_for, self.offer = group, offer
        self.has_stopped.release()
        self.may_run.acquire()
        return self.offers


def _run_block(threads):
    ready = threads
    while ready:
        for thread in ready:
            thread.step()
        in_warps = [thread for thread in threads if thread.waits_for == "warp"]
        ready, size = in_warps or [x for x in threads if x.waits_for], WARP if in_warps else 1024
        groups = {}
        for thread in ready:
            thread.offers = groups.setdefault(thread.number // size, {})
            thread.offers[thread.number % size] = thread.offer


def _meet(group, offer=None):
    return threading.current_thread().meet(group, offer)


class _Cuda:
    warpsize, libdevice = WARP, _Libdevice()
    atomic = SimpleNamespace(**{name: partial(_update, rule) for name, rule in _UPDATES.items()})
    local = SimpleNamespace(array=lambda shape, dtype: np.zeros(shape, widened(dtype)))
    const = SimpleNamespace(array_like=lambda array: array)
    threadIdx = property(lambda self: threading.current_thread().index)
    laneid = property(lambda self: threading.current_thread().number % WARP)
    fma, selp = staticmethod(_LIBDEVICE["fma"]), staticmethod(lambda test, x, y: x if test else y)

    def __init__(self, grid, block, stream=0, shared_bytes=0):
        self.gridDim, self.blockDim = _point(*_extents(grid)), _point(*_extents(block))
        self.shared, self.shared_bytes = SimpleNamespace(array=self._shared_array), shared_bytes

    def _shared_array(self, shape, dtype):
        caller = sys._getframe(1)
        site = (caller.f_code, caller.f_lasti) if shape else None
        length = shape or self.shared_bytes // (dtype.bitwidth // 8)
        return self.arrays.setdefault(site, np.zeros(length, widened(dtype)))

    def _per_axis(self, ndim, along):
        found = tuple(along(operator.attrgetter(axis)) for axis in "xyz"[:ndim])
        return found if ndim > 1 else found[0]

    def grid(self, ndim):
        return self._per_axis(
            ndim, lambda of: of(self.blockIdx) * of(self.blockDim) + of(self.threadIdx)
        )

    def gridsize(self, ndim):
        return self._per_axis(ndim, lambda of: of(self.gridDim) * of(self.blockDim))

    def syncthreads(self):
        _meet("block")

    def syncthreads_count(self, holds):
        return sum(_meet("block", bool(holds)).values())

    def syncthreads_or(self, holds):
        return self.syncthreads_count(holds) > 0

    def syncthreads_and(self, holds):
        return self.syncthreads_count(not holds) == 0

    def syncwarp(self, mask=None):
        _meet("warp")

    def ballot_sync(self, mask, holds):
        return sum(1 << lane for lane, x in _meet("warp", holds).items() if x) & mask

    def any_sync(self, mask, holds):
        return self.ballot_sync(mask, holds) != 0

    def all_sync(self, mask, holds):
        return not self.any_sync(mask, not holds)

    def popc(self, bits):
        return int(bits).bit_count()

    def shfl_sync(self, mask, value, lane):
        return _meet("warp", value).get(lane % WARP, value)

    def shfl_xor_sync(self, mask, value, bits):
        return _meet("warp", value).get(self.laneid ^ bits, value)

    def shfl_down_sync(self, mask, value, distance):
        return _meet("warp", value).get(self.laneid + distance, value)

    def shfl_up_sync(self, mask, value, distance):
        return self.shfl_down_sync(mask, value, -distance)

    def rebound(self, thing):
        """What stands for one of a kernel's globals."""
        if thing is cuda or thing is libdevice:
            return self if thing is cuda else self.libdevice
        if any(thing is kind for kind in (numba.float32, np.float32)):
            return _Double()
        if type(thing).__name__ not in ("CUDADispatcher", "FakeCUDAKernel"):
            return thing
        source = getattr(thing, "fn", None) or thing.py_func
        names = _Globals(self, source.__globals__)
        cells = tuple(CellType(self.rebound(x.cell_contents)) for x in source.__closure__ or ())
        return FunctionType(source.__code__, names, None, source.__defaults__, cells)


class _Double:
    """Stands for `float32`, whose rounding would drown finite differences."""

    dtype, bitwidth, __call__ = np.dtype(np.float64), 32, np.float64


class _Globals(dict):
    def __init__(self, module, given):
        self.module, self.given = module, given

    def __missing__(self, name):
        return self.setdefault(name, self.module.rebound(self.given[name]))


def launch(kernel, configuration, args):
    module = _Cuda(*configuration)
    work = partial(module.rebound(kernel), *args)
    grid, block = (_extents(given)[::-1] for given in configuration[:2])
    for place in np.ndindex(*grid):
        module.blockIdx, module.arrays = _point(*place[::-1]), {}
        indices = enumerate(np.ndindex(*block))
        _run_block([_Thread(number, _point(*index[::-1]), work) for number, index in indices])
