import gc

import numpy as np
import pytest
from models import RNG, TIMES, P, decay, misfit, orbit, partials, smooth
from numba import njit
from numba.core.runtime import _nrt_python, rtsys
from numba.typed import List
from numpy.testing import assert_allclose

from enzyme_numba import UnsupportedError, grad, vjp, vmap


@pytest.mark.parametrize("f", [orbit, smooth, lambda x, n: np.exp(x), lambda x, n: x[::-1]])
def test_a_pullback_outlasts_its_arguments_and_its_result(f):
    x = RNG.normal(size=6)
    given, after, expected = x.copy(), x.copy(), partials(f, x, 3)
    value, pullback = vjp(f, given, 3)
    assert_allclose(value, f(after, 3))
    assert_allclose(given, after)
    given[:] = value[:] = np.nan
    for cotangent in RNG.normal(size=(3, 6)):
        kept = cotangent.copy()
        (found,) = pullback(cotangent)
        assert_allclose(found, kept @ expected, rtol=1e-12)
        assert_allclose(cotangent, kept)


def test_constant_arguments_are_saved_unless_they_stay():
    times, weights = TIMES.copy(), RNG.normal(size=9)
    expected = weights @ partials(decay, P, TIMES)
    _, safe = vjp(decay, P, times, argnums=0)
    _, trusting = vjp(decay, P, times, argnums=0, overwritten=())
    assert_allclose(trusting(weights), expected)
    times[:] = 0
    assert_allclose(safe(weights), expected)
    assert trusting(weights)[1] == 0


def test_arrays_in_a_list_may_change_too():
    rows = List([np.arange(3.0)])
    _, pullback = vjp(lambda x, rows: x * rows[0], P, rows, argnums=0)
    rows[0][:] = 9
    assert_allclose(pullback(np.ones(3)), [0, 1, 2])


def test_one_cotangent_for_each_argument_with_floats():
    value, pullback = vjp(lambda n, p, t: n * misfit_jitted(p, t), 2, P, TIMES)
    dp, dt = pullback(0.5)
    assert value == pytest.approx(2 * misfit(P, TIMES))
    assert_allclose(dp, partials(misfit, P, TIMES))
    assert_allclose(dt, partials(lambda t: misfit(P + 0j, t), TIMES))


misfit_jitted, orbit_jitted = njit(misfit), njit(orbit)


def test_tuples_and_aux():
    _, pullback, aux = vjp(lambda x, s: ((x * s, 1, s * s), x[0]), P, 3.0, has_aux=True)
    dx, ds = pullback((np.ones(3, np.float32), None, 2))
    assert (list(dx), ds, aux) == ([3, 3, 3], pytest.approx(P.sum() + 12), P[0])
    with pytest.raises(ValueError, match="the cotangent has the wrong shape"):
        pullback((np.ones(4), None, 2.0))


def test_inside_njit_and_under_a_gradient():
    @njit
    def twice(x, weights):
        _, pullback = vjp(orbit_jitted, x, 2)
        return np.sum(pullback(weights)[0] * pullback(x)[0])

    def reference(x, weights):
        step = np.eye(3) * 1e-5
        slopes = np.transpose([orbit(x + h, 2) - orbit(x - h, 2) for h in step]) / 2e-5
        return (weights @ slopes) @ (x @ slopes)

    weights = RNG.normal(size=3)
    assert twice(P, weights) == pytest.approx(reference(P, weights))
    assert_allclose(grad(twice)(P, weights), partials(reference, P, weights), rtol=1e-7)
    pullback = vjp(orbit_jitted, P, 2)[1]
    assert_allclose(njit(lambda g, w: g(w))(pullback, weights), pullback(weights))


def test_dropping_a_pullback_frees_its_tape():
    def live():
        gc.collect()
        stats = rtsys.get_allocation_stats()
        return stats.mi_alloc - stats.mi_free

    vjp(orbit_jitted, P, 5)[1](P)
    _nrt_python.memsys_enable_stats()
    before, (_, pullback) = live(), vjp(orbit_jitted, P, 5)
    pullback(P)
    assert live() > before
    del pullback, _
    assert live() == before


def test_an_argument_that_is_left_out_has_no_cotangent_and_a_list_may_be_one():
    assert_allclose(vjp(lambda x, scale=2.0: x * scale, P)[1]([1.0, 0.0, 3.0]), [[2, 0, 6]])


@pytest.mark.parametrize("overwritten", [(2,), (True,)])
def test_overwritten_has_to_fit_the_arguments(overwritten):
    with pytest.raises(TypeError, match="there are 2 arguments"):
        vjp(decay, P, TIMES, overwritten=overwritten)


def test_a_pullback_under_vmap_and_in_a_closure():
    pullback, expected = vjp(decay, P, TIMES, argnums=0)[1], partials(decay, P, TIMES)
    assert_allclose(vmap(pullback)(np.eye(9)), expected)
    assert_allclose(njit(lambda weights: pullback(weights))(TIMES), TIMES @ expected)


def test_shadows_that_the_tape_holds_under_several_names():
    def cascade(rates, steps):
        before = np.ones_like(rates)
        for _ in range(steps):
            levels = rates.copy()
            for k in range(len(rates)):
                levels[np.int64(k * 0.5 + 11)] += np.sin(levels[k]) * before[k]
            before = levels
        return before

    rates, weights = RNG.normal(size=(2, 22))
    pullback = vjp(cascade, rates, 3)[1]
    assert_allclose(pullback(weights)[0], weights @ partials(cascade, rates, 3))
    with pytest.raises(UnsupportedError, match="tape was made outside"):
        grad(lambda weights, pullback: pullback(weights)[0][0])(weights, pullback)
