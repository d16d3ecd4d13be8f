"""Which loops of a function become which launches. Plain Python gives the expected results."""

import copy
import math

import numpy as np
import pytest
from numba import prange
from rewriting import numbers

from enzyme_numba import enzyme_jit, grad
from enzyme_numba.gpu import program
from enzyme_numba.gpu.devices import queue_class
from enzyme_numba.ir import ops
from enzyme_numba.passes.gpu import offload_searches

ONE, ROW, TILE, PRODUCT = (1, 1, 1), (256, 1, 1), (32, 8, 1), (16, 16, 1)


@pytest.fixture
def launches(generated, monkeypatch):
    """The shape of the block and the number of blocks, for each launch so far."""
    found, load = [], queue_class().load

    def load_and_count(kernel, fastmath):
        launch = load(kernel, fastmath)

        def counted(queue, x, y, z, *rest):
            found.append((kernel.block, x * y * z))
            launch(queue, x, y, z, *rest)

        return counted

    monkeypatch.setattr(queue_class(), "load", staticmethod(load_and_count))
    return found


@pytest.fixture
def run(launches):
    """Checks a call against plain Python, and returns its launches."""

    def checked(function, *args):
        ours, plain = copy.deepcopy(args), copy.deepcopy(args)
        launches.clear()
        found, expected = function(*ours), function.py_func(*plain)
        for x, y in zip((found, *ours), (expected, *plain)):
            if y is not None:
                np.testing.assert_allclose(x, y, rtol=1e-11, atol=1e-13)
        return list(launches)

    return checked


@pytest.fixture
def host_accesses(monkeypatch):
    """The loads and stores that the host makes of floats, each of which waits for the device."""
    found, host_source = [], program.host_source

    def noting(function):
        accesses = (op for op in function.body.find(ops.Access) if not ops.launch_around(op))
        found.extend(op for op in accesses if str(op.array.element_type) == "f64")
        return host_source(function)

    monkeypatch.setattr(program, "host_source", noting)
    return found


on_gpu = enzyme_jit(target="cuda")


def test_a_perfect_nest_is_one_launch_and_an_empty_one_is_none(run, generated):
    @on_gpu
    def weigh(x, out):
        total = 0.0
        for i in range(x.shape[0]):
            for j in range(x.shape[1]):
                for k in range(x.shape[2]):
                    out[i, j, k] += x[i, j, k] * (i - j + k)
                    total += x[i, j, k]
        return total

    assert run(weigh, numbers(7, 15, 3), numbers(7, 15, 3, seed=1)) == [(ROW, 2)]
    assert run(weigh, numbers(7, 0, 3), numbers(7, 0, 3)) == []
    assert generated()[0].atomics == 1  # That of the sum.


@pytest.mark.parametrize(("extra", "block"), [(0, ROW), (1, ONE)], ids=["apart", "overlapping"])
def test_rows_of_a_flat_array_are_independent_unless_they_overlap(run, extra, block):
    @on_gpu
    def fill(x, out):
        rows, width = x.shape
        for i in range(rows):
            for j in range(width + extra):
                out[i * width + j] = i - j

    assert run(fill, numbers(9, 5), np.zeros(46)) == [(block, 1)]


def test_a_recurrence_runs_on_one_thread(run):
    @on_gpu
    def smooth(x):
        x[0] *= 2.0
        for i in range(1, len(x)):
            x[i] += 0.5 * x[i - 1]

    assert run(smooth, numbers(300)) == [(ONE, 1)]


def test_a_distance_that_is_known_only_at_run_time_chooses_the_version(run):
    @on_gpu
    def shift(x, n, by):
        for i in range(n):
            x[i + max(by, 0)] = 2.0 * x[i]

    assert run(shift, numbers(40), 20, 20) == [(ROW, 1)]
    assert run(shift, numbers(40), 20, 3) == [(ONE, 1)]


@pytest.mark.parametrize(("loop", "block"), [(prange, ROW), (range, ONE)])
def test_only_prange_promises_that_scattered_stores_do_not_collide(run, loop, block):
    @on_gpu
    def scatter(x, places, out):
        for i in loop(len(x)):
            out[places[i]] = x[i]

    assert run(scatter, numbers(9), np.arange(9)[::-1].copy(), np.zeros(9)) == [(block, 1)]


@pytest.mark.parametrize(("dtype", "block"), [(np.int64, ROW), (np.int8, ONE)])
def test_colliding_additions_need_a_type_that_has_atomics(run, dtype, block):
    @on_gpu
    def count(places, counts):
        for i in range(len(places)):
            counts[places[i]] += 1

    assert run(count, np.arange(50) % 3, np.zeros(3, dtype)) == [(block, 1)]


def test_time_steps_stay_on_the_host_unless_each_is_tiny(run, host_accesses):
    @on_gpu
    def relax(x, steps):
        scale = 1.0
        for _ in range(steps):
            norm = 0.0
            for i in range(len(x)):
                x[i] = math.sin(x[i] * scale)
                norm += x[i] ** 2
            scale = scale / math.sqrt(norm) + 1.0
        return scale

    assert run(relax, numbers(300), 3).count((ROW, 2)) == 3
    assert {block for block, _ in run(relax, numbers(4), 3)} == {ONE}
    assert len(host_accesses) == 1  # That of the result.


def test_the_host_waits_for_a_number_that_steers_it(run):
    @on_gpu
    def shrink(x):
        rounds = 0
        while np.sum(x * x) > 20.0:
            x *= np.cos(x)
            rounds += 1
        return rounds

    assert (ROW, 2) in run(shrink, numbers(300))


def test_a_few_long_rows_are_launched_one_by_one(run):
    @on_gpu
    def norms(x, out):
        for i in range(x.shape[0]):
            total = 0.0
            for j in range(x.shape[1]):
                total += math.exp(x[i, j])
            out[i] = math.log(total)

    assert run(norms, numbers(2, 600), np.zeros(2)).count((ROW, 3)) == 2
    assert run(norms, numbers(300, 2), np.zeros(300)) == [(ROW, 2)]


@pytest.mark.parametrize(("reach", "count"), [(0, 1), (1, 2)], ids=["own", "neighbour"])
def test_neighbouring_loops_fuse_unless_points_need_each_other(run, reach, count):
    @on_gpu
    def twice(x, y, z):
        for i in range(len(x) - 1):
            for j in range(x.shape[1]):
                y[i, j] = 2.0 * x[i, j]
        for i in range(len(x) - 1):
            for j in range(x.shape[1]):
                z[i, j] = y[i + reach, j] + 1.0

    assert run(twice, *(numbers(21, 20, seed=k) for k in range(3))) == [(ROW, 2)] * count


def test_a_sum_reaches_the_next_kernel_without_the_host(run, host_accesses):
    centred = on_gpu(lambda x: x - np.sqrt(np.sum(x * x)))
    assert run(centred, numbers(300)) == [(ROW, 2)] * 2
    assert not host_accesses


def test_the_adjoint_of_a_stencil_runs_in_tiles(launches):
    def roughness(u):
        total = 0.0
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                total += (u[i - 1, j] + u[i + 1, j] - u[i, j - 1] * u[i, j + 1]) ** 2
        return total

    u = numbers(12, 37)
    np.testing.assert_allclose(grad(roughness, target="cuda")(u), grad(roughness)(u), atol=1e-13)
    assert launches == [(TILE, 4)]


def test_a_shared_search_keeps_the_first_of_equals_and_ignores_nans(run, monkeypatch):
    monkeypatch.setattr(offload_searches, "ROUNDS", (16, 4))

    @on_gpu
    def highest(x):
        best, where = -np.inf, -1
        for i in range(x.shape[0]):
            for j in range(x.shape[1]):
                if x[i, j] > best:
                    best, where = x[i, j], i * x.shape[1] + j
        return best, where

    x = numbers(37, 2)
    x[[9, 10, 30], 1], x[[0, 12, 36], 0] = 5.0, np.nan
    assert run(highest, x).count((ROW, 1)) == 2
    assert {block for block, _ in run(highest, x[:3].copy())} == {ONE}


def test_products_are_tiled_and_a_long_sum_is_split(run):
    product = on_gpu(lambda a, b: a.T @ b)
    assert run(product, numbers(3, 70), numbers(3, 2)) == [(PRODUCT, 2)]
    assert run(product, numbers(260, 2), numbers(260, 3)) == [(PRODUCT, 2)]
    assert run(product, numbers(0, 2), numbers(0, 2)) == [(PRODUCT, 1)]


def test_each_of_many_small_products_gets_a_thread(run):
    @on_gpu
    def squares(x, out):
        for i in range(len(x)):
            out[i] = x[i] @ x[i]

    assert run(squares, numbers(5, 2, 2), np.zeros((5, 2, 2))) == [(ROW, 1)]
