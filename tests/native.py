"""Runs functions of the IR as machine code."""

import numba
from numba import types
from numba.extending import intrinsic

from enzyme_numba.cpu.codegen import emit_call
from enzyme_numba.ir.types import ArrayType
from enzyme_numba.passes import pipeline
from enzyme_numba.passes.accumulations import expand_accumulations
from enzyme_numba.passes.expand_scalars import expand_scalars
from enzyme_numba.passes.extremes import use_known_values
from enzyme_numba.passes.flatten import flatten
from enzyme_numba.passes.lower_add_to import lower_add_to
from enzyme_numba.passes.lower_generics import lower_generics
from enzyme_numba.passes.multiply_add import form_multiply_adds

# The first makes a copy, so the function that is run stays as it was.
LOWERING = [
    lower_add_to,
    use_known_values,
    lower_generics,
    expand_accumulations,
    flatten,
    form_multiply_adds,
    expand_scalars,
]


def numba_type(type_):
    if isinstance(type_, ArrayType):
        return types.Array(numba_type(type_.element), type_.ndim, "C" if type_.contiguous else "A")
    name = {"b": "bool_", "i": "int", "u": "uint", "f": "float"}[type_.kind]
    return getattr(types, name if type_.kind == "b" else f"{name}{type_.bits}")


def native(function):
    """A callable that returns a tuple of the function's results. Nothing is optimised."""
    parameters = types.Tuple([numba_type(arg.type) for arg in function.body.args])
    results = types.Tuple([numba_type(value.type) for value in function.body.yields])
    lowered = pipeline.run(LOWERING, function)

    @intrinsic
    def run(_, args):
        return results(parameters), lambda c, b, sig, values: emit_call(c, b, lowered, sig, values)

    return numba.njit(lambda *args: run(args))
