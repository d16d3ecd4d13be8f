"""Users' rules, against derivatives worked out by hand."""

import math
import pickle

import numpy as np
import pytest
from numba import njit, objmode, vectorize
from numpy.testing import assert_allclose

from enzyme_numba import (
    UnsupportedError,
    custom_jvp,
    custom_vjp,
    enzyme_jit,
    grad,
    hessian,
    jacfwd,
    jvp,
    value_and_grad,
    vjp,
)

X = np.array([0.3, -1.2, 2.0])


@custom_jvp
def softplus(x):
    return math.log1p(math.exp(x)) if x < 30 else x


@softplus.defjvp
def _(primals, tangents):
    (x,), (dx,) = primals, tangents
    y = softplus(x)
    return y, -math.expm1(-y) * dx


@custom_vjp
def scaled_sines(x, scale=2.0):
    return scale * np.sin(x)


scaled_sines.defvjp(
    lambda x, scale: (scaled_sines(x, scale), (x, np.cos(x), scale)),
    lambda kept, g: (g * kept[1] * kept[2], np.sum(g * np.sin(kept[0]))),
)


@custom_vjp(nondiff_argnums=(0,))
def clip_gradient(limit, x):
    return x


clip_gradient.defvjp(
    lambda limit, x: (x, None), lambda limit, _, g: (np.minimum(np.maximum(g, -limit), limit),)
)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_a_forward_rule_serves_both_modes_and_higher_orders():
    def total(x):
        s = 0.0
        for value in x:
            s += softplus(value) * value
        return s

    first = sigmoid(X) * X + np.logaddexp(0, X)
    assert softplus(0.0) == njit(lambda x: softplus(x))(0.0) == math.log(2)
    assert_allclose(grad(total)(X), first)
    assert_allclose(jvp(total, (X,), (X,))[1], first @ X)
    assert_allclose(hessian(total)(X), np.diag(sigmoid(X) * (2 + sigmoid(-X) * X)))
    assert_allclose(grad(grad(softplus))(0.3), sigmoid(0.3) * sigmoid(-0.3))


def test_a_reverse_rule_serves_both_modes_and_higher_orders():
    def total(x, scale):
        y = x.copy()
        z = scaled_sines(y, scale=scale)
        y[:] = 0  # The residuals include it.
        return np.sum(z * z)

    dx, dscale = grad(total, (0, 1))(X, 3.0)
    assert_allclose(dx, 9 * np.sin(2 * X))
    assert_allclose(dscale, 6 * np.sum(np.sin(X) ** 2))
    assert_allclose(jvp(scaled_sines, (X,), (X,))[1], 2 * np.cos(X) * X)
    assert_allclose(grad(grad(scaled_sines))(0.3), -2 * math.sin(0.3))


def test_the_rule_wins_over_the_body_and_gives_the_value_from_one_run():
    @custom_jvp
    def rounded(x, calls):
        calls[0] += 1
        return np.round(x)

    rounded.defjvp(lambda p, t: (rounded(p[0], p[1]), t[0]))
    calls = np.zeros(1, np.int64)

    def total(x, calls):
        return np.sum(rounded(x, calls) ** 2)

    value, slope = value_and_grad(total)(X, calls)
    assert (value, list(slope), calls[0]) == (5.0, [0.0, -2.0, 4.0], 1)
    assert (jvp(total, (X, calls), (np.ones(3), None)), calls[0]) == ((5.0, 2.0), 2)


def test_a_rule_for_each_argument_with_tuples_complex_numbers_and_float32():
    @custom_jvp
    def pair(z, w, n):
        return z * w, w * np.float32(n)

    pair.defjvps(
        lambda dz, _, z, w, n: (dz * w, None), lambda dw, _, z, w, n: (z * dw, dw * n), None
    )

    def total(z, w):
        product, multiple = pair(z, w, 3)
        return product.imag + multiple

    dz, dw = grad(total, (0, 1))(1 + 2j, np.float32(5))
    assert (dz, dw) == (5j, 5.0)


def test_a_reverse_rule_need_not_be_linear_unless_it_is_transposed():
    def total(x):
        return np.sum(clip_gradient(1.0, x) ** 2)

    assert_allclose(grad(total)(X), [0.6, -1.0, 1.0])
    assert vjp(lambda x: clip_gradient(1.0, x), 2.0)[1](5.0) == (1.0,)
    with pytest.raises(UnsupportedError, match="linear in the cotangent"):
        jvp(total, (X,), (X,))


@pytest.mark.parametrize(
    "tangent",
    [lambda x, dx: dx * dx, lambda x, dx: dx if dx > 0 else 2 * dx, lambda x, dx: math.cos(x)],
    ids=["square", "branch", "constant"],
)
def test_a_forward_rule_that_is_not_linear_is_not_transposed(tangent):
    f, jitted = custom_jvp(lambda x: math.sin(x)), njit(tangent)
    f.defjvp(lambda p, t: (f(p[0]), jitted(p[0], t[0])))
    with pytest.raises(UnsupportedError, match="linear in the tangents"):
        grad(f)(1.0)


def test_a_rule_may_apply_its_own_function_to_the_tangents():
    ratio = custom_jvp(lambda a, b: b / a)
    ratio.defjvp(lambda p, t: (ratio(*p), ratio(p[0], t[1] - t[0] * ratio(*p))))
    assert grad(ratio, (0, 1))(2.0, 3.0) == (-0.75, 0.5)


def test_a_rule_survives_enzyme_jit_and_pickling():
    f = custom_jvp(lambda x: x)
    f.defjvp(lambda p, t: (f(*p), 5 * t[0]))
    pickled = pickle.dumps(f)
    del type(f)._memo[f._uuid]  # As in another process.
    copy = pickle.loads(pickled)
    assert copy is not f
    assert enzyme_jit(f).grad(1.0) == grad(copy)(1.0) == 5


def test_a_zero_tangent_wins_inside_a_rule():
    root = custom_jvp(lambda x, y: math.sqrt(x) + y)
    root.defjvp(lambda p, t: (root(*p), t[0] / (2 * math.sqrt(p[0])) + t[1]))
    assert jvp(root, (0.0, 1.0), (0.0, 2.0)) == (1.0, 2.0)


def test_rules_for_objmode_and_vectorize():
    @custom_jvp
    @njit
    def gamma(x):
        with objmode(y="float64"):
            y = math.gamma(x)
        return y

    gamma.defjvps(lambda dx, y, x: -np.euler_gamma * dx)
    assert_allclose(jacfwd(gamma)(1.0), -np.euler_gamma)
    step = custom_jvp(vectorize(lambda x: 1.0 * (x > 0)))
    step.defjvps(lambda dx, y, x: dx * (np.abs(x) < 1))
    assert list(grad(lambda x: np.sum(step(x)))(X)) == [1, 0, 0]


def test_a_rule_can_take_the_derivative_of_the_undecorated_function():
    cube = njit(lambda x: x**3)
    doubled = custom_jvp(cube)
    doubled.defjvp(lambda p, t: (cube(p[0]), 2 * jvp(cube, p, t)[1]))
    assert (grad(doubled)(2.0), grad(cube)(2.0)) == (24.0, 12.0)


def test_a_rule_can_reach_existing_callers_and_is_never_stale():
    helper = njit("float64(float64)")(lambda x: np.floor(x))
    slope = grad(lambda x: 3 * helper(x))
    assert slope(1.5) == 0
    f = custom_jvp(helper, everywhere=True)
    with pytest.raises(UnsupportedError, match="no rule yet"):
        grad(f)(1.5)
    f.defjvps(lambda dx, y, x: dx)
    assert (slope(1.5), grad(f)(1.5)) == (3, 1)
    f.defjvps(lambda dx, y, x: 2 * dx)
    assert njit(lambda x: slope(x))(1.5) == 6
    with pytest.raises(RuntimeError, match="already part of jitted code"):
        f.defjvps(lambda dx, y, x: dx)


@pytest.mark.parametrize(
    ("bwd", "error", "message"),
    [
        (lambda _, g: g, TypeError, "a tuple of 1 cotangents"),
        (lambda _, g: (g[0],), TypeError, "for `x` is float64"),
        (lambda _, g: (g * 1j,), TypeError, "complex"),
        (lambda _, g: (g[:1],), ValueError, "for `x` has the wrong shape"),
    ],
    ids=["no tuple", "number", "complex", "shape"],
)
def test_what_a_rule_returns_is_checked(bwd, error, message):
    f = custom_vjp(lambda x: x)
    f.defvjp(lambda x: (x, None), bwd)
    with pytest.raises(error, match=message):
        grad(lambda x: f(x)[0])(X)


def test_a_rule_may_write_to_its_tangents():
    f = custom_jvp(lambda x: 2 * x)

    @f.defjvp
    def _(primals, tangents):
        (dx,) = tangents
        dx *= 2
        return 2 * primals[0], dx

    def total(x):
        return np.sum(f(x) + x)

    assert (list(grad(total)(X)), jvp(total, (X,), (np.ones(3),))[1]) == ([3, 3, 3], 9)


def test_writes_that_a_rule_cannot_account_for_are_refused():
    @custom_jvp
    def fill(x, out):
        out[0] = x
        return x

    fill.defjvp(lambda p, t: (fill(*p), t[0]))

    def through_argument(x, out):
        fill(x, out)
        return out[0]

    def through_view(x):
        y = x.copy()
        clip_gradient(1.0, y)[0] = 0
        return y[0]

    with pytest.raises(UnsupportedError, match="writes to `out`"):
        grad(through_argument)(1.0, np.ones(1))
    with pytest.raises(UnsupportedError, match="returns a view"):
        grad(through_view)(X)
