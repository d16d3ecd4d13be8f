"""The interface, from Python and from `@njit`."""

import math
import subprocess
import sys
import weakref
from collections import namedtuple

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from rewriting import numbers

from enzyme_numba import enzyme_jit, grad, jvp, value_and_grad


@enzyme_jit
def loss(x, scale=2.0):
    total = 0.0
    for i in range(x.size):
        total += scale * x[i] * x[i]
    return total


def test_a_decorated_function_has_its_value_and_its_gradient():
    x = np.array([1.0, 3.0])
    assert loss(x) == loss.py_func(x) == 20.0
    assert_array_equal(loss.grad(x), [4.0, 12.0])
    np.testing.assert_equal(loss.value_and_grad(x), (20.0, [4.0, 12.0]))


def test_the_decorator_takes_argnums_a_signature_and_numbas_options():
    @enzyme_jit("f8(f8, f8)", argnums=1, error_model="numpy")
    def ratio(x, y):
        return x / y

    assert (ratio(1, 0), ratio.grad(3.0, 2.0)) == (math.inf, -0.75)


@pytest.mark.parametrize("wrap", [lambda f: f, numba.njit, numba.vectorize, enzyme_jit])
def test_every_kind_of_function_can_be_differentiated(wrap):
    assert value_and_grad(wrap(lambda x: x * x * x))(2.0) == (8.0, 12.0)


def test_every_derivative_can_be_called_from_njit():
    made_outside = grad(loss, 1)

    @numba.njit
    def caller(x):
        value, _ = value_and_grad(loss)(x)
        slope = jvp(loss, (x, 2.0), (x, None))[1]
        return value, slope, made_outside(x, 3), loss.grad(x)[1], grad(loss)(x, scale=0.5)[1]

    assert caller(np.array([1.0, 3.0])) == (20.0, 40.0, 10.0, 12.0, 3.0)


def test_a_fastmath_caller_does_not_change_the_derivative():
    slope = grad(lambda x: np.sum(np.exp(x)))
    x = numbers(37) * 50
    assert_allclose(numba.njit(lambda x: slope(x), fastmath=True)(x), np.exp(x), rtol=1e-15)


def test_it_compiles_once_for_all_shapes():
    def f(x):
        return np.sum(x * x)

    for n in (0, 1, 50):
        assert_array_equal(grad(f)(numbers(n)), 2 * numbers(n))
    assert len(grad(f).signatures) == 1


def test_a_tuple_of_argnums_gives_gradients_in_its_order():
    def f(x, y, z):
        return x + 2.0 * y + 3.0 * z

    assert grad(f, (2, 0, -2, 0))(1.0, 1.0, 1.0) == (3.0, 1.0, 2.0, 1.0)
    assert grad(f, (1,))(1.0, 1.0, 1.0) == (2.0,)


def test_a_gradient_has_the_structure_of_its_argument():
    Model = namedtuple("Model", "weights bias degree")
    model = Model((np.array([1.0, 2.0]), 3.0), 0.5, 2)
    found = grad(lambda m: np.sum(m.weights[0] ** m.degree) * m.weights[1] + m.bias)(model)
    assert isinstance(found, Model)
    np.testing.assert_equal(tuple(found), (([6.0, 12.0], 5.0), 1.0, None))


def test_an_unused_argument_has_a_gradient_of_zeros():
    found = grad(lambda x, y, z: 2.0 * z, (0, 1))(np.ones((2, 3)), 1.0, 1.0)
    assert_array_equal(found[0], np.zeros((2, 3)), strict=True)
    assert found[1] == 0.0


def test_has_aux_passes_the_second_result_through():
    def f(x):
        return x * x, (np.full(2, x), 7)

    np.testing.assert_equal(grad(f, has_aux=True)(3.0), (6.0, ([3.0, 3.0], 7)))
    np.testing.assert_equal(value_and_grad(f, has_aux=True)(3.0), ((9.0, ([3.0, 3.0], 7)), 6.0))


def test_jvp_gives_a_tangent_for_each_result_and_takes_none_for_a_constant():
    def f(x, s):
        return x * s, s * s, x.size

    value, tangent = jvp(f, (np.array([1.0, 2.0]), 3.0), (None, 1.0))
    np.testing.assert_equal((value, tangent), (([3.0, 6.0], 9.0, 2), ([1.0, 2.0], 6.0, None)))


def test_defaults_and_keywords():
    def f(x, factor=3.0, shift=None, power=2):
        return factor * (x if shift is None else x + shift) ** power

    slope = grad(f)
    assert [slope(1.0), slope(1.0, shift=1.0), slope(power=3, x=1.0)] == [6.0, 12.0, 9.0]
    assert grad(f, 1)(2.0) == 4.0


def test_star_arguments_count_one_by_one():
    def f(x, *rest):
        return x * rest[0] * rest[1][0]

    np.testing.assert_equal(grad(f, (0, 1, 2))(2.0, 3.0, np.array([5.0])), (15.0, 10.0, [6.0]))


@pytest.mark.parametrize("x", [np.float32(1.5), np.float64(1.5), np.array(1.5)], ids=repr)
def test_numpy_scalars(x):
    assert grad(lambda x: x * x)(x) == 3.0


def test_each_gradient_has_the_precision_of_its_argument():
    def f(x, y):
        total = np.float32(0.0)
        for i in range(x.size):
            total += np.sin(x[i]) * np.float32(y[i])
        return total

    x, y = numbers(77).astype(np.float32), numbers(77, seed=1)
    dx, dy = grad(f, (0, 1))(x, y)
    assert (dx.dtype, dy.dtype) == (np.float32, np.float64)
    assert_allclose([dx, dy], [np.cos(x) * y, np.sin(x)], rtol=1e-6)
    assert_allclose(jvp(f, (x, y), (y, None))[1], np.cos(x) @ y**2, rtol=1e-5)


def read_only(a):
    a.flags.writeable = False
    return a


LAYOUTS = {
    "C": lambda: numbers(19, 21),
    "Fortran": lambda: numbers(21, 19).T,
    "strided": lambda: numbers(38, 43)[::-2, 1::2],
    "broadcast": lambda: np.broadcast_to(numbers(21), (19, 21)),
    "read-only": lambda: read_only(numbers(19, 21)),
}


def weighted_by_place(a):
    total = np.sum(np.sin(a))
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            total += (i + 100 * j) * a[i, j]
    return total


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout(layout):
    a, v = LAYOUTS[layout](), numbers(19, 21, seed=1)
    expected = np.cos(a) + np.arange(19)[:, None] + 100 * np.arange(21)
    gradient = grad(weighted_by_place)(a)
    assert_allclose(gradient, expected)
    assert gradient.flags.writeable
    assert_allclose(jvp(weighted_by_place, [a], [v])[1], np.sum(expected * v))


def test_a_plain_function_sees_a_global_that_was_rebound():
    namespace = {"factor": 2.0}
    exec("def f(x): return factor * x", namespace)
    assert grad(namespace["f"])(1.0) == 2.0
    namespace["factor"] = 5.0
    assert grad(namespace["f"])(1.0) == 5.0


def test_closures_of_one_function_do_not_share_a_derivative():
    def scaling(factor):
        return grad(lambda x: factor * x)

    first, second = scaling(2.0), scaling(3.0)
    assert numba.njit(lambda: (first(1.0), second(1.0)))() == (2.0, 3.0)


def test_a_program_piped_to_python():
    program = "from enzyme_numba import grad\nprint(grad(lambda x: x * x)(3.0))"
    assert subprocess.check_output([sys.executable, "-"], input=program, text=True) == "6.0\n"


def test_an_argument_that_is_returned_outlives_the_callers_name_for_it():
    def f(x):
        return np.sum(x * x), x[1:]

    x = np.arange(4.0)
    alive = weakref.ref(x)
    gradient, tail = grad(f, has_aux=True)(x)
    del x
    assert alive() is not None and tail.tolist() == [1, 2, 3]
    assert type(gradient) is np.ndarray and gradient.flags.writeable
    del tail
    assert alive() is None
