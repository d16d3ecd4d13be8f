"""Hands the source of a kernel to `numba.cuda`."""

from __future__ import annotations

import math
from typing import Any

from numba import types

from ...ir.ops import WARP_SIZE
from ..source import KernelSource
from ..vocabulary.on_gpu import WORDS, numba_type

_REGISTERS_PER_BLOCK, _MOST_REGISTERS = 65536, 255


def as_function(kernel: KernelSource) -> Any:
    namespace = WORDS | kernel.objects | {"__name__": __name__}
    exec(compile(kernel.text, "<kernel>", "exec"), namespace)
    return namespace["kernel"]


def signature_of(kernel: KernelSource) -> Any:
    return types.void(*map(numba_type, kernel.parameters))


def fastmath_flags(fastmath: bool) -> set[str] | bool:
    """Approximate functions only: the other flags would let the compiler drop our tests for NaN."""
    return {"afn"} if fastmath else False


def most_registers(kernel: KernelSource) -> int:
    """A derivative needs more than its kernel did, but has to fit into the same block.

    Warps are spread over four schedulers, and get their registers in eights.
    """
    warps = -(-math.prod(kernel.block) // (4 * WARP_SIZE)) * 4
    return min(_REGISTERS_PER_BLOCK // (warps * WARP_SIZE) // 8 * 8, _MOST_REGISTERS)
