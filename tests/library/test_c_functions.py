"""Functions of libm and `scipy.special`, bound in each of the ways that packages bind them."""

import ctypes
import math

import cffi
import mpmath
import numpy as np
import pytest
import scipy.special
import scipy.stats
from llvmlite.binding import add_symbol
from numba import float64, njit, types, vectorize
from numba.extending import get_cython_function_address
from references import assert_derivatives, differences
from scipy.special import cython_special

from enzyme_numba import UnsupportedError, grad, jvp
from enzyme_numba.library.c_functions import libm

DOUBLE = ctypes.c_double


def address_of(name, arity=1, first="double"):
    wanted = f'"double ({", ".join([first, *["double"] * (arity - 1)])}, int '
    (export,) = (
        export
        for export, capsule in cython_special.__pyx_capi__.items()
        if export.removeprefix("__pyx_fuse_").lstrip("0123456789_") == name
        and wanted in repr(capsule)
    )
    return get_cython_function_address("scipy.special.cython_special", export)


def bound(name, arity=1):
    return ctypes.CFUNCTYPE(*[DOUBLE] * (arity + 1))(address_of(name, arity))


def from_libm(name, *kinds):
    return ctypes.CFUNCTYPE(*kinds)((name, libm()))


# Names, how many leading arguments have no derivative, and points on both sides of any branch.
FUNCTIONS = [
    ("cbrt exp2 exp10 expm1 cosm1 expit log_expit wrightomega exprel expi", 0, [(-1.3,), (0.4,)]),
    ("erf erfc erfi erfcx dawsn ndtr log_ndtr", 0, [(-1.3,), (0.0,), (0.4,)]),
    ("log1p logit entr erfinv erfcinv ndtri ellipk ellipe exp1 loggamma", 0, [(0.2,), (0.7,)]),
    ("psi gamma gammaln rgamma gammasgn i0e i1e", 0, [(-1.3,), (2.4,)]),
    ("j0 j1 i0 i1", 0, [(0.0,), (-2.4,)]),
    ("y0 y1 k0 k1 k0e k1e", 0, [(1.4,)]),
    ("xlogy xlog1py rel_entr kl_div owens_t beta betaln poch binom", 0, [(2.3, 0.6)]),
    ("gammainc gammaincc chdtr chdtrc", 0, [(2.3, 0.6), (0.3, 2.5), (3.0, 9.0), (900.0, 901.5)]),
    ("gammaincinv gammainccinv", 0, [(2.3, 0.6)]),
    ("betainc betaincc betaincinv", 0, [(2.3, 1.4, 0.2), (1.0, 3.0, 0.6), (400.0, 500.0, 0.45)]),
    ("stdtr", 0, [(2.3, -0.6), (4.0, 0.0), (30.0, 3.0)]),
    ("stdtrit", 0, [(2.3, 0.8)]),
    ("voigt_profile", 0, [(0.0, 1.1, 0.4), (-3.0, 0.7, 0.01), (1.0, 0.2, 2.0), (9.0, 0.5, 0.3)]),
    ("jv yv iv kv ive kve hyp0f1 pdtr pdtrc", 1, [(2.3, 0.6)]),
    ("yn kn expn", 1, [(0.0, 0.6), (2.4, 1.6)]),
    ("hyp1f1 hyperu", 2, [(2.3, 1.4, 0.6)]),
    ("hyp2f1", 3, [(2.3, 1.4, 3.1, 0.6)]),
]


@pytest.mark.filterwarnings("ignore:floating point number truncated")
@pytest.mark.parametrize(("names", "fixed", "points"), FUNCTIONS, ids=[x[0] for x in FUNCTIONS])
def test_partials(names, fixed, points):
    """One compilation serves a whole row: `which` picks the function."""
    names, arity = names.split(), len(points[0])
    namespace = {name: bound(name, arity) for name in names}
    parameters = ", ".join("abcd"[:arity])
    arms = (f" if which == {k}: return {name}({parameters})\n" for k, name in enumerate(names))
    exec(f"def f({parameters}, which):\n{''.join(arms)} return 0.0", namespace)
    argnums = tuple(range(fixed, arity))
    gradient = grad(namespace["f"], argnums)
    for which, name in enumerate(names):
        for point in points:
            expected = [differences(getattr(scipy.special, name), point, k) for k in argnums]
            np.testing.assert_allclose(
                gradient(*point, which), expected, rtol=1e-7, atol=1e-9, err_msg=name
            )


@pytest.mark.parametrize(
    ("name", "exact", "x"),
    [
        ("erfcx", lambda x: mpmath.erfc(x) * mpmath.exp(x * x), 1e5),
        ("erfcx", lambda x: mpmath.erfc(x) * mpmath.exp(x * x), 8.0),
        ("log_ndtr", lambda x: mpmath.log(mpmath.ncdf(x)), -300.0),
        ("rgamma", mpmath.rgamma, -2.0),
        ("ellipk", mpmath.ellipk, 0.0),
        ("gammaln", mpmath.loggamma, 0.3),
        ("j1", mpmath.j1, 0.0),
    ],
)
def test_two_orders_where_the_textbook_formula_fails(name, exact, x):
    function = bound(name)
    with mpmath.workdps(50):
        expected = [float(mpmath.diff(exact, x, order)) for order in (1, 2)]
    found = jvp(grad(lambda x: function(x)), (x,), (1.0,))
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-30)


@pytest.mark.parametrize(
    "family", ["legendre", "chebyt", "chebyu", "laguerre", "hermite", "hermitenorm"]
)
def test_polynomials(family):
    name = f"eval_{family}"
    address = address_of(name, 2, first="Py_ssize_t")
    polynomial = ctypes.CFUNCTYPE(DOUBLE, ctypes.c_ssize_t, DOUBLE)(address)
    slope = grad(lambda x, n: polynomial(n, x))
    for n in range(0 if "hermite" in name else -4, 6):
        for x in (-1.0, 0.0, 0.3):
            assert slope(x, n) == pytest.approx(differences(polynomial, (n, x), 1), abs=1e-7)
    expected = differences(slope, (0.3, 5), 0)
    assert jvp(slope, (0.3, 5), (1.0, None))[1] == pytest.approx(expected)


def test_incomplete_elliptic_integrals():
    first, second = bound("ellipkinc", 2), bound("ellipeinc", 2)
    assert_derivatives(lambda angle: first(angle, 0.3) * second(angle, 0.6), (0.8,))


def test_the_mixed_derivative_of_students_distribution_at_its_centre():
    stdtr = bound("stdtr", 2)
    slope = grad(lambda freedom, t: stdtr(freedom, t))
    expected = differences(scipy.stats.t.pdf, (0.0, 3.0), 1)
    assert jvp(slope, (3.0, 0.0), (None, 1.0))[1] == pytest.approx(expected)


class Wrapped(types.WrapperAddressProtocol):
    def __wrapper_address__(self):
        return address_of("j0")

    def signature(self):
        return float64(float64)


def test_each_way_of_binding():
    add_symbol("test_bessel_j0", address_of("j0"))
    by_symbol = types.ExternalFunction("test_bessel_j0", float64(float64))
    by_cffi = cffi.FFI().cast("double(*)(double)", address_of("j0"))
    with_flag = ctypes.CFUNCTYPE(DOUBLE, DOUBLE, ctypes.c_int)(address_of("j0"))
    wrapped, by_libm = Wrapped(), from_libm("j0", DOUBLE, DOUBLE)

    def f(x):
        return by_symbol(x) + by_cffi(x) + with_flag(x, 0) + wrapped(x) + by_libm(x)

    assert grad(f)(0.7) == pytest.approx(-5 * scipy.special.j1(0.7))


def test_inside_loops_helpers_and_array_expressions():
    j0 = bound("j0")
    each = vectorize(lambda x: j0(x))

    @njit
    def applied(function, x):
        return function(x)

    def f(x):
        for i in range(1, len(x)):
            x[i] = applied(j0, x[i] * x[i - 1])
        return np.sum(each(2 * x) * x)

    assert_derivatives(f, (np.linspace(0.3, 2, 11),))


def test_libm():
    atan2 = from_libm("atan2", DOUBLE, DOUBLE, DOUBLE)
    expf, jn = (
        from_libm("expf", *[ctypes.c_float] * 2),
        from_libm("jn", DOUBLE, ctypes.c_int, DOUBLE),
    )
    expected = 2 / 4.25 + math.exp(0.5) + scipy.special.jvp(2, 0.5)
    assert grad(lambda x: atan2(x, 2) + expf(x) + jn(2, x))(0.5) == pytest.approx(expected)


def test_a_masked_infinite_slope_does_no_harm():
    ndtri = bound("ndtri")
    assert grad(lambda p: min(ndtri(p), 3.0))(1.0) == 0


def test_an_unknown_function_passes_through_until_it_is_active():
    struve = bound("struve", 2)

    def f(x, y):
        return x * struve(1.0, y) if struve(1.0, x) > 0 else x

    assert_derivatives(f, (0.5, 0.8))
    with pytest.raises(UnsupportedError, match=r"test_c_functions.py:\d+: .* C function"):
        grad(f, 1)(0.5, 0.8)


def test_an_argument_without_a_rule_is_refused():
    jv = bound("jv", 2)
    for differentiate in (lambda f: grad(f)(1.5), lambda f: jvp(f, (1.5,), (1.0,))):
        with pytest.raises(
            UnsupportedError, match=r"py:\d+: .*`jv` with respect to its argument 1"
        ):
            differentiate(lambda order: jv(order, 2.0))


def test_a_wrong_declaration_is_refused():
    for address in (address_of("j0"), ctypes.cast(libm().sin, ctypes.c_void_p).value):
        wrong = ctypes.CFUNCTYPE(DOUBLE, ctypes.c_float)(address)
        with pytest.raises(UnsupportedError):
            grad(lambda x: wrong(x))(0.5)
