"""Indivisible updates on the CPU. To our passes they are opaque calls, and stay as they are."""

from __future__ import annotations

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _updating(operation: str) -> Any:
    @intrinsic
    def update(_: Any, array: Any, indices: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            held, at = (
                context.make_array(array)(context, builder, args[0]),
                cgutils.unpack_tuple(builder, args[1]),
            )
            element = cgutils.get_item_pointer(context, builder, array, held, at)
            return builder.atomic_rmw(operation, element, args[2], "acq_rel")

        return array.dtype(
            array, types.UniTuple(types.intp, array.ndim) if array.ndim else indices, array.dtype
        ), emit

    return update


atomic_add, atomic_exchange = _updating("fadd"), _updating("xchg")
