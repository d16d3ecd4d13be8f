"""What can be assumed about a statement that passes through."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from types import FunctionType
from typing import Any

from numba import types

from ..ir.core import Op, Value
from ..ir.types import ObjectType, ScalarType
from .values import NumbaType, is_array, is_number, is_singleton, members

_TRUSTED_MODULES = ("numpy", "math", "cmath", "builtins", "_operator")
_RANDOM = ("numpy.random", "random")
_WRITERS = {
    *["fill_diagonal", "nan_to_num", "shuffle", "next", "setitem", "delitem", "setattr"],
    *["put", "putmask", "place", "copyto", "put_along_axis", ".put", ".fill", ".sort", ".at"],
    *(name for name in operator.__all__ if name[0] == "i" and name[1:] in operator.__all__),
    *["iand", "ior"],
}
# Any other function may return one of its arguments, as even `histogram` and `polyint` do.
_MAKE_NEW_ARRAYS = {
    *["append", "array", "astype", "bincount", "clip", "convolve", "copy", "correlate", "cov"],
    *["cross", "delete", "diag", "diff", "dot", "insert", "interp", "kron", "matmul", "outer"],
    *["repeat", "roll", "round", "around", "sort", "take", "tril", "triu", "unique", "where"],
    *["cholesky", "eigh", "inv", "lstsq", "pinv", "qr", "solve", "svd"],
    *["argsort", "argpartition", "argwhere", "digitize", "flatnonzero", "nonzero", "searchsorted"],
}
_REINTERPRETERS = {".view", "frombuffer", ".ctypes", ".tobytes", ".data"}
# Where `out` may be given by position, to functions that are not ufuncs.
_OUT_POSITION = {"dot": 2, "outer": 2, "round": 2, "around": 2, "clip": 3}
HARMLESS = {"writes": False, "external": False}


def _is_plain_data(type_: NumbaType) -> bool:
    """Whether it holds only numbers, strings and arrays, and so no code and no containers."""
    if is_singleton(type_):
        return not isinstance(type_, types.Dispatcher)
    if (inner := members(type_)) is not None:
        return all(map(_is_plain_data, inner))
    return is_number(type_) or is_array(type_) or isinstance(type_, types.UnicodeType)


def name_of(callee: Any) -> str:
    return callee if isinstance(callee, str) else getattr(callee, "__name__", str(callee))


def _module_of(function: Any) -> str:
    owner = getattr(function, "__self__", function)
    return getattr(function, "__module__", None) or type(owner).__module__


def is_library(function: Any) -> bool:
    """Whether a function is someone's other than the user's: Python's, NumPy's, Numba's or ours."""
    if isinstance(function, FunctionType) and function.__module__ in (None, "builtins"):
        return False  # It comes from `exec`.
    package = _module_of(function).partition(".")[0]
    return package in (*_TRUSTED_MODULES, "random", "numba", "enzyme_numba")


def call_effects(
    callee: Any, args: Sequence[NumbaType], keywords: Sequence[str], result: NumbaType
) -> dict[str, bool]:
    """The fields of `Foreign` for a call. `callee` is a function, or a method as `".name"`."""
    name, plain = name_of(callee), all(map(_is_plain_data, (*args, result)))
    module = _module_of(callee)
    random = module.startswith(_RANDOM)
    if isinstance(callee, str):
        trusted = _is_plain_data(args[0]) or isinstance(args[0], types.Array)
    else:
        trusted = is_library(callee) and not module.startswith("numba")
    if not trusted or any(isinstance(arg, types.Dispatcher) for arg in args):
        return {}
    arrays_in = sum(isinstance(arg, types.Array) for arg in args)
    inputs = _OUT_POSITION.get(name.lstrip("."), getattr(callee, "nin", len(args)))
    has_out = "out" in keywords or len(args) > inputs
    consumes = any(isinstance(arg, types.IteratorType) for arg in args)
    writes = name in _WRITERS or (has_out and arrays_in > 0) or consumes
    is_new = hasattr(callee, "nin") or name.lstrip(".") in _MAKE_NEW_ARRAYS
    return {
        "writes": writes,
        "aliases": writes or not plain or not is_new,
        "external": random or callee is print,
        "draws": random,
        "reinterprets": name in _REINTERPRETERS,
    }


def pointers_behind(parts: Iterable[Value]) -> list[Value]:
    """The `.ctypes` of the arrays whose addresses these values may be, as in `a.ctypes.data`."""
    found, unexplored = dict[Value, None](), [x for x in parts if _may_be_address(x)]
    while unexplored:
        if isinstance(op := unexplored.pop().owner, Op):
            fresh = [x for x in op.operands if x not in found]
            found.update(dict.fromkeys(fresh))
            unexplored += filter(_may_be_address, fresh)
    objects = ((x, x.type.handle) for x in found if isinstance(x.type, ObjectType))
    return [x for x, kind in objects if isinstance(kind, types.ArrayCTypes)]


def _may_be_address(value: Value) -> bool:
    if isinstance(value.type, ObjectType):
        return isinstance(value.type.handle, types.RawPointer | types.CPointer)
    return isinstance(value.type, ScalarType) and value.type.kind in "iu"


def attribute_effects(owner: NumbaType, name: str) -> dict[str, bool]:
    if isinstance(owner, types.ClassInstanceType) and name not in owner.struct:
        return {}  # A property runs the user's code.
    return HARMLESS | {"reinterprets": f".{name}" in _REINTERPRETERS}
