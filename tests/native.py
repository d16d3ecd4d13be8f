"""Runs functions of the IR as machine code."""

import numba
from numba import types
from numba.extending import intrinsic

from enzyme_numba.cpu.codegen import emit_call
from enzyme_numba.ir.types import ArrayType
from enzyme_numba.ir.verifier import verify
from enzyme_numba.passes.expand_scalars import expand_scalars
from enzyme_numba.passes.flatten import flatten


def numba_type(type_):
    if isinstance(type_, ArrayType):
        return types.Array(numba_type(type_.element), type_.ndim, "C" if type_.contiguous else "A")
    name = {"b": "bool_", "i": "int", "u": "uint", "f": "float"}[type_.kind]
    return getattr(types, name if type_.kind == "b" else f"{name}{type_.bits}")


def native(function):
    """A callable that returns a tuple of the function's results. Nothing is optimised."""
    parameters = types.Tuple([numba_type(arg.type) for arg in function.body.args])
    results = types.Tuple([numba_type(value.type) for value in function.body.yields])
    lowered = expand_scalars(flatten(function))
    verify(lowered)

    @intrinsic
    def run(_, args):
        return results(parameters), lambda c, b, sig, values: emit_call(c, b, lowered, sig, values)

    entry = numba.njit(lambda *args: run(args))
    return entry
