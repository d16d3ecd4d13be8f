"""Spares the tests work on Numba's own library, which is not under test but takes half the time."""

import gc

from llvmlite import binding as llvm
from numba import config
from numba.core.codegen import CPUCodeLibrary, JITCPUCodegen

_NUMBAS = "_ZN5numba", "cfunc._ZN5numba"
_add_ir_module, _add_to_engine = CPUCodeLibrary.add_ir_module, JITCPUCodegen._add_module


def _add_unoptimised(library, module):
    """LLVM would otherwise optimise each function again for every caller."""
    for function in module.functions:
        is_spared = function.name.startswith(_NUMBAS) or config.OPT == 0
        if is_spared and not (function.is_declaration or "alwaysinline" in function.attributes):
            function.attributes.add("noinline")
            function.attributes.add("optnone")
    _add_ir_module(library, module)


def _add_without_machine_code(codegen, module):
    """Callers link in copies of such functions, and share only their environments."""
    defined = (f for f in module.functions if not f.is_declaration)
    exported = [f.name for f in defined if f.linkage == llvm.Linkage.external]
    if exported and all(name.startswith(_NUMBAS) for name in exported):
        shared = (str(x) for x in module.global_variables if x.linkage == llvm.Linkage.common)
        module = llvm.parse_assembly("\n".join(shared))
    return _add_to_engine(codegen, module)


def install():
    CPUCodeLibrary.add_ir_module = _add_unoptimised
    JITCPUCodegen._add_module = _add_without_machine_code
    gc.set_threshold(100_000)  # Most of what compiling allocates stays.
