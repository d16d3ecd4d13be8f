"""Finds the functions of `scipy.special.cython_special`, and keeps their rules by address."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from numba import types
from numba.core.typing.ctypes_utils import make_function_type
from numba.extending import get_cython_function_address
from scipy.special import cython_special

from ..frontend.models import Call
from ..frontend.ruled_calls import NoDerivative, Rule, ruled_call, staged
from ..frontend.values import NotModelled, Typed
from ..ir import builder as b
from ..ir.core import Value, zero
from .c_functions import address_of, libm
from .special import digamma

Partial = Callable[..., float] | None
_C_TYPES: dict[str, Any] = {
    "double": ctypes.c_double,
    "float": ctypes.c_float,
    "long": ctypes.c_long,
    "Py_ssize_t": ctypes.c_ssize_t,
}
_FUSED_PREFIX = re.compile(r"^__pyx_fuse_\d+(_\d+)*")
_DECLARATION = re.compile(r'"(\w+) \((.*), int __pyx_skip_dispatch\)"')


class _Known(NamedTuple):
    pointer: Any
    rule: Rule


_KNOWN: dict[int, _Known] = {}


def special_call(call: Call, address: int, args: Sequence[Typed]) -> Typed:
    if call.lifting and address == address_of(psi) and args[0].type == call.result == types.float64:
        return Typed.of(call.result, digamma(args[0].value))
    if address not in _KNOWN:
        raise NotModelled
    pointer, rule = _KNOWN[address]
    own = make_function_type(pointer).sig
    # Cython adds a last parameter, which it ignores and which some users declare.
    args, extra = args[: len(own.args)], args[len(own.args) :]
    if own != call.result(*(arg.type for arg in args)) or len(extra) > 1:
        raise NotModelled
    return ruled_call(call.frame.constant(pointer), args, rule, raises=False)


def _real_versions(name: str) -> Iterator[Any]:
    """Pointers to a function, for each of the real types that Cython compiled it for."""
    for export, capsule in cython_special.__pyx_capi__.items():
        if _FUSED_PREFIX.sub("", export) == name and (found := _DECLARATION.search(repr(capsule))):
            declared = [found[1], *found[2].split(", ")]
            if all(kind in _C_TYPES for kind in declared):
                address = get_cython_function_address(cython_special.__name__, export)
                yield ctypes.CFUNCTYPE(*(_C_TYPES[kind] for kind in declared))(address)


def _libm_version(name: str) -> Iterator[Any]:
    if name in ("j0", "j1", "y0", "y1", "jn", "yn") and hasattr(libm(), name):
        order = [ctypes.c_int] if name.endswith("n") else []
        prototype = ctypes.CFUNCTYPE(ctypes.c_double, *order, ctypes.c_double)
        yield prototype(address_of(getattr(libm(), name)))


def _chain_rule(name: str, partials: Sequence[Partial]) -> Rule:
    emitters = [partial and staged(partial) for partial in partials]

    def tangent(args: Sequence[Typed], z: Typed, tangents: Sequence[Typed | None]) -> Typed:
        total: Value = zero(z.value.type)
        for k, (emit, own) in enumerate(zip(emitters, tangents, strict=True)):
            if own is None:
                continue
            if not emit:
                raise NoDerivative(f"`{name}` with respect to its argument {k + 1}")
            factors = (b.cast(x.value, z.value.type) for x in (own, emit(*args, z)))
            total = b.apply("plus", total, b.apply("strong_mul", *factors))
        return Typed.of(z.type, total)

    return Rule(tangent)


def _register(name: str, pointers: Iterable[Any], partials: Sequence[Partial]) -> list[Any]:
    rule, pointers = _chain_rule(name, partials), list(pointers)
    _KNOWN.update({address_of(pointer): _Known(pointer, rule) for pointer in pointers})
    return pointers


def define(names: str, *partials: Partial) -> Any:
    """Returns the first of the functions, in its version for doubles, for other rules to call."""
    pointers = []
    for name in names.split():
        pointers += _register(name, (*_real_versions(name), *_libm_version(name)), partials)
    return next((x for x in pointers if set(x.argtypes) == {ctypes.c_double}), None)


def define_polynomial(name: str, *partials: Partial) -> Any:
    """The same for the versions whose first argument is an integer degree, with no rule."""
    whole = (x for x in _real_versions(name) if x.argtypes[0] in (ctypes.c_long, ctypes.c_ssize_t))
    return _register(name, whole, (None, *partials))[0]


# SciPy exports no trigamma for a rule to call, so this one is replaced by ops where it is active.
(psi,) = _real_versions("psi")
