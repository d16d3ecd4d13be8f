import math
from types import SimpleNamespace

import numpy as np
import pytest
from numba import cuda

from enzyme_numba import Active, Duplicated, Reverse, Tape, UnsupportedError, autodiff

N, STEPS = 20, 5
RNG = np.random.default_rng(0)
START, SPEED, WEIGHTS = RNG.normal(size=N), RNG.uniform(0.2, 0.6, N), RNG.normal(size=N)


def slopes(function, x):
    """By complex steps, which are exact."""
    x = np.asarray(x)
    steps = np.eye(x.size).reshape(-1, *x.shape) * 1e-30j
    return np.reshape([function(x + step).imag * 1e30 for step in steps], x.shape)


def assert_slopes(gradient, function, x):
    found = gradient.copy_to_host() if hasattr(gradient, "copy_to_host") else gradient
    np.testing.assert_allclose(found, slopes(function, x), rtol=1e-11, atol=1e-13)


@cuda.jit
def diffuse(u, speed, out, dt):
    i = cuda.grid(1)
    if 0 < i < u.size - 1:
        out[i] = u[i] + dt * speed[i] * (u[i - 1] - 2 * u[i] + u[i + 1])
    elif i < u.size:
        out[i] = u[i]


@cuda.jit
def relax(u):
    i = cuda.grid(1)
    if i < u.size:
        u[i] = math.sin(u[i])


@cuda.jit
def add_squares(u, total):
    i = cuda.grid(1)
    if i < u.size:
        cuda.atomic.add(total, 0, u[i] ** 2)


def diffused(u, speed, dt, steps=STEPS):
    for _ in range(steps):
        u = u + dt * speed * np.pad(np.diff(u, 2), 1)
    return u


def simulate(u, speed, dt):
    spare = cuda.device_array(N)
    for _ in range(STEPS):
        diffuse[1, 32](u, speed, spare, dt)
        u, spare = spare, u
    return u


def test_swapped_buffers_and_an_active_number():
    u, speed, dt = cuda.to_device(START), cuda.to_device(SPEED), Active(0.7)
    with Tape(u, speed, dt) as tape:
        final = simulate(u, speed, dt)
    np.testing.assert_allclose(final.copy_to_host(), diffused(START, SPEED, 0.7))
    for _ in range(2):
        du, dspeed, ddt = tape.gradient(final, WEIGHTS)
        assert_slopes(du, lambda x: WEIGHTS @ diffused(x, SPEED, 0.7), START)
        assert_slopes(dspeed, lambda x: WEIGHTS @ diffused(START, x, 0.7), SPEED)
        assert_slopes(ddt, lambda x: WEIGHTS @ diffused(START, SPEED, x), 0.7)


def test_only_what_is_overwritten_and_needed_is_saved():
    u, speed = cuda.to_device(START), cuda.to_device(SPEED)
    with Tape(u) as linear:
        final = simulate(u, speed, 0.7)
    assert linear.saved_bytes == 0
    assert_slopes(linear.gradient(final)[0], lambda x: diffused(x, SPEED, 0.7).sum(), START)
    with Tape(speed) as tape:
        simulate(u, speed, 0.7)
    assert tape.saved_bytes == (STEPS - 1) * START.nbytes


@cuda.jit
def advance(history, t):
    i = cuda.grid(1)
    if i < history.shape[1]:
        history[(t + 1) % len(history), i] = math.sin(history[t % len(history), i])


@pytest.mark.parametrize(("rows", "saves"), [(STEPS + 1, False), (2, True)], ids=["all", "ring"])
def test_a_history_is_saved_only_when_its_rows_are_reused(rows, saves):
    history = cuda.to_device(np.tile(START, (rows, 1)))
    with Tape(history[0]) as tape:
        for t in range(STEPS):
            advance[1, 32](history, t)

    def reference(x):
        for _ in range(STEPS):
            x = np.sin(x)
        return x.sum()

    assert_slopes(tape.gradient(history[STEPS % rows])[0], reference, START)
    assert (tape.saved_bytes > 0) == saves


def test_copies_fills_and_updates_in_place():
    u, kept, total = cuda.to_device(START), cuda.device_array((2, N)), cuda.to_device(np.ones(1))
    with Tape(u) as tape:
        relax[1, 32](u)
        kept[:] = u
        u[3] = 0.5
        relax[1, 32](u)
        kept[1].copy_to_device(u)
        u.copy_to_device(WEIGHTS)
        total[0] = 0
        for array in (kept[0], kept[1], u):
            add_squares[1, 32](array, total)

    def reference(x):
        first = np.sin(x)
        second = np.sin(np.where(np.arange(N) == 3, 0.5, first))
        return np.sum(first**2 + second**2 + WEIGHTS**2)

    np.testing.assert_allclose(total[0], reference(START))
    assert_slopes(tape.gradient(total)[0], reference, START)


def test_arrays_may_change_before_the_backward_pass():
    u, total = cuda.to_device(START), cuda.to_device(np.zeros(1))
    with Tape(u) as tape:
        add_squares[1, 32](u, total)
    autodiff(Reverse, relax)[1, 32](Duplicated(u, cuda.to_device(START)))
    u.copy_to_device(WEIGHTS)
    np.testing.assert_allclose(tape.gradient(total)[0].copy_to_host(), 2 * START)


def test_several_targets_and_a_constant_from_the_host():
    u, out = cuda.to_device(START), cuda.device_array(N)
    with Tape(u) as tape:
        speed = SPEED.copy()
        diffuse[1, 32](u, speed, out, 0.7)
        speed[:] = 0
        relax[1, 32](u)
    (found,) = tape.gradient((out, u), (WEIGHTS, 2.0))
    assert_slopes(
        found, lambda x: WEIGHTS @ diffused(x, SPEED, 0.7, 1) + 2 * np.sin(x).sum(), START
    )


def test_a_detour_through_the_host_is_refused():
    u = cuda.to_device(START)
    with Tape(u) as tape:
        np.testing.assert_array_equal(tape.peek(u), START)
        relax[1, 32](u)
        u.copy_to_host()
        with pytest.raises(UnsupportedError, match=r"test_tape.py:\d+: this takes values out of"):
            relax[1, 32](u)


def test_mistakes_are_named():
    u = cuda.to_device(START)
    with pytest.raises(TypeError, match="device array of floats, not ndarray"):
        Tape(START)
    with Tape(u) as tape:
        with pytest.raises(UnsupportedError, match="writes to a host array"):
            add_squares[1, 32](u, np.zeros(1))
        with pytest.raises(ValueError, match="one of the sources"):
            diffuse[1, 32](u, u, cuda.device_array(N), Active(0.1))
        with pytest.raises(UnsupportedError, match="cannot follow a derivative"):
            autodiff(Reverse, relax)[1, 32](Duplicated(u, cuda.to_device(START)))
        with pytest.raises(RuntimeError, match="nested"), Tape(u):
            pass
    with pytest.raises(ValueError, match="no recorded launch"):
        tape.gradient(cuda.to_device(START))
    with pytest.raises(ValueError, match="shape"):
        tape.gradient(u, np.ones(N + 1))


def test_a_tensor_that_was_changed_behind_its_back_is_noticed():
    u, total = cuda.to_device(START), cuda.to_device(np.zeros(1))
    interface = getattr(u, "__cuda_array_interface__", None) or u.__array_interface__
    tensor = SimpleNamespace(__cuda_array_interface__=interface, _version=0)
    with Tape(tensor) as tape:
        add_squares[1, 32](tensor, total)
    np.testing.assert_allclose(tape.gradient(total)[0].copy_to_host(), 2 * START)
    tensor._version += 1
    with pytest.raises(RuntimeError, match="PyTorch has changed"):
        tape.gradient(total)
