"""Numba's own pipeline, with a call of our code at the top of each function that it lowers.

So the types, signatures, wrappers and errors are Numba's, and so is the code that runs whenever
ours declines a call.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import uuid4

from numba.core import cgutils, compiler, typed_passes, typing
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.registry import CPUDispatcher
from numba.core.typing.context import CallStack
from numba.parfors.parfor_lowering import ParforLower

from ..cpu.target import vector_bits
from ..disk.entries import keep_helpers_private
from ..frontend.inference import typing_context
from .entry import DECLINED, define_entry
from .optimise import LeftToNumba, optimised


@contextmanager
def _apart_from_callers() -> Iterator[None]:
    """Numba has already warned about this code, and may still be typing one of its callees."""
    callers, typing_context.callstack = typing_context.callstack, CallStack()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        typing_context.callstack = callers


class _OursFirst(Lower):
    def extract_function_arguments(self) -> Any:
        keep_helpers_private(self.library)
        name = f"{self.fndesc.mangled_name}.enzyme_numba"
        try:
            with _apart_from_callers():
                module = self._our_module(name)
        except LeftToNumba as reason:
            self.metadata["enzyme_numba"] = f"left to Numba: {reason}"
        except Exception as error:  # Whatever stops us, Numba can compile the function.
            self.metadata["enzyme_numba"] = f"left to Numba after {error!r}"
        else:
            self.metadata["enzyme_numba"] = "optimised"
            self.library.add_ir_module(module)
            entry = cgutils.get_or_insert_function(self.module, self.function.ftype, name)
            code = self.builder.call(entry, self.function.args)
            with cgutils.if_likely(self.builder, self.builder.icmp_signed("!=", code, DECLINED)):
                self.builder.ret(code)
        return super().extract_function_arguments()

    def _our_module(self, name: str) -> Any:
        """One of its own, since Numba applies `fastmath` to all of the function's."""
        flags, context = self.flags, self.context.subtarget(fastmath=False)
        if self.generator_info:
            raise LeftToNumba("it is a generator")
        if flags.debuginfo or not flags.nrt or flags.no_rewrites:
            raise LeftToNumba("it has options that ask for the code as written")
        options = {
            "nopython": True,
            "error_model": flags.error_model,
            "parallel": flags.auto_parallel.enabled,
            "boundscheck": bool(context.enable_boundscheck),
        }
        # A new dispatcher sees the globals that Numba has just seen, also in `recompile`.
        dispatcher = CPUDispatcher(self.func_ir.func_id.func, self.metadata["locals"], options)
        signature = typing.signature(self.fndesc.restype, *self.fndesc.argtypes)
        function = optimised(dispatcher, signature, vector_bits(context))
        module = self.library.create_ir_module(name)
        define_entry(context, module, name, function, signature)
        return module


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name, lowering_class = "enzyme_numba_lowering", _OursFirst


@register_pass(mutates_CFG=True, analysis_only=False)
class _ParforLowering(typed_passes.NativeParforLowering):
    _name = "enzyme_numba_parfor_lowering"
    lowering_class = type("_OursFirst", (_OursFirst, ParforLower), {})


_REPLACED = {
    typed_passes.NativeLowering: _Lowering,
    typed_passes.NativeParforLowering: _ParforLowering,
}


class ValueCompiler(compiler.Compiler):
    def define_pipelines(self) -> list[Any]:
        self.state.metadata["locals"] = self.state.locals  # Lowering sees no more of the state.
        self.state.func_id.unique_id = uuid4().int  # Numba's count starts again in each process.
        (passes,) = super().define_pipelines()
        passes.passes = [(_REPLACED.get(kind, kind), text) for kind, text in passes.passes]
        passes.finalize()
        return [passes]
