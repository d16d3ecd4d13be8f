"""The partial derivatives of `scipy.special.cython_special`, and of libm's Bessel functions.

A rule takes the arguments and the result `z`. There is one per argument, or None where no closed
form is known. Rules call only functions that have rules, so derivatives of every order exist.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numba import njit

from .scipy_pointers import define, define_polynomial, psi

_ROOT_PI, _ROOT_TWO, _ROOT_TWO_PI = math.sqrt(math.pi), math.sqrt(2), math.sqrt(2 * math.pi)

# Elementary functions

define("cbrt", lambda x, z: 1 / (3 * z * z))
define("exp2", lambda x, z: math.log(2) * z)
define("exp10", lambda x, z: math.log(10) * z)
define("expm1", lambda x, z: math.exp(x))
define("log1p", lambda x, z: 1 / (1 + x))
define("cosm1", lambda x, z: -math.sin(x))
expit: Any = define("expit", lambda x, z: z * expit(-x))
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
erfcx: Any = define("erfcx", _erfcx_slope)
define("erfinv", lambda y, z: _ROOT_PI / 2 * math.exp(z * z))
define("erfcinv", lambda y, z: -_ROOT_PI / 2 * math.exp(z * z))
define("dawsn", lambda x, z: 1 - 2 * x * z)
ndtr: Any = define("ndtr", lambda x, z: _normal_density(x))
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

_STEP = 0.5  # Of the trapezoid rule for the Faddeeva function, whose error is exp(-(pi / step)**2).


@njit
def _faddeeva_imaginary(x: float, y: float) -> float:
    """SciPy's `wofz` is complex, so `ctypes` cannot call it. The nodes keep away from `x`."""
    first = x - _STEP * (np.floor(x / _STEP) + 0.5)
    total = 0.0
    for k in range(-15, 16):
        node = first + k * _STEP
        total += math.exp(-node * node) * (x - node) / ((x - node) ** 2 + y * y)
    pole = 2 * math.exp(y * y - x * x) / (1 + math.exp(2 * math.pi * y / _STEP))
    return _STEP / math.pi * total - (pole * math.sin(2 * x * y) if y < math.pi / _STEP else 0.0)


@njit
def _voigt_slopes(
    offset: float, sigma: float, gamma: float, z: float
) -> tuple[float, float, float]:
    """From `w' = 2i / sqrt(pi) - 2 s w`, or from the continued fraction where that cancels."""
    s = complex(offset / (sigma * _ROOT_TWO), gamma / (sigma * _ROOT_TWO))
    if abs(s) > 8 and s.imag > 1e-12:
        rest = 0j
        for k in range(20, 1, -1):
            rest = 0.5 * k / (s - rest)
        slope = -1j / _ROOT_PI / (s * (s - rest) - 0.5)
        curvature = -2 * slope * rest
    else:
        w = complex(z * sigma * _ROOT_TWO_PI, _faddeeva_imaginary(s.real, s.imag))
        slope = 2j / _ROOT_PI - 2 * s * w
        curvature = -2 * (w + s * slope)
    scale = 1 / (2 * _ROOT_PI * sigma * sigma)
    return scale * slope.real, scale * curvature.real / _ROOT_TWO, -scale * slope.imag


define(
    "voigt_profile",
    lambda x, sigma, gamma, z: _voigt_slopes(x, sigma, gamma, z)[0],
    lambda x, sigma, gamma, z: _voigt_slopes(x, sigma, gamma, z)[1],
    lambda x, sigma, gamma, z: _voigt_slopes(x, sigma, gamma, z)[2],
)

# The gamma function and its relatives


gamma: Any = define("gamma", lambda x, z: z * psi(x))
define("gammaln loggamma", lambda x, z: psi(x))
define("gammasgn", lambda x, z: 0.0)


def _rgamma_slope(x: float, z: float) -> float:
    """By reflection where `psi` has its poles, since the function itself is smooth there."""
    if x > 0.5:
        return -z * psi(x)
    return gamma(1 - x) * math.cos(math.pi * x) - z * psi(1 - x)


define("rgamma", _rgamma_slope)
define("beta", lambda a, b, z: z * (psi(a) - psi(a + b)), lambda a, b, z: z * (psi(b) - psi(a + b)))
betaln: Any = define(
    "betaln", lambda a, b, z: psi(a) - psi(a + b), lambda a, b, z: psi(b) - psi(a + b)
)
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
define("pdtr", lambda k, mean, z: 0.0, lambda k, mean, z: -_gamma_density(np.floor(k) + 1, mean))
define("pdtrc", lambda k, mean, z: 0.0, lambda k, mean, z: _gamma_density(np.floor(k) + 1, mean))


@njit
def _betainc_shape_slope(a: float, b: float, x: float, y: float, da: float, db: float) -> float:
    """Differentiates the smaller tail's continued fraction along `(da, db)`. `y` is `1 - x`."""
    if x == 0 or y == 0:
        return 0.0
    sign = 1.0
    if x > (a + 1) / (a + b + 2):
        a, b, x, y, da, db, sign = b, a, y, x, db, da, -1.0
    tail, slope = 1.0, 0.0
    for m in range(_terms_needed(a + b), -1, -1):
        scale, of_scale = x / (a + 2 * m), -da / (a + 2 * m)
        odd = -scale * (a + m) * (a + b + m) / (a + 2 * m + 1)
        of_odd = of_scale + da / (a + m) + (da + db) / (a + b + m) - da / (a + 2 * m + 1)
        tail, slope = 1 + odd / tail, odd * (of_odd - slope / tail) / tail
        if m:
            scale, of_scale = scale * m / (a + 2 * m - 1), of_scale - da / (a + 2 * m - 1)
            even = scale * (b - m)
            tail, slope = 1 + even / tail, (scale * db + even * (of_scale - slope / tail)) / tail
    front = math.exp(a * math.log(x) + b * math.log(y) - betaln(a, b)) / a
    of_front = (
        da * (math.log(x) - psi(a + 1)) + db * (math.log(y) - psi(b)) + (da + db) * psi(a + b)
    )
    return sign * front / tail * (of_front - slope / tail)


define(
    "betainc",
    lambda a, b, x, z: _betainc_shape_slope(a, b, x, 1 - x, 1.0, 0.0),
    lambda a, b, x, z: _betainc_shape_slope(a, b, x, 1 - x, 0.0, 1.0),
    lambda a, b, x, z: _beta_density(a, b, x),
)
define(
    "betaincc",
    lambda a, b, x, z: _betainc_shape_slope(a, b, x, 1 - x, -1.0, 0.0),
    lambda a, b, x, z: _betainc_shape_slope(a, b, x, 1 - x, 0.0, -1.0),
    lambda a, b, x, z: -_beta_density(a, b, x),
)
define(
    "betaincinv",
    lambda a, b, p, z: _betainc_shape_slope(a, b, z, 1 - z, -1.0, 0.0) / _beta_density(a, b, z),
    lambda a, b, p, z: _betainc_shape_slope(a, b, z, 1 - z, 0.0, -1.0) / _beta_density(a, b, z),
    lambda a, b, p, z: 1 / _beta_density(a, b, z),
)


@njit
def _student_slope(freedom: float, t: float) -> float:
    """In the degrees of freedom. It vanishes at 0, but its own slope in `t` does not."""
    if math.isinf(t):
        return 0.0
    half, spread = 0.5 * freedom, freedom + t * t
    stretching = -t * _student_density(freedom, t) / (2 * freedom)
    if t == 0:
        return stretching * (1 - freedom * (psi(half + 0.5) - psi(half)))
    tails = _betainc_shape_slope(half, 0.5, freedom / spread, t * t / spread, 0.5, 0.0)
    return stretching - 0.5 * np.sign(t) * tails


define("stdtr", lambda v, t, z: _student_slope(v, t), lambda v, t, z: _student_density(v, t))
define(
    "stdtrit",
    lambda v, p, z: -_student_slope(v, z) / _student_density(v, z),
    lambda v, p, z: 1 / _student_density(v, z),
)

# Bessel functions. The recurrences used have no division, and so hold at 0.

jv: Any = define("jv jn", None, lambda v, x, z: 0.5 * (jv(v - 1, x) - jv(v + 1, x)))
yv: Any = define("yv", None, lambda v, x, z: 0.5 * (yv(v - 1, x) - yv(v + 1, x)))
iv: Any = define("iv", None, lambda v, x, z: 0.5 * (iv(v - 1, x) + iv(v + 1, x)))
kv: Any = define("kv", None, lambda v, x, z: -0.5 * (kv(v - 1, x) + kv(v + 1, x)))
ive: Any = define(
    "ive", None, lambda v, x, z: 0.5 * (ive(v - 1, x) + ive(v + 1, x)) - np.sign(x) * z
)
kve: Any = define("kve", None, lambda v, x, z: z - 0.5 * (kve(v - 1, x) + kve(v + 1, x)))
# These two drop the fraction of their order.
define("yn", None, lambda n, x, z: 0.5 * (yv(int(n) - 1, x) - yv(int(n) + 1, x)))
define("kn", None, lambda n, x, z: -0.5 * (kv(int(n) - 1, x) + kv(int(n) + 1, x)))
j0: Any = define("j0", lambda x, z: -j1(x))
j1: Any = define("j1", lambda x, z: j0(x) - z / x if abs(x) > 1 else 0.5 * (j0(x) - jv(2, x)))
y0: Any = define("y0", lambda x, z: -y1(x))
y1: Any = define("y1", lambda x, z: y0(x) - z / x)
i0: Any = define("i0", lambda x, z: i1(x))
i1: Any = define("i1", lambda x, z: 0.5 * (i0(x) + iv(2, x)))
i0e: Any = define("i0e", lambda x, z: i1e(x) - np.sign(x) * z)
i1e: Any = define("i1e", lambda x, z: 0.5 * (i0e(x) + ive(2, x)) - np.sign(x) * z)
k0: Any = define("k0", lambda x, z: -k1(x))
k1: Any = define("k1", lambda x, z: -k0(x) - z / x)
k0e: Any = define("k0e", lambda x, z: z - k1e(x))
k1e: Any = define("k1e", lambda x, z: z - k0e(x) - z / x)

# Hypergeometric functions, and integrals that are special cases of them

hyp0f1: Any = define("hyp0f1", None, lambda c, x, z: hyp0f1(c + 1, x) / c)
hyp1f1: Any = define("hyp1f1", None, None, lambda a, c, x, z: a / c * hyp1f1(a + 1, c + 1, x))
hyperu: Any = define("hyperu", None, None, lambda a, c, x, z: -a * hyperu(a + 1, c + 1, x))
hyp2f1: Any = define(
    "hyp2f1", None, None, None, lambda a, b, c, x, z: a * b / c * hyp2f1(a + 1, b + 1, c + 1, x)
)
define("exprel", lambda x, z: 0.5 * hyp1f1(2, 3, x))
define("exp1", lambda x, z: -math.exp(-x) / x)
define("expi", lambda x, z: math.exp(x) / x)
expn: Any = define("expn", None, lambda n, x, z: -expn(n - 1, x) if n >= 1 else -z * (1 + 1 / x))
ellipk: Any = define(
    "ellipk",
    lambda m, z: (
        (ellipe(m) / (1 - m) - z) / (2 * m)
        if abs(m) > 0.5
        else math.pi / 8 * hyp2f1(1.5, 1.5, 2, m)
    ),
)
ellipe: Any = define(
    "ellipe",
    lambda m, z: (
        (z - ellipk(m)) / (2 * m) if abs(m) > 0.5 else -math.pi / 8 * hyp2f1(0.5, 1.5, 2, m)
    ),
)
define("ellipkinc", lambda angle, m, z: 1 / math.sqrt(1 - m * math.sin(angle) ** 2), None)
define("ellipeinc", lambda angle, m, z: math.sqrt(1 - m * math.sin(angle) ** 2), None)

# Orthogonal polynomials. SciPy gives the first three negative degrees by symmetry.

define_polynomial("eval_legendre", lambda n, x, z: gegenbauer(max(n, -n - 1) - 1, 1.5, x))
define_polynomial("eval_chebyt", lambda n, x, z: abs(n) * gegenbauer(abs(n) - 1, 1.0, x))
define_polynomial(
    "eval_chebyu", lambda n, x, z: 2 * np.sign(n + 1) * gegenbauer(abs(n + 1) - 2, 2.0, x)
)
gegenbauer: Any = define_polynomial(
    "eval_gegenbauer", None, lambda n, a, x, z: 2 * a * gegenbauer(n - 1, a + 1, x)
)
define_polynomial("eval_laguerre", lambda n, x, z: -laguerre(n - 1, 1.0, x))
laguerre: Any = define_polynomial(
    "eval_genlaguerre", None, lambda n, a, x, z: -laguerre(n - 1, a + 1, x)
)
hermite: Any = define_polynomial("eval_hermite", lambda n, x, z: 2 * n * hermite(max(n - 1, 0), x))
monic_hermite: Any = define_polynomial(
    "eval_hermitenorm", lambda n, x, z: n * monic_hermite(max(n - 1, 0), x)
)
