"""The partial derivatives of `scipy.special.cython_special`, and of libm's Bessel functions.

A rule takes the arguments and the result `z`. There is one per argument, or None where no closed
form is known. Rules call only functions that have rules, so derivatives of every order exist.
"""

from __future__ import annotations

import ctypes
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import njit, types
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
_C_TYPES = {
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


_KNOWN: dict[int | None, _Known] = {}


def special_call(call: Call, address: int, args: Sequence[Typed]) -> Typed:
    if call.lifting and address == address_of(psi) and args[0].type == call.result == types.float64:
        return Typed.of(call.result, digamma(args[0].value))  # SciPy exports no trigamma.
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


def define(names: str, *partials: Partial) -> Any:
    """Returns the first of the functions, in its version for doubles, for other rules to call."""
    pointers = []
    for name in names.split():
        rule = _chain_rule(name, partials)
        for pointer in (*_real_versions(name), *_libm_version(name)):
            _KNOWN[address_of(pointer)] = _Known(pointer, rule)
            pointers.append(pointer)
    return next((x for x in pointers if set(x.argtypes) == {ctypes.c_double}), None)


_ROOT_PI, _ROOT_TWO, _ROOT_TWO_PI = math.sqrt(math.pi), math.sqrt(2), math.sqrt(2 * math.pi)

# Elementary functions

define("cbrt", lambda x, z: 1 / (3 * z * z))
define("exp2", lambda x, z: math.log(2) * z)
define("exp10", lambda x, z: math.log(10) * z)
define("expm1", lambda x, z: math.exp(x))
define("log1p", lambda x, z: 1 / (1 + x))
define("cosm1", lambda x, z: -math.sin(x))
expit = define("expit", lambda x, z: z * expit(-x))
define("log_expit", lambda x, z: expit(-x))
define("logit", lambda p, z: 1 / (p * (1 - p)))
define("xlogy", lambda x, y, z: math.log(y), lambda x, y, z: x / y if x or y else 0.0)
define("xlog1py", lambda x, y, z: math.log1p(y), lambda x, y, z: x / (1 + y) if x or 1 + y else 0.0)
define("entr", lambda x, z: -1 - math.log(x))
define("rel_entr", lambda x, y, z: 1 + math.log(x / y), lambda x, y, z: -x / y)
define("kl_div", lambda x, y, z: math.log(x / y), lambda x, y, z: 1 - x / y)
define("wrightomega", lambda x, z: z / (1 + z))

# Error functions and the normal distribution


@njit
def _normal_density(x: float) -> float:
    return math.exp(-0.5 * x * x) / _ROOT_TWO_PI


def _erfcx_slope(x: float, z: float) -> float:
    """The closed form cancels for large `x`, where a continued fraction gives what is left."""
    if x < 8:
        return 2 * x * z - 2 / _ROOT_PI
    rest = 0.0
    for k in range(16, 0, -1):
        rest = 0.5 * k / (x + rest)
    return -2 * z * rest


define("erf", lambda x, z: 2 / _ROOT_PI * math.exp(-x * x))
define("erfc", lambda x, z: -2 / _ROOT_PI * math.exp(-x * x))
define("erfi", lambda x, z: 2 / _ROOT_PI * math.exp(x * x))
erfcx = define("erfcx", _erfcx_slope)
define("erfinv", lambda y, z: _ROOT_PI / 2 * math.exp(z * z))
define("erfcinv", lambda y, z: -_ROOT_PI / 2 * math.exp(z * z))
define("dawsn", lambda x, z: 1 - 2 * x * z)
ndtr = define("ndtr", lambda x, z: _normal_density(x))
define("ndtri", lambda p, z: 1 / _normal_density(z))
define(
    "log_ndtr",
    lambda x, z: (
        2 / _ROOT_TWO_PI / erfcx(-x / _ROOT_TWO) if x < 0 else _normal_density(x) / ndtr(x)
    ),
)
define(
    "owens_t",
    lambda h, a, z: -0.5 * _normal_density(h) * math.erf(a * h / _ROOT_TWO),
    lambda h, a, z: _normal_density(h) * _normal_density(a * h) / (1 + a * a),
)

# The gamma function and its relatives


(psi,) = _real_versions("psi")
gamma = define("gamma", lambda x, z: z * psi(x))
define("gammaln loggamma", lambda x, z: psi(x))
define("gammasgn", lambda x, z: 0.0)


def _rgamma_slope(x: float, z: float) -> float:
    """By reflection where `psi` has its poles, since the function itself is smooth there."""
    if x > 0.5:
        return -z * psi(x)
    return gamma(1 - x) * math.cos(math.pi * x) - z * psi(1 - x)


define("rgamma", _rgamma_slope)
define("beta", lambda a, b, z: z * (psi(a) - psi(a + b)), lambda a, b, z: z * (psi(b) - psi(a + b)))
betaln = define("betaln", lambda a, b, z: psi(a) - psi(a + b), lambda a, b, z: psi(b) - psi(a + b))
define("poch", lambda x, m, z: z * (psi(x + m) - psi(x)), lambda x, m, z: z * psi(x + m))
define(
    "binom",
    lambda n, k, z: z * (psi(n + 1) - psi(n - k + 1)),
    lambda n, k, z: z * (psi(n - k + 1) - psi(k + 1)),
)


@njit
def _log_power(x: float, exponent: float) -> float:
    return exponent * math.log(x) if x or exponent else 0.0


@njit
def _gamma_density(a: float, x: float) -> float:
    return math.exp(_log_power(x, a - 1) - x - math.lgamma(a))


@njit
def _beta_density(a: float, b: float, x: float) -> float:
    return math.exp(_log_power(x, a - 1) + _log_power(1 - x, b - 1) - betaln(a, b))


@njit
def _student_density(freedom: float, t: float) -> float:
    logarithm = -0.5 * (freedom + 1) * math.log1p(t * t / freedom) - betaln(0.5, 0.5 * freedom)
    return math.exp(logarithm) / math.sqrt(freedom)


@njit
def _gammainc_shape_slope(a: float, x: float) -> float:
    """Differentiates the series of the lower tail, or the continued fraction of the upper one."""
    if x == 0 or x == math.inf:
        return 0.0
    if x < a + 1:
        term, logarithm = 1 / a, math.log(x) - psi(a + 1)
        total = term * logarithm
        for k in range(1, _terms_needed(a)):
            term, logarithm = term * x / (a + k), logarithm - 1 / (a + k)
            total += term * logarithm
        return x * _gamma_density(a, x) * total
    tail, slope = x, 0.0
    for k in range(_terms_needed(a), 0, -1):
        ratio = k * (k - a) / tail
        tail, slope = x + 2 * k - 1 - a - ratio, (k + ratio * slope) / tail - 1
    return x * _gamma_density(a, x) / tail * (slope / tail - math.log(x) + psi(a))


@njit
def _terms_needed(a: float) -> int:
    return 100 + int(10 * math.sqrt(a)) if 0 < a < math.inf else 0


define(
    "gammainc", lambda a, x, z: _gammainc_shape_slope(a, x), lambda a, x, z: _gamma_density(a, x)
)
define(
    "gammaincc", lambda a, x, z: -_gammainc_shape_slope(a, x), lambda a, x, z: -_gamma_density(a, x)
)


def _quantile_shape_slope(a: float, p: float, z: float) -> float:
    return -_gammainc_shape_slope(a, z) / _gamma_density(a, z)


define("gammaincinv", _quantile_shape_slope, lambda a, p, z: 1 / _gamma_density(a, z))
define("gammainccinv", _quantile_shape_slope, lambda a, p, z: -1 / _gamma_density(a, z))
define(
    "chdtr",
    lambda v, x, z: _gammainc_shape_slope(v / 2, x / 2) / 2,
    lambda v, x, z: _gamma_density(v / 2, x / 2) / 2,
)
define(
    "chdtrc",
    lambda v, x, z: -_gammainc_shape_slope(v / 2, x / 2) / 2,
    lambda v, x, z: -_gamma_density(v / 2, x / 2) / 2,
)
define("betainc", None, None, lambda a, b, x, z: _beta_density(a, b, x))
define("betaincc", None, None, lambda a, b, x, z: -_beta_density(a, b, x))
define("betaincinv", None, None, lambda a, b, p, z: 1 / _beta_density(a, b, z))
define("stdtr", None, lambda freedom, t, z: _student_density(freedom, t))
define("stdtrit", None, lambda freedom, p, z: 1 / _student_density(freedom, z))

# Bessel functions. The recurrences used have no division, and so hold at 0.

jv = define("jv jn", None, lambda v, x, z: 0.5 * (jv(v - 1, x) - jv(v + 1, x)))
yv = define("yv yn", None, lambda v, x, z: 0.5 * (yv(v - 1, x) - yv(v + 1, x)))
iv = define("iv", None, lambda v, x, z: 0.5 * (iv(v - 1, x) + iv(v + 1, x)))
kv = define("kv kn", None, lambda v, x, z: -0.5 * (kv(v - 1, x) + kv(v + 1, x)))
ive = define("ive", None, lambda v, x, z: 0.5 * (ive(v - 1, x) + ive(v + 1, x)) - np.sign(x) * z)
kve = define("kve", None, lambda v, x, z: z - 0.5 * (kve(v - 1, x) + kve(v + 1, x)))
j0 = define("j0", lambda x, z: -j1(x))
j1 = define("j1", lambda x, z: j0(x) - z / x if abs(x) > 1 else 0.5 * (j0(x) - jv(2, x)))
y0 = define("y0", lambda x, z: -y1(x))
y1 = define("y1", lambda x, z: y0(x) - z / x)
i0 = define("i0", lambda x, z: i1(x))
i1 = define("i1", lambda x, z: 0.5 * (i0(x) + iv(2, x)))
i0e = define("i0e", lambda x, z: i1e(x) - np.sign(x) * z)
i1e = define("i1e", lambda x, z: 0.5 * (i0e(x) + ive(2, x)) - np.sign(x) * z)
k0 = define("k0", lambda x, z: -k1(x))
k1 = define("k1", lambda x, z: -k0(x) - z / x)
k0e = define("k0e", lambda x, z: z - k1e(x))
k1e = define("k1e", lambda x, z: z - k0e(x) - z / x)

# Hypergeometric functions, and integrals that are special cases of them

hyp0f1 = define("hyp0f1", None, lambda c, x, z: hyp0f1(c + 1, x) / c)
hyp1f1 = define("hyp1f1", None, None, lambda a, c, x, z: a / c * hyp1f1(a + 1, c + 1, x))
hyperu = define("hyperu", None, None, lambda a, c, x, z: -a * hyperu(a + 1, c + 1, x))
hyp2f1 = define(
    "hyp2f1", None, None, None, lambda a, b, c, x, z: a * b / c * hyp2f1(a + 1, b + 1, c + 1, x)
)
define("exprel", lambda x, z: 0.5 * hyp1f1(2, 3, x))
define("exp1", lambda x, z: -math.exp(-x) / x)
define("expi", lambda x, z: math.exp(x) / x)
expn = define("expn", None, lambda n, x, z: -expn(n - 1, x) if n >= 1 else -z * (1 + 1 / x))
ellipk = define(
    "ellipk",
    lambda m, z: (
        (ellipe(m) / (1 - m) - z) / (2 * m)
        if abs(m) > 0.5
        else math.pi / 8 * hyp2f1(1.5, 1.5, 2, m)
    ),
)
ellipe = define(
    "ellipe",
    lambda m, z: (
        (z - ellipk(m)) / (2 * m) if abs(m) > 0.5 else -math.pi / 8 * hyp2f1(0.5, 1.5, 2, m)
    ),
)
