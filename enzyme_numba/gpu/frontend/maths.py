"""Mathematical functions that only kernels have, or that kernels type in their own way."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

from numba import types
from numba.cuda import libdevice
from numba.cuda.libdevicefuncs import create_signature, functions

from ...frontend.casts import convert
from ...frontend.inference import typing_context
from ...frontend.models import Call
from ...frontend.values import NumbaType, Typed, part_types
from ...ir import builder as b
from ...ir import ops
from ...ir.core import Value, constant
from ...ir.primitives import LIBDEVICE
from ...ir.types import U64, ScalarType
from ...library.real import REAL
from ...library.scalars import compute
from ..calls import PythonCall
from .stand_ins import stand_in

Definition = Callable[..., Value | tuple[Value, ...]]


def _sincos(x: Value) -> tuple[Value, Value]:
    return b.apply("sin", x), b.apply("cos", x)


def _sincos_pi(x: Value) -> tuple[Value, Value]:
    """Whole turns come off first, while that is exact."""
    return _sincos((x - 2 * b.apply("rint", x * 0.5)) * math.pi)


def _round(x: Value) -> Value:
    whole = b.apply("trunc", x)
    return b.select(
        abs(x - whole) >= 0.5, whole + b.apply("copysign", 1, b.apply("detach", x)), whole
    )


def _remainder(x: Value, y: Value) -> Value:
    return b.apply("muladd", -b.apply("rint", x / y), y, x)


def _scaled(x: Value, exponent: Value) -> Value:
    return x * b.apply("exp2", b.cast(exponent, x.type))


def _modf(x: Value) -> tuple[Value, Value]:
    return x - b.apply("trunc", x), b.apply("trunc", x)


_ROUNDED: dict[str, Definition] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "rcp": lambda x: 1 / x,
    "sqrt": REAL["sqrt"],
    "rsqrt": partial(b.apply, "rsqrt"),
}
_DEFINITIONS: dict[str, Definition] = {
    **REAL,
    **{name: partial(b.apply, name) for name in (*LIBDEVICE, "tgamma")},
    **dict.fromkeys(("fma", "fma_rn", "fmaf_rn"), partial(b.apply, "muladd")),
    **dict.fromkeys(("ldexp", "scalbn"), _scaled),
    **{f"{width}{name}_rn": rule for width in "fd" for name, rule in _ROUNDED.items()},
    **{
        f"{source}2{target}_{mode}": partial(b.apply, name)
        for source, target in product(("float", "double"), ("int", "ll"))
        for mode, name in {"rn": "rint", "rd": "floor", "ru": "ceil", "rz": "trunc"}.items()
    },
    **{f"{name}d": REAL[name] for name in ("isfinite", "isinf", "isnan", "signbit")},
    "cospi": lambda x: _sincos_pi(x)[1],
    "double2float_rn": lambda x: x,
    "exp10": lambda x: b.apply("pow", 10, x),
    "fdim": lambda x, y: b.select(x <= y, 0, x - y),
    "fdivide": lambda x, y: x / y,
    "finitef": REAL["isfinite"],
    "llrint": REAL["rint"],
    "llround": _round,
    "modf": _modf,
    "nearbyint": REAL["rint"],
    "normcdf": lambda x: 0.5 * b.apply("erfc", x * -math.sqrt(0.5)),
    "normcdfinv": lambda x: -math.sqrt(2) * b.apply("erfcinv", 2 * x),
    "pow": REAL["power"],
    "powi": lambda x, n: REAL["power"](x, b.cast(n, x.type)),
    "rcbrt": lambda x: 1 / b.apply("cbrt", x),
    "remainder": _remainder,
    "round": _round,
    "saturate": lambda x: b.select(x > 0, b.select(x < 1, x, 1), 0),
    "sincos": _sincos,
    "sincospi": _sincos_pi,
    "sinpi": lambda x: _sincos_pi(x)[0],
}


def _taking(count: int, type_: NumbaType) -> Any:
    """Numba wants a typing function that names each argument."""
    return [lambda: type_, lambda x: type_, lambda x, y: type_, lambda x, y, z: type_][count]


def _define_libdevice(name: str, signature: Any) -> None:
    stem = name.removeprefix("fast_")
    definition = _DEFINITIONS.get(stem) or _DEFINITIONS.get(stem.removesuffix("f"))

    @stand_in(f"cuda.libdevice.{name}", _taking(len(signature.args), signature.return_type))
    def rule(call: Call, *given: Typed) -> Typed:
        args = [convert(arg, type_).value for arg, type_ in zip(given, signature.args)]
        kinds = part_types(call.result)
        if definition and isinstance(signature.args[0], types.Float):
            found = definition(*args)
            parts = (found,) if isinstance(found, Value) else found
            return Typed(call.result, tuple(map(b.cast, parts, kinds)))
        code = PythonCall.pure(f"`libdevice.{name}`", getattr(libdevice, name), len(args), kinds)
        code.reinterprets = any(word in name for word in ("_as_", "hiint", "loint", "2half"))
        return Typed(call.result, b.emit(ops.Opaque(code, tuple(args))))


for _name, _description in functions.items():
    _define_libdevice(_name.removeprefix("__nv_"), create_signature(*_description))


def _float_type(*given: NumbaType) -> NumbaType:
    common = typing_context.unify_types(*given)
    return common if isinstance(common, types.Float) else types.float64


def _define_on_floats(path: str, typer: Callable[..., NumbaType], name: str) -> None:
    @stand_in(path, typer)
    def rule(call: Call, *args: Typed) -> Typed:
        found = _DEFINITIONS[name](*(convert(arg, call.result).value for arg in args))
        assert isinstance(found, Value)
        return Typed.of(call.result, found)


# On the CPU the first three give integers.
for _name in ("floor", "ceil", "trunc", "exp2"):
    _define_on_floats(f"math.{_name}", lambda x: _float_type(x), _name)
for _name in ("fmod", "remainder"):
    _define_on_floats(f"math.{_name}", lambda x, y: _float_type(x, y), _name)
_define_on_floats(
    "math.pow", lambda x, y: _float_type(x) if y == types.int32 else _float_type(x, y), "pow"
)
_define_on_floats("cuda.fma", lambda x, y, z: _float_type(x, y, z), "fma")
_define_on_floats("cuda.cbrt", lambda x: _float_type(x), "cbrt")


def _define_extreme(name: str) -> None:
    @stand_in(
        f"builtins.{name}", lambda x, y: typing_context.unify_types(*map(types.unliteral, (x, y)))
    )
    def rule(call: Call, x: Typed, y: Typed) -> Typed:
        return compute(f"f{name}", [x, y], call.result, call.result)


_define_extreme("min")
_define_extreme("max")


@stand_in("math.modf", lambda x: types.UniTuple(_float_type(x), 2))
def fraction_and_whole(call: Call, x: Typed) -> Typed:
    return Typed(call.result, _modf(convert(x, call.result.dtype).value))


def _define_on_bits(name: str, count: Callable[[Value, int], Value]) -> None:
    @stand_in(f"cuda.{name}", lambda x: types.uint32 if name == "ffs" else types.unliteral(x))
    def rule(call: Call, x: Typed) -> Typed:
        bits = x.value.scalar_type.bits
        found = count(b.cast(b.cast(x.value, ScalarType("u", bits)), U64), bits)
        return Typed.of(call.result, b.cast(found, part_types(call.result)[0]))


def _ones_in(x: Value) -> Value:
    """Counted in pairs of bits, then in nibbles and bytes."""
    for width, mask in ((1, 0x5555555555555555), (2, 0x3333333333333333), (4, 0x0F0F0F0F0F0F0F0F)):
        x = (x & mask) + (x >> width & mask)
    return x * 0x0101010101010101 >> 56


def _leading_zeros(x: Value, bits: int) -> Value:
    for width in (1, 2, 4, 8, 16, 32):
        x = x | x >> width
    return bits - _ones_in(x)


def _reversed_bits(x: Value, bits: int) -> Value:
    for width in (1, 2, 4, 8, 16, 32):
        mask = ((1 << 64) - 1) // ((1 << width) + 1)
        x = (x & mask) << width | x >> width & mask
    return x >> 64 - bits


_define_on_bits("popc", lambda x, bits: _ones_in(x))
_define_on_bits("clz", _leading_zeros)
_define_on_bits("brev", _reversed_bits)
_define_on_bits("ffs", lambda x, bits: b.select(x.equals(0), constant(0, U64), _ones_in(x ^ x - 1)))
