"""Translates a launch of a kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from numba import types
from numba.core.errors import TypingError

from ...analysis.aliasing import Aliases
from ...errors import UnsupportedError, refusal
from ...frontend.values import Typed, split
from ...ir import builder as b
from ...ir import ops
from ...ir.core import ONE, ZERO, Constant, Function, Op, Value, constant
from ...ir.rewrite import Rewriter
from ...ir.types import I64, ScalarType
from ...passes import pipeline
from ...primal import Primal
from ..calls import without_numba_code
from . import intrinsics, maths, vectors  # noqa: F401
from .placeholders import DeclaredArray, Register


class _Untypable(UnsupportedError, TypingError):
    """Either the kernel is wrong, or it uses something that only `numba.cuda` knows."""


def emit_launch(
    kernel: Primal,
    args: Sequence[Typed],
    grid: Sequence[Value],
    block: tuple[int, ...],
    shared_bytes: Value,
) -> None:
    def one_thread(*parts: Value) -> None:
        try:
            result = kernel.inline(split(arg_types, parts))
        except TypingError as error:
            way_out = "If `cuda.jit` accepts this, write that step with other functions."
            raise _Untypable(f"{error}\n{way_out}") from None
        if result.type != types.none:
            raise TypeError(
                f"a kernel cannot return a value, but `{kernel.name}` returns {result.type}"
            )

    arg_types, parts = [arg.type for arg in args], [part for arg in args for part in arg.parts]
    thread = b.function(kernel.name, [part.type for part in parts], one_thread)
    thread = pipeline.run([without_numba_code, without_checks], thread)
    _refuse_half_precision(thread)

    def body(*index: Value) -> None:
        registers = {
            "threadIdx": [k if n > 1 else ZERO for k, n in zip(index, block)],
            "blockIdx": [ZERO if n is ONE else k for k, n in zip(index[3:], grid)],
            "blockDim": list(map(constant, block)),
            "gridDim": list(grid),
        }
        _Placer(registers, shared_bytes).inline(thread.body, parts)

    with b.located(kernel.location):
        b.place(launch := ops.Launch(tuple(grid), block, b.region([I64] * 6, body)))
    _refuse_reinterpreted_memory(launch)


def without_checks(function: Function) -> Function:
    """As in Numba, a kernel checks no index and no divisor."""

    class Trusting(Rewriter):
        def visit(self, op: Op) -> Sequence[Value]:
            if isinstance(op, ops.CheckIndex):
                return [self[op.index]]
            return () if isinstance(op, ops.Raise) and op.implicit else super().visit(op)

    return Trusting().rewrite(function)


def _refuse_half_precision(thread: Function) -> None:
    for op in thread.body.walk():
        if any(result.type == ScalarType("f", 16) for result in op.results):
            raise refusal(op.location, "half precision is not supported.", "Compute in float32.")


def _refuse_reinterpreted_memory(launch: ops.Launch) -> None:
    """Each type gets dynamic shared memory of its own, so none sees what another has stored."""
    aliases = Aliases(Function("thread", launch.body))
    written, read = aliases.written_by(launch), aliases.read_by(launch)
    shared = launch.body.find(ops.SharedAlloc)
    dynamic = {op.result: op for op in shared if not isinstance(op.shape[0], Constant)}
    for array, op in dynamic.items():
        if array in read - written and not written.isdisjoint(dynamic):
            reason = "this shared memory is written as one type and read as another."
            raise refusal(op.location, reason, "Give both arrays the same type.")


class _Placer(Rewriter):
    """Copies the work of one thread into the launch that is being built."""

    def __init__(self, registers: dict[str, list[Value]], shared_bytes: Value) -> None:
        super().__init__()
        self.registers, self.shared_bytes = registers, shared_bytes
        self.depth = len(b.open_blocks()) - 1
        self.shared: dict[Any, Value] = {}

    def visit(self, op: Op) -> Sequence[Value]:
        if isinstance(op, Register):
            return [self.registers[op.name][op.axis]]
        if isinstance(op, DeclaredArray):
            return [self.declared(op)]
        if isinstance(op, ops.Global):
            with b.at_depth(self.depth - 1):
                return super().visit(op)
        return super().visit(op)

    def declared(self, op: DeclaredArray) -> Value:
        shape = self.all(op.shape)
        if not all(isinstance(length, Constant) for length in shape):
            reason = f"the shape of a {op.space} array has to be a constant."
            raise refusal(op.location, reason, "Use a number, or a global that holds one.")
        if op.space == "local":
            return b.alloc(op.element, shape)
        if op.site not in self.shared:
            with b.at_depth(self.depth):
                if shape[0] is ZERO:
                    item_size = b.product(shape[1:]) * (op.element.bits // 8)
                    shape = self.shared_bytes // item_size, *shape[1:]
                self.shared[op.site] = b.one(ops.SharedAlloc(op.element, shape))
        return self.shared[op.site]
