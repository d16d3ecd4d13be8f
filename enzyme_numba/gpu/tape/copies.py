"""Copies between arrays, written as kernels so that a tape needs no second kind of step."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import cuda

from ..arrays import DeviceArray
from ..plans import Configuration

_THREADS = 256


@cuda.jit
def assign(target: Any, source: Any) -> None:
    k = cuda.grid(1)
    if k < target.size:
        target.flat[k] = np.broadcast_to(source, target.shape).flat[k]


@cuda.jit
def fill(target: Any, number: Any) -> None:
    k = cuda.grid(1)
    if k < target.size:
        target.flat[k] = number


@cuda.jit
def add(target: Any, source: Any) -> None:
    k = cuda.grid(1)
    if k < target.size:
        target.flat[k] += np.broadcast_to(source, target.shape).flat[k]


def over_elements(array: DeviceArray, stream: Any) -> Configuration:
    size = int(np.prod(array.layout.shape))
    return Configuration.of((max(-(-size // _THREADS), 1), _THREADS, stream))


def require_broadcast(shape: tuple[int, ...], target: DeviceArray) -> None:
    """Kernels check no shapes."""
    if np.broadcast_shapes(shape, target.layout.shape) != target.layout.shape:
        raise ValueError(f"an array of shape {shape} does not fit one of {target.layout.shape}")
