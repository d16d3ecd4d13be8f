"""Hands arrays back to Python without a call of the interpreter for each."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from llvmlite import binding
from numba.core.pythonapi import PythonAPI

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


def box_quickly(context: Any) -> None:
    """For the one function that Numba is lowering with this copy of its context."""
    context.get_python_api = partial(_KnowsArrays, context)
