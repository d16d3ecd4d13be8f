import numpy as np
import pytest
from models import RNG, TIMES, P, decay, misfit, orbit, partials, second_partials, smooth
from numba import njit
from numpy.testing import assert_allclose

from enzyme_numba import (
    UnsupportedError,
    enzyme_jit,
    grad,
    hessian,
    hvp,
    jacfwd,
    jacobian,
    jacrev,
    vmap,
)

MODES = pytest.mark.parametrize("jac", [jacfwd, jacrev])


@MODES
@pytest.mark.parametrize("f", [orbit, smooth])
def test_loops_over_arrays_at_every_width(jac, f):
    for n in (0, 1, 3, 4, 5, 8, 9, 21):
        x = RNG.normal(size=n)
        after, expected = x.copy(), x.copy()
        found = jac(f)(after, 3)
        assert found.shape == (n, n)
        assert_allclose(found, partials(f, x, 3) if n else found, rtol=1e-12, atol=1e-15)
        f(expected, 3)
        assert_allclose(after, expected)


def test_jacobian_takes_tall_and_wide_alike():
    for times in (TIMES, TIMES[:2]):
        assert_allclose(jacobian(decay)(P, times), partials(decay, P, times), rtol=1e-12)


@MODES
def test_the_structure_is_that_of_the_result_around_that_of_the_arguments(jac):
    def f(a, pair):
        scale, count = pair
        return (a.T @ a * scale, count, np.sum(a) * scale), "aux"

    a = np.asfortranarray(RNG.normal(size=(3, 2)))
    (of_matrix, of_count, of_total), aux = jac(f, (0, 1), has_aux=True)(a, (0.5, 7))
    assert (of_count, of_matrix[1][1], aux) == (None, None, "aux")
    assert_allclose(of_matrix[0], partials(lambda x: x.T @ x * 0.5, a), atol=1e-15)
    assert_allclose(of_matrix[1][0], a.T @ a)
    assert_allclose(of_total[0], np.full((3, 2), 0.5))
    assert of_total[1][0] == pytest.approx(a.sum())


@MODES
def test_random_numbers_are_drawn_once(jac):
    @njit
    def noisy(x):
        out = np.empty(3)
        for k in range(3):
            out[k] = np.random.rand() * x[k] * x[0]
        return out, out.copy()

    found, out = jac(noisy, has_aux=True)(P)
    assert_allclose(found @ P, 2 * out)


def test_complex_numbers_on_either_side():
    wave = jacrev(lambda x: np.exp(1j * x.astype(np.float32)))(P)
    assert_allclose(wave, np.diag(1j * np.exp(1j * P)), rtol=1e-6)
    z = P + 2j
    assert_allclose(jacfwd(lambda z: np.abs(z) ** 2)(z), np.diag(2 * z))
    with pytest.raises(TypeError, match="real and imaginary"):
        jacfwd(lambda z: z * z)(z)


def test_hessians_and_their_products():
    f, expected = enzyme_jit(misfit), second_partials(misfit, P, TIMES)
    assert_allclose(f.hessian(P, TIMES), expected, rtol=1e-7)
    assert_allclose(hvp(f)(P, P[::-1], times=TIMES), expected @ P[::-1], rtol=1e-7)
    (xx, xy), (yx, yy) = hessian(lambda x, y: x**3 * y**2, (0, 1))(2.0, 3.0)
    assert (xx, xy, yx, yy) == (108.0, 72.0, 72.0, 16.0)


def test_the_hessian_of_an_array():
    x = RNG.normal(size=5)
    assert_allclose(hessian(orbit)(x, 2), second_partials(orbit, x, 2), atol=1e-8)


def test_levels_are_not_confused():
    @njit
    def product(y, x):
        return x * y * y

    @njit
    def outer(x):
        return x * grad(product)(x, x) + jacfwd(product, argnums=1)(x, x)

    assert (outer(2.0), grad(outer)(2.0), grad(grad(outer))(2.0)) == (20.0, 28.0, 26.0)


def test_vmap_of_a_gradient():
    for count in (0, 1, 5, 19):
        batch = P * RNG.uniform(0.5, 1.5, (count, 3))
        expected = np.reshape([partials(misfit, p, TIMES) for p in batch], (count, 3))
        assert_allclose(vmap(grad(misfit), (0, None))(batch, TIMES), expected, rtol=1e-12)


def test_vmap_axes_tuples_and_shapes_that_depend_on_data():
    def f(x, pair):
        return x[x > -100] * pair[0], pair[1] + x[0]

    a, scales = RNG.normal(size=(3, 4)), np.arange(4.0)
    scaled, first = vmap(f, (-1, (0, None)), (1, 0))(a, (scales, 2))
    assert_allclose(scaled, a * scales)
    assert_allclose(first, a[0] + 2)
    a[0, 2] = -200
    with pytest.raises(ValueError, match="different shapes"):
        vmap(f, (-1, (0, None)), (1, 0))(a, (scales, 2))
    with pytest.raises(ValueError, match="different lengths"):
        vmap(f, (-1, (0, None)), (1, 0))(a, (scales[:3], 2))
    with pytest.raises(TypeError, match="axis 0 of float64"):
        vmap(f)(a, (1.0, 2))


def test_the_gradient_of_a_vmap_inside_njit():
    jitted = njit(misfit)

    @njit
    def total(batch, times):
        return vmap(jitted, in_axes=(0, None))(batch, times).sum()

    batch = P * RNG.uniform(0.5, 1.5, (6, 3))
    assert total(batch, TIMES) == pytest.approx(sum(misfit(p, TIMES) for p in batch))
    assert_allclose(grad(total)(batch, TIMES), [partials(misfit, p, TIMES) for p in batch])


def test_lists_of_numbers_count_as_vectors():
    found = jacobian(lambda y: [y[0] * y[1], 3 * y[1]])([2.0, 5.0])
    assert_allclose(found, np.array([[5.0, 2], [0, 3]]), strict=True)
    with pytest.raises(TypeError, match="at least one argument"):
        jacfwd(orbit, ())(P, 1)


def test_each_item_adds_to_an_array_that_all_share():
    def f(x, totals, amounts):
        for k in range(len(totals)):
            totals[k] += np.exp(amounts[k])
        for _ in range(30):
            x = np.sin(x)
        return x

    totals = np.zeros(40)
    vmap(f, (0, None, None))(TIMES, totals, np.zeros(40))
    assert_allclose(totals, len(TIMES))


def test_vmap_refuses_to_write_to_what_another_argument_holds():
    def f(after, before):
        after[0] = np.exp(before[0])

    rows = np.zeros((12, 1))
    with pytest.raises(UnsupportedError, match="`after` and `before` share memory"):
        vmap(f)(rows[1:], rows[:-1])


def test_vmap_shares_the_defaults_that_it_is_left():
    def f(x, scale=2.0):
        return x * scale

    assert_allclose([vmap(f)(P), vmap(f, (0,))(P), vmap(f)(P, scale=P)], [2 * P, 2 * P, P * P])


def test_vmap_over_records():
    bodies = np.array([(1.0, 2.0), (3.0, 4.0)], [("mass", float), ("speed", float)])
    assert_allclose(vmap(lambda body: body.mass * body.speed)(bodies), [2, 12])


def test_an_inner_derivative_is_compiled_only_for_those_who_call_it():
    slope = grad(lambda x: x**3)
    twice = njit(lambda x: 2 * slope(x))
    assert (grad(slope)(2.0), grad(twice)(2.0), slope.signatures) == (12, 24, [])
    assert twice(2.0) == 24
