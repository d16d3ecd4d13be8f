"""`np.linalg`, against finite differences along directions that have no symmetry."""

import numpy as np
import pytest
from numba import njit
from references import assert_derivatives, differences

from enzyme_numba import UnsupportedError, grad, jvp, value_and_grad

rng = np.random.default_rng(0)
SQUARE = rng.normal(size=(3, 3)) + 4 * np.eye(3)
TALL, WIDE = rng.normal(size=(5, 3)), rng.normal(size=(3, 4))
SINGULAR = np.array([[1.0, 2, 3], [2, 4, 6], [1, 0, 1]])
NEARLY_SINGULAR = np.arange(1, 10).reshape(3, 3) / 10


@njit
def mixed(x):
    """A number that depends on every element in its own way."""
    total = 0.0
    for k, element in enumerate(x.ravel()):
        total += np.sin(k + 1 + element)
    return total


def assert_gradient(f, *args):
    """Reverse mode alone is enough where it transposes the forward rule, and compiling is slow."""
    assert_derivatives(f, args, modes=["reverse"])


def assert_second_derivatives(f, a):
    """Forward over reverse, so both rules are also checked at first order."""
    direction, gradient = rng.normal(size=a.shape), grad(f)
    first, second = jvp(gradient, (a,), (direction,))
    np.testing.assert_allclose(first, differences(f, (a,), 0), atol=1e-7)
    expected = differences(lambda x: np.sum(jvp(gradient, (x,), (x,))[0] * direction), (a,), 0)
    np.testing.assert_allclose(second, expected, atol=1e-6)


def test_solve_in_a_loop_that_overwrites_its_arguments_and_its_result():
    def f(a, b, steps):
        for step in range(steps):
            if step != 1:
                b = np.linalg.solve(a, b)
            a[0, 1] *= 1 + b[0]
            b[2] = b[2] * b[1] + 1
        return mixed(b)

    assert_derivatives(f, (SQUARE, rng.normal(size=3), 4), (0, 1))


def test_solve_as_the_only_work_of_a_loop():
    def f(a):
        x = a[0].copy()
        for _ in range(3):
            x = np.linalg.solve(a, x)
        return mixed(x)

    assert_second_derivatives(f, SQUARE)


def test_reverse_mode_twice():
    gradient = grad(lambda a: np.linalg.inv(a)[0, 1] ** 2)
    expected = differences(lambda a: gradient(a)[1, 2], (SQUARE,), 0)
    np.testing.assert_allclose(grad(lambda a: gradient(a)[1, 2])(SQUARE), expected, atol=1e-9)


def test_solve_passes_on_a_cotangent_that_is_not_finite():
    gradient = grad(lambda b, a, scale: np.linalg.solve(a, b)[0] * scale)
    assert np.isnan(gradient(np.ones(3), SQUARE, np.inf)).all()
    with pytest.raises(np.linalg.LinAlgError):
        gradient(np.ones(3), np.zeros((3, 3)), 1.0)


def test_inverse_logarithm_of_determinant_and_power():
    def f(a):
        sign, logarithm = np.linalg.slogdet(-a)
        return mixed(np.linalg.inv(a)) + sign * logarithm + mixed(np.linalg.matrix_power(a, -5))

    assert_gradient(f, SQUARE)


def test_determinant_is_smooth_at_singular_matrices():
    def f(a):
        return np.linalg.det(a)

    for a in (SQUARE, SINGULAR, NEARLY_SINGULAR, np.eye(3), np.zeros((3, 3))):
        assert_second_derivatives(f, a)


def test_cholesky_reads_only_the_lower_triangle():
    def f(a):
        return mixed(np.linalg.cholesky(a))

    assert_second_derivatives(f, SQUARE)
    large, direction = rng.normal(size=(2, 150, 150)) + 40 * np.eye(150)
    expected = differences(lambda t: f(large + t * direction), (0.0,), 0)
    np.testing.assert_allclose(
        np.sum(jvp(grad(f), (large,), (large,))[0] * direction), expected, rtol=1e-6
    )


def test_single_precision():
    def f(a):
        return mixed(np.linalg.eigvalsh(a)) + mixed(np.linalg.inv(a))

    found = grad(f)(SQUARE.astype(np.float32))
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, differences(f, (SQUARE,), 0), atol=1e-5)


def test_eigh_reads_only_the_lower_triangle():
    def f(a):
        w, v = np.linalg.eigh(a)
        return mixed(w) + mixed(v * v)

    assert_derivatives(f, (SQUARE,))


def test_equal_eigenvalues_do_no_harm_if_the_vectors_are_not_used():
    assert_derivatives(lambda a: np.sum(np.linalg.eigvalsh(a) ** 2), (np.eye(3),))


def test_qr():
    def f(a):
        q, r = np.linalg.qr(a)
        return mixed(q) + mixed(r)

    for a in (SQUARE, TALL, WIDE):
        assert_gradient(f, a)


def test_svd():
    def f(a, full, used):
        u, s, vh = np.linalg.svd(a, full_matrices=full)
        return mixed(u[:, :used] ** 2) + mixed(s) + mixed(vh**2)

    for args in ((SQUARE, True, 3), (TALL, False, 3), (TALL, True, 3), (WIDE, True, 3)):
        assert_gradient(f, *args)
    assert np.isnan(value_and_grad(f, (0,))(TALL, True, 5)[1]).all()


def test_lstsq_at_full_and_at_truncated_rank():
    def f(a, b, rcond):
        x, residuals, rank, s = np.linalg.lstsq(a, b, rcond)
        return mixed(x) + mixed(residuals) + rank * mixed(s)

    for a in (TALL, WIDE):
        s = np.linalg.svd(a, compute_uv=False)
        for rcond in (1e-9, (s[1] + s[2]) / 2 / s[0]):
            assert_derivatives(f, (a, rng.normal(size=len(a)), rcond), (0, 1), modes=["forward"])


def test_pinv():
    assert_gradient(lambda a: mixed(np.linalg.pinv(a)), TALL)


def test_norms_and_condition_number():
    def f(a):
        of_vectors = np.linalg.norm(a[0]) + np.linalg.norm(a[1], 3)
        return of_vectors * np.linalg.norm(a) + np.linalg.norm(a, np.inf) + np.linalg.cond(a)

    assert_gradient(f, SQUARE)


def test_norm_of_extreme_vectors():
    gradient = grad(lambda x: np.linalg.norm(x))
    for scale in (1e-200, 1.0, 1e200):
        np.testing.assert_allclose(gradient(np.array([3.0, 4.0]) * scale), [0.6, 0.8])
    np.testing.assert_array_equal(gradient(np.zeros(2)), 0)


def test_complex_inverse_and_logarithm_of_determinant():
    def f(x, y):
        sign, logarithm = np.linalg.slogdet(x + 1j * y)
        return mixed(np.linalg.inv(x + 1j * y).imag) + sign.imag * logarithm

    assert_derivatives(f, (SQUARE, TALL[:3].copy()), (0, 1), modes=["reverse"])


def test_complex_factorisations_are_refused():
    with pytest.raises(
        UnsupportedError, match=r"test_linalg_rules.py:\d+: .*`cholesky` of a complex"
    ):
        grad(lambda a: np.linalg.cholesky(a + 0j)[0, 0].real)(SQUARE)


def test_a_refusal_names_the_call_and_not_its_inside():
    with pytest.raises(UnsupportedError, match="cannot differentiate `eigvals`"):
        grad(lambda a: np.linalg.eigvals(a)[0])(SQUARE)
