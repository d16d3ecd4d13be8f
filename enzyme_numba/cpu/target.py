"""What Numba compiles for, which `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES` can change."""

from __future__ import annotations

from typing import Any


def vector_bits(context: Any) -> int:
    """The width of a vector register. SSE2 and NEON both have 128 bits."""
    _, _, features = context.codegen().magic_tuple()
    enabled = features.split(",")
    return 512 if "+avx512f" in enabled else 256 if "+avx2" in enabled else 128
