"""Takes arrays from Python and hands them back, with less work than Numba does for each."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from llvmlite import binding
from llvmlite import ir as ll
from numba import types
from numba.core.pythonapi import PythonAPI

from ..analysis.aliasing import Aliases
from ..ir import ops
from ..ir.core import Function
from ..ir.types import ObjectType
from .scalars import LLVM

_SYMBOL = "enzyme_numba_ndarray"
binding.add_symbol(_SYMBOL, id(np.ndarray))


class _KnowsArrays(PythonAPI):
    """Numba unpickles the class `ndarray` for every array that it returns. A symbol will do."""

    def serialize_object(self, obj: object) -> LLVM:
        return self.get_c_object(_SYMBOL) if obj is np.ndarray else super().serialize_object(obj)

    def unserialize(self, structptr: LLVM) -> LLVM:
        is_class = structptr.type == self.pyobj
        return structptr if is_class else super().unserialize(structptr)


class _BorrowsArrays(_KnowsArrays):
    """The caller holds the arguments until the call ends, so they need no count of their own."""

    def nrt_adapt_ndarray_from_python(self, array: LLVM, place: LLVM) -> LLVM:
        signature = ll.FunctionType(ll.IntType(32), [self.pyobj, self.voidptr])
        return self.builder.call(
            self._get_function(signature, "numba_adapt_ndarray"), [array, place]
        )


def _is_plain(type_: Any) -> bool:
    """A pullback is not. One from a version that checkpoints may hold on to other arrays."""
    is_tuple = isinstance(type_, types.BaseTuple)
    return all(map(_is_plain, type_)) if is_tuple else isinstance(type_, types.Array | types.Number)


def box_quickly(context: Any, function: Function, result_type: Any) -> None:
    """For the one function that Numba is lowering with this copy of its context."""
    aliases, body = Aliases(function), function.body
    handed_on = [*body.yields, *(arg for op in body.find(ops.Opaque) for arg in op.args)]
    has_objects = not _is_plain(result_type) or any(
        isinstance(arg.type, ObjectType) for arg in body.args
    )
    may_last = has_objects or not aliases.reach(handed_on).isdisjoint(body.args)
    context.get_python_api = partial(_KnowsArrays if may_last else _BorrowsArrays, context)
