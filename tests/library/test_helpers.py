"""Helpers in each of the forms that Numba offers, called from the function being differentiated."""

import math

import numba
import numpy as np
import pytest
from numba import (
    cfunc,
    float32,
    float64,
    guvectorize,
    int64,
    literal_unroll,
    njit,
    objmode,
    stencil,
    types,
    vectorize,
)
from numba.extending import (
    intrinsic,
    overload,
    overload_attribute,
    overload_method,
    register_jitable,
)
from references import assert_derivatives, differences

from enzyme_numba import UnsupportedError, grad, jvp, value_and_grad
from enzyme_numba.ir import ops

pytestmark = pytest.mark.filterwarnings("ignore::numba.NumbaExperimentalFeatureWarning")
rng = np.random.default_rng(0)
VECTOR, MATRIX = rng.uniform(0.5, 2, 5), rng.uniform(0.5, 2, (4, 5))


def assert_as_jitted(f, *args):
    """For code that plain Python cannot run, or runs differently."""
    jitted = njit(f)
    expected = differences(jitted, args, 0)
    value, found = value_and_grad(f)(*args)
    np.testing.assert_allclose(value, jitted(*args), rtol=1e-12)
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-8)
    direction = rng.normal(size=np.shape(args[0]))[()]
    tangent = jvp(f, args, (direction, *[None] * len(args[1:])))[1]
    np.testing.assert_allclose(tangent, np.sum(direction * expected), rtol=1e-6, atol=1e-8)


def ramp(x, y):
    return x * y if x > y else math.exp(x - y)


@pytest.mark.parametrize(
    "signatures", [None, [float32(float32, float32), float64(float64, float64)]]
)
def test_vectorize(signatures):
    each = vectorize(signatures)(ramp) if signatures else vectorize(ramp)

    def f(a, x):
        out = np.empty_like(a)
        each(a, x, out)
        return np.sum(each(out, 1.5) * a) + each(x[0], 2) + each(x, x[::-1])[1]

    assert_as_jitted(f, MATRIX, VECTOR)


def test_vectorize_methods():
    @vectorize([float64(float64, float64)], identity=1)
    def combine(x, y):
        return x * y

    def f(a):
        return combine.reduce(a[0]) + combine.reduce(a, axis=1)[2]

    assert_as_jitted(f, MATRIX)


def running(x, rate, levels, last):
    level = 0.0
    for i in range(len(x)):
        levels[i] = level = rate * math.sin(level) + x[i]
    last[0] = level


@pytest.mark.parametrize("signatures", [[], [[(float64[:], float64, float64[:], float64[:])]]])
def test_guvectorize(signatures):
    smooth = guvectorize(*signatures, "(n),()->(n),()")(running)

    def f(a):
        levels, last = np.empty_like(a), np.empty(len(a))
        smooth(a, a[0, 0], levels, last)
        total = np.sum(levels * a) + last[1]
        smooth(a, a[:, 1], levels, last)
        return total * last[2]

    assert_as_jitted(f, MATRIX)


def test_stencil():
    @stencil(cval=2.0)
    def spread(a, scale):
        return scale * a[0, 1] * a[-1, 0] - a[1, -1]

    @stencil(neighborhood=((-1, 1),), standard_indexing=("weights",))
    def filtered(x, weights):
        total = 0.0
        for k in range(-1, 2):
            total += x[k] * weights[k + 1]
        return total

    def f(a):
        out = a[0].copy()
        filtered(a[1], a[2], out=out)
        return np.sum(spread(a, a[0, 0]) * a) + np.sum(out * out)

    assert_as_jitted(f, MATRIX)


def test_stencil_with_slices_can_still_be_jitted_afterwards():
    energy = stencil(neighborhood=((-1, 1),))(lambda x: np.sum(x[-1:2] ** 2))

    def f(x):
        return energy(x)[2]

    np.testing.assert_allclose(grad(f)(VECTOR), 2 * VECTOR * [0, 1, 1, 1, 0])
    assert njit(f)(VECTOR) == pytest.approx(np.sum(VECTOR[1:4] ** 2))


def test_stencil_defined_in_place():
    def f(x):
        return np.sum(numba.stencil(lambda a: a[-1] * a[1])(x) * x)

    assert_as_jitted(f, VECTOR)


def norm_or_square(x, power=2):
    raise NotImplementedError


@overload(norm_or_square)
def _(x, power=2):
    if isinstance(x, types.Array):
        return lambda x, power=2: np.sum(x**power)
    return lambda x, power=2: x**power


def inlined(x):
    raise NotImplementedError


@overload(inlined, inline="always")
def _(x):
    return lambda x: math.sin(x)


@overload_method(types.Array, "test_weighted")
def _(x, weight=1.0):
    return lambda x, weight=1.0: weight * x[0] * x[1]


@overload_attribute(types.Array, "test_last_squared")
def _(x):
    return lambda x: x[-1] ** 2


def test_overloads():
    @register_jitable
    def shifted(x, by=1.0):
        return x * by + 1

    def f(x):
        total = norm_or_square(x) * norm_or_square(x[0], power=3) + inlined(x[1])
        return total + x.test_weighted(weight=x[2]) + x.test_last_squared * shifted(x[3], by=x[4])

    assert_as_jitted(f, VECTOR)


def test_explicit_signatures_cast():
    @njit([float64(int64, float64)])
    def truncating(count, x):
        return count * x

    @njit("float32(float64)", locals={"whole": int64})
    def narrowing(x):
        whole = x
        return whole + x * x

    assert grad(lambda x: truncating(x, x) + narrowing(x))(2.5) == 2 + 5


def test_inline_always():
    @njit(inline="always")
    def clipped(x, limit=1.0):
        if x > limit:
            return limit
        return x * x

    assert_derivatives(lambda x: clipped(x[0] / 4) + clipped(x[1] * 4, x[2]), (VECTOR,))


@njit
def reflected(x):
    return 1 - math.exp(-x) / 2 if x >= 0 else 1 - reflected(-x)


def test_recursion_that_only_reflects_needs_no_stack():
    def f(x):
        return reflected(x) * reflected(-2 * x)

    assert_derivatives(f, (0.7,))
    assert not grad(f).staged([float64])[0].body.find(ops.While)
    with pytest.raises(RecursionError):
        grad(f)(math.nan)


@njit
def redrawn(x):
    draw = np.random.random()
    return x if draw > 0.9 else redrawn(x)


def test_recursion_on_the_same_arguments_can_end_by_chance():
    assert all(grad(redrawn)(2.0) == 1 for _ in range(10))


def test_literal_unroll():
    def f(x):
        total = 0.0
        for item in literal_unroll((x, 2, x[0], x.reshape(1, -1))):
            total += norm_or_square(item)
        return total

    assert_as_jitted(f, VECTOR)


def test_literal_unroll_over_functions():
    steps = njit(lambda x: x * x), njit(lambda x: math.sin(x))

    def f(x):
        for step in literal_unroll(steps):
            x = step(x)
        return x

    assert_as_jitted(f, 0.7)


def test_literally():
    @njit
    def powered(x, power):
        return x ** numba.literally(power)

    assert_as_jitted(lambda x: powered(x, 3), 0.7)


def test_functions_as_values():
    compiled, jitted = cfunc(float64(float64))(lambda x: x * x), njit(lambda x: math.sin(x))

    @njit(float64(types.FunctionType(float64(float64)), float64))
    def twice(function, x):
        return function(function(x))

    assert_as_jitted(lambda x: compiled(x) + twice(compiled, x) + twice(jitted, x), 0.7)
    assert_as_jitted(lambda x, function: function(x) * x, 0.7, jitted)


def test_functions_chosen_at_run_time():
    square, sine, cube = map(njit("f8(f8)"), (lambda x: x * x, lambda x: np.sin(x), lambda x: x**3))
    steps = sine, square, cube

    def f(x):
        for step in steps:
            x = step(x)
        for step in (cube, sine):
            x = step(x + 1)
        last = square if x > 0 else sine
        return last(x)

    assert_as_jitted(f, 0.7)


def test_a_pointer_known_only_at_run_time_is_refused_only_where_it_is_active():
    square = cfunc(float64(float64))(lambda x: x * x)

    def f(x, y, function):
        return x * function(y)

    assert grad(f)(2.0, 3.0, square) == 9
    with pytest.raises(UnsupportedError, match=r"test_helpers.py:\d+: .*function pointer"):
        grad(f, 1)(2.0, 3.0, square)


def test_objmode():
    calls = []

    def looked_up(y):
        calls.append(y)
        return y * y

    def f(x, y):
        with objmode(scale="float64"):
            scale = looked_up(y)
        return x * scale

    assert grad(f)(2.0, 3.0) == 9
    assert calls == [3.0]
    with pytest.raises(UnsupportedError, match=r"test_helpers.py:\d+: .*object mode"):
        grad(f, 1)(2.0, 3.0)


def test_objmode_may_look_at_active_values():
    seen = []

    def note(x):
        seen.append(x)

    def f(x):
        total = x[0] * x[1]
        with objmode():
            note(total)
        return total * total

    assert_derivatives(njit(f), (VECTOR,))


def test_an_intrinsic_is_refused_only_where_it_is_active():
    @intrinsic
    def doubled(context, x):
        return x(x), lambda context, builder, signature, args: builder.fadd(args[0], args[0])

    def f(x, y):
        return x * doubled(y)

    assert grad(f)(2.0, 3.0) == 6
    with pytest.raises(UnsupportedError, match="doubled"):
        grad(f, 1)(2.0, 3.0)
