"""Loops that are reversed from snapshots, by request or because their tape is too large."""

import ctypes
import functools
import math
import random
import re
import tracemalloc

import numpy as np
import pytest
from numba import njit, prange
from numba.extending import register_jitable
from references import assert_derivatives, differences

from enzyme_numba import (
    UnsupportedError,
    available_memory,
    budget,
    checkpointed,
    enzyme_jit,
    grad,
    jvp,
    value_and_grad,
    vjp,
)
from enzyme_numba.frontend.ruled_calls import Rule, RuledFunction

LENGTHS = [(0, 2), (1, 1), (2, 1), (7, 1), (7, 2), (7, 7), (7, 50), (23, 3)]


def numbers(*shape):
    return np.random.default_rng(1).uniform(0.2, 0.8, shape)


def carried_numbers(x, n, k):
    y, total, flips = x[0], 0.0, 0
    for t in checkpointed(range(1, 2 * n, 2), snapshots=k):
        y = math.sin(y * x[1] + 0.1 * t)
        if y > 0.5:
            flips += 1
        total += y * flips
    return total + y


def swapped_arrays(c, traces, n, k):
    old, now, new = np.zeros(len(c)), c.copy(), np.zeros(len(c))
    for t in checkpointed(range(n), k):
        for i in range(1, len(c) - 1):
            new[i] = 2 * now[i] - old[i] + c[i] ** 2 * (now[i - 1] - 2 * now[i] + now[i + 1])
        traces[t] += new[2]
        old, now, new = now, new, old
    return np.sum(traces**2) + now[1]


def written_arguments(u, rate, n, k):
    for _ in checkpointed(range(n), k):
        for i in range(len(u)):
            u[i] = math.sin(u[i] + rate[i] * u[i - 1])
    u[0] *= u[1]
    rate[1] = 3.0
    return u[0] + u[2]


def renewed_arrays(x, n, k):
    u = before = x
    for t in checkpointed(range(n), k):
        if t % 3 != 1:
            before, u = u, np.sin(u) + 0.3 * before * x
    return np.sum(u * before)


def renewed_and_changed(x, n, k):
    u = x.copy()
    for t in checkpointed(range(n), k):
        u[0] = math.cos(u[-1] * u[0])
        if t % 2:
            u = np.concatenate((np.sin(u), u[:1]))
    u[1] *= u[0]
    return u.sum()


def nested(x, n, k):
    u = x.copy()
    for _ in range(2 + n // 20):
        for t in checkpointed(range(n), k):
            for _ in checkpointed(range(t % 4)):
                u[0], u[1] = math.sin(u[1]), u[0] * x[2] + 0.5
    return u[0] * u[1]


@pytest.mark.parametrize(
    ("f", "arrays", "argnums"),
    [
        (carried_numbers, [2], (0,)),
        (swapped_arrays, [6, 23], (0, 1)),
        (written_arguments, [4, 4], (0, 1)),
        (renewed_arrays, [3], (0,)),
        (renewed_and_changed, [3], (0,)),
        (nested, [3], (0,)),
    ],
    ids=lambda x: getattr(x, "__name__", ""),
)
def test_state_of_every_kind(f, arrays, argnums):
    for n, k in LENGTHS:
        assert_derivatives(f, (*map(numbers, arrays), n, k), argnums, modes=["reverse"])


def test_a_read_only_first_state_is_never_restored(tmp_path):
    def f(rate, u):
        for _ in checkpointed(range(9), 2):
            new = np.empty(len(u))
            for i in range(len(u)):
                new[i] = math.sin(u[i] * rate + u[i - 1])
            u = new
        return u[0]

    np.save(tmp_path / "u.npy", numbers(4))
    u = np.asarray(np.load(tmp_path / "u.npy", mmap_mode="r"))
    assert grad(f)(0.5, u) == pytest.approx(along_ones(f, 0.5, u))


def test_elsewhere_it_is_the_range():
    assert checkpointed(range(3), snapshots=2) == range(3)
    args = numbers(2), 7, 2
    assert njit(carried_numbers)(*args) == pytest.approx(carried_numbers(*args))
    assert_derivatives(carried_numbers, args, modes=["forward"])
    for f in (carried_numbers, value_and_grad(carried_numbers, (0,))):
        with pytest.raises(ValueError, match="at least one snapshot"):
            f(numbers(2), 7, 0)


def test_second_derivatives():
    def f(x):
        u = x.copy()
        for _ in checkpointed(range(int(x[0] * 0) + 6), 2):
            u[0], u[1] = math.sin(u[1]), u[0] * u[1]
        return u[0] + u[1]

    first, x, v = grad(f), numbers(2), np.array([1.0, -2.0])

    def slope(x):
        return np.sum(first(x) * v)

    expected = differences(slope, (x,), 0)
    np.testing.assert_allclose(jvp(first, (x,), (v,))[1], expected, rtol=1e-6)
    np.testing.assert_allclose(grad(slope)(x), expected, rtol=1e-6)


@pytest.mark.parametrize(
    "steps", [register_jitable(lambda x, k: x), checkpointed], ids=["taped", "checkpointed"]
)
def test_a_pullback_knows_that_swapped_arrays_overlap(steps):
    def f(c, n):
        now, new = c.copy(), np.zeros(len(c))
        first = now
        for _ in steps(range(n), 3):
            for i in range(1, len(c)):
                new[i] = c[i] * now[i] + 0.5 * first[i - 1]
            now, new = new, now
        return now

    c = numbers(70)
    value, pullback = vjp(f, c, 11)
    for weights in (c, 1 - c):
        expected = differences(lambda c: f(c, 11) @ weights, (c,), 0)
        np.testing.assert_allclose(pullback(weights)[0], expected, rtol=1e-6, atol=1e-8)
    np.testing.assert_allclose(value, f(c, 11))


def test_the_fewest_steps_run_again():
    runs = []
    note = ctypes.CFUNCTYPE(None)(lambda: runs.append(1))

    def count(x):
        note()
        return x

    counted = RuledFunction(count, Rule(lambda args, result, tangents: tangents[0]))

    def f(x, n, k):
        for _ in checkpointed(range(n), k):
            x = math.sin(counted(x))
        return x

    @functools.cache
    def fewest(n, k):
        """Untaped runs, by trying every place for the next snapshot."""
        if n == 1 or k == 1:
            return n * (n - 1) // 2
        return min(m + fewest(m, k) + fewest(n - m, k - 1) for m in range(1, n))

    for n, k in [(1, 1), (9, 1), (10, 3), (35, 4), (100, 2), (100, 7), (20, 20)]:
        runs.clear()
        grad(f)(0.5, n, k)
        # The first run has to go to the end, so the way to the last step is made twice.
        assert 0 < len(runs) - n - fewest(n, k) <= (n if k == 1 else n // k + 1)


def peak_of(f, *args):
    """The result, and the most bytes that a second call holds at once."""
    f(*args)
    tracemalloc.start()
    try:
        return f(*args), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_outputs_are_not_in_the_snapshots():
    derivative, traces = value_and_grad(swapped_arrays, (0, 1)), np.zeros(100_000)
    _, peak = peak_of(derivative, numbers(6), traces, len(traces), 30)
    assert peak < 4 * traces.nbytes


def test_steps_print_and_draw_once(capsys):
    @njit
    def seed():
        np.random.seed(3)
        random.seed(4)

    @njit
    def next_draws():
        return np.random.normal(), random.random()

    def noisy(x, n):
        for t in checkpointed(range(n), 2):
            print(t)
            x = x * (1 + 0.1 * np.random.normal() + 0.1 * random.random())
        return x + np.random.random() * 0

    seed()
    expected = njit(noisy)(2.0, 9), next_draws(), capsys.readouterr().out
    seed()
    value, slope = value_and_grad(noisy)(2.0, 9)
    assert (pytest.approx(value), next_draws(), capsys.readouterr().out) == expected
    assert slope == pytest.approx(value / 2)


def test_a_step_can_raise():
    with pytest.raises(IndexError):
        value_and_grad(swapped_arrays, (0, 1))(numbers(6), np.zeros(5), 9, 2)


def test_a_generator_object_is_refused():
    def f(x, generator):
        for _ in checkpointed(range(50)):
            x = math.sin(x) * generator.random()
        return x

    with pytest.raises(UnsupportedError, match=r"(?s)cannot checkpoint.*generator.random"):
        grad(f)(1.0, np.random.default_rng())


# Without `checkpointed`


def diffusion(c, n):
    u = np.sin(c)
    for _ in range(n):
        u = u + 0.001 * c * np.cos(u)
    return np.sum(u * u)


def along_ones(f, x, *rest):
    """The derivative in the direction of all ones, from plain Python."""
    return (f(x + 1e-6, *rest) - f(x - 1e-6, *rest)) / 2e-6


def test_a_tape_stays_within_its_limit():
    derivative, c = grad(diffusion, tape_limit=400_000), numbers(500)
    versions = len(budget._versions)
    assert derivative(c, 3).sum() == pytest.approx(along_ones(diffusion, c, 3))
    assert len(budget._versions) == versions + 1
    gradient, peak = peak_of(derivative, c, 2000)
    assert gradient.sum() == pytest.approx(along_ones(diffusion, c, 2000))
    assert peak < 1_000_000  # The whole tape would take 16 MB.

    in_jit = njit(lambda c, n: derivative(c, n))
    np.testing.assert_array_equal(in_jit(c, 2000), gradient)
    with pytest.raises(MemoryError, match="snapshots of this loop need"):
        in_jit(numbers(30_000), 2000)


def test_inner_loops_follow_and_the_limit_is_inherited():
    @enzyme_jit(tape_limit=20_000)
    def shots(x, count, n):
        y = x
        for _ in range(count):
            for _ in range(n):
                y = math.sin(y) * 1e-4 * x + y
        return y

    slope, peak = peak_of(shots.grad, 0.7, 3, 10_000)
    assert slope == pytest.approx(along_ones(shots.py_func, 0.7, 3, 10_000))
    assert peak < 40_000


def test_the_default_limit_is_half_of_the_available_memory(monkeypatch):
    def orbit(x, n):
        y = x
        for _ in range(n):
            y = y * y * 0.5 + x
        return y

    monkeypatch.setattr(budget, "available_memory", lambda: 60 << 20)
    slope, peak = peak_of(grad(orbit), 0.3, 10**7)
    assert slope == pytest.approx(1 / math.sqrt(1 - 2 * 0.3))
    assert peak < 1 << 20


def until_done(x, n):
    y, t = x, 0.0
    while t < n:
        y, t = math.sin(y) + x, t + 1
    return y


def growing_in_threads(x, n):
    total = 0.0
    for i in prange(64):
        y, t = x + i, 0.0
        while t < n:
            y, t = math.sin(y) + x, t + 1
        total += y
    return total


def sized_by_a_draw(x, n):
    y = x
    for _ in range(n + np.random.randint(1)):
        y = math.sin(y) + x
    return y


@pytest.mark.parametrize(
    ("f", "line", "advice"),
    [
        (until_done, "while t < n", "no `break`"),
        (growing_in_threads, "while t < n", "no `break`"),
        (sized_by_a_draw, "for _ in range", "checkpointed"),
    ],
)
def test_a_tape_that_cannot_shrink_is_an_error(f, line, advice):
    derivative = grad(f, tape_limit=100_000, parallel=f is growing_in_threads)
    assert derivative(0.5, 10) == pytest.approx(along_ones(f, 0.5, 10))
    with pytest.raises(MemoryError, match=rf"(?s)test_checkpoints.py:\d+: .*{line}.*{advice}") as e:
        derivative(0.5, 10**13)
    assert int(re.search(r"([\d,]+) bytes", str(e.value))[1].replace(",", "")) > 100_000


@pytest.mark.parametrize("limit", [0, -1, "1 GB", True, math.nan])
def test_a_limit_is_a_positive_number(limit):
    with pytest.raises(ValueError, match="tape_limit"):
        grad(diffusion, tape_limit=limit)


@pytest.mark.parametrize(
    ("listed", "folder", "names"),
    [
        ("0::/job/step", "job", ("memory.max", "memory.current", "inactive_file")),
        (
            "4:memory:/hidden",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
    ids=["version 2", "version 1"],
)
def test_a_container_limits_the_available_memory(tmp_path, monkeypatch, listed, folder, names):
    (tmp_path / folder).mkdir()
    (tmp_path / "own").write_text(f"1:cpu:/\n{listed}\n")
    for name, text in zip((*names[:2], "memory.stat"), ("5000\n", "3000\n", f"{names[2]} 500\n")):
        (tmp_path / folder / name).write_text(text)
    monkeypatch.setattr(available_memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(available_memory, "_ALL_GROUPS", tmp_path)
    assert available_memory.available_memory() == 2500
