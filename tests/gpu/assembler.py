"""Compiles generated kernels for an H100. That needs no GPU, but the simulator cannot do it."""

import re
from typing import NamedTuple


class Assembled(NamedTuple):
    text: str
    ptx: str

    @property
    def atomics(self):
        return len(re.findall(r"\b(?:atom|red)\.", self.ptx))

    @property
    def uses_float64(self):
        return ".f64" in self.ptx


def assemble(kernel, fastmath):
    from cuda.core import Program, ProgramOptions
    from numba import cuda

    from enzyme_numba.gpu.devices import compilation

    function, signature = compilation.as_function(kernel), compilation.signature_of(kernel)
    flags = compilation.fastmath_flags(fastmath)
    ptx, _ = cuda.compile_ptx(function, signature, cc=(9, 0), fastmath=flags)
    options = ProgramOptions(arch="sm_90", max_register_count=compilation.most_registers(kernel))
    assert Program(ptx, "ptx", options).compile("cubin").code
    return Assembled(kernel.text, ptx)
