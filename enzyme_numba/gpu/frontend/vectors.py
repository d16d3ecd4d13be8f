"""CUDA's short vectors, such as `float32x3`, which are named tuples here."""

from __future__ import annotations

from collections import namedtuple
from itertools import product

from numba import types

from ...frontend.casts import convert
from ...frontend.models import Call
from ...frontend.values import NumbaType, Typed, is_real
from .stand_ins import stand_in

_C_NAMES = {
    "float32": "float",
    "float64": "double",
    **{
        f"{sign}int{bits}": f"{sign}{name}"
        for sign in ("", "u")
        for bits, name in {8: "char", 16: "short", 32: "int", 64: "long"}.items()
    },
}
_CLASSES = {length: namedtuple("Vector", tuple("xyzw"[:length])) for length in (1, 2, 3, 4)}


def _construct(call: Call, *args: Typed) -> Typed:
    given = (x for arg in args for x in ([arg] if is_real(arg.type) else arg.members()))
    return Typed.joining(call.result, map(convert, given, call.result))


def _define(path: str, vector: NumbaType) -> None:
    def result_type(
        x: NumbaType, y: NumbaType = None, z: NumbaType = None, w: NumbaType = None
    ) -> NumbaType:
        lengths = (1 if is_real(arg) else len(arg) for arg in (x, y, z, w) if arg is not None)
        return vector if sum(lengths) == len(vector) else None

    stand_in(path, result_type)(_construct)


for (_name, _alias), (_length, _class) in product(_C_NAMES.items(), _CLASSES.items()):
    _vector = types.NamedUniTuple(getattr(types, _name), _length, _class)
    _define(f"cuda.{_name}x{_length}", _vector)
    _define(f"cuda.{_alias}{_length}", _vector)
