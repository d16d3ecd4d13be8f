"""Saves and restores the state behind `np.random` and `random`."""

from __future__ import annotations

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.cpython.randomimpl import get_state_ptr, rnd_state_t
from numba.extending import intrinsic

from ...frontend.translate import Frame
from ...frontend.values import Typed
from ...ir import builder as b
from ...ir import ops
from ...ir.core import Value

_NAMES = ("np", "py")


def state_size() -> int:
    """In bytes."""
    return len(_NAMES) * int(cpu_target.target_context.get_abi_sizeof(rnd_state_t))


def exchange(row: Value, saving: bool) -> None:
    """Copy the state to an array of bytes, or back."""
    frame, given = Frame.detached(), Typed.of(types.Array(types.uint8, 1, "C"), row)
    frame.call_or_fail(_copy_state, given, frame.constant(saving))
    call = b.open_blocks()[-1].ops[-1]
    assert isinstance(call, ops.Opaque)
    call.code.writes, call.code.aliases, call.code.raises = saving, False, False
    call.code.external = call.code.draws = True


@intrinsic
def _copy_state(_: Any, row: Any, saving: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(row)(context, builder, args[0]).data
        size = state_size() // len(_NAMES)
        for k, name in enumerate(_NAMES):
            own = builder.bitcast(get_state_ptr(context, builder, name), data.type)
            saved = cgutils.gep(builder, data, k * size)
            ends = builder.select(args[1], saved, own), builder.select(args[1], own, saved)
            cgutils.raw_memcpy(builder, *ends, cgutils.intp_t(size), 1)
        return context.get_dummy_value()

    return types.none(row, types.boolean), generate
