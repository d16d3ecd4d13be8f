"""Where each pass on kernels fires and where it must not. The derivative is checked either way."""

import math

import numpy as np
import pytest
from launches import check, integers, numbers, positive
from numba import cuda, float64

from enzyme_numba import Const, Duplicated, Reverse, UnsupportedError, autodiff


@pytest.fixture
def reverse(generated):
    """Checks reverse mode, and gives the kernels that it made."""

    def run(function, *args, **options):
        check(cuda.jit(function), *args, modes=[Reverse], **options)
        return generated()

    return run


# Convergence


def test_a_uniform_loop_keeps_its_plain_barriers(reverse):
    def smooth(x, steps):
        t = cuda.threadIdx.x
        for _ in range(steps[cuda.blockIdx.x]):
            new = x[cuda.blockIdx.x, t - 1] * x[cuda.blockIdx.x, t]
            cuda.syncthreads()
            x[cuda.blockIdx.x, t] = new
            cuda.syncthreads()

    assert (
        "syncthreads_count" not in reverse(smooth, (2, 4), numbers(2, 4), np.arange(2, 4))[-1].text
    )


def test_threads_that_leave_a_loop_early_go_along(reverse):
    def scale(x, out):
        tile, t = cuda.shared.array(8, float64), cuda.threadIdx.x
        for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
            tile[t] = x[i]
            cuda.syncthreads()
            out[i] = tile[0] * tile[t]
            cuda.syncthreads()

    assert "syncthreads_count" in reverse(scale, (2, 8), numbers(29), numbers(29))[-1].text


def test_a_barrier_under_two_returns(reverse):
    def masked(x, keep, out):
        tile, t = cuda.shared.array(8, float64), cuda.threadIdx.x
        if t >= x.size:
            return
        tile[t] = x[t] ** 2
        if t > 0 and not keep[t]:
            return
        cuda.syncthreads()
        out[t] = tile[0] * tile[t // 2]

    reverse(masked, (1, 8), numbers(7), integers(2, 7, dtype=bool), numbers(7))


def test_barriers_in_both_arms_need_the_block_to_agree():
    @cuda.jit
    def mirror(x, choice, out):
        tile, t = cuda.shared.array(4, float64), cuda.threadIdx.x
        tile[t] = x[t]
        if choice[t]:
            cuda.syncthreads()
            out[t] = tile[3 - t] ** 2
        else:
            cuda.syncthreads()
            out[t] = tile[t - 1] ** 3

    check(mirror, (1, 4), numbers(4), np.ones(4, bool), numbers(4), modes=[Reverse])
    x, out = (Duplicated(numbers(4), numbers(4)) for _ in range(2))
    with pytest.raises(UnsupportedError, match="others at another"):
        autodiff(Reverse, mirror)[1, 4](x, np.arange(4) < 2, out)


# Private updates


def by_grid_stride(x, out, places):
    for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
        out[i] = x[i] ** 2


def by_rows_of_a_flat_array(x, out, places):
    i, n = cuda.grid(1), places.size // 8
    for k in range(n):
        out[i * n + k] = x[i * n + k] ** 2


def by_overlapping_rows(x, out, places):
    i, n = cuda.grid(1), places.size // 8
    for k in range(n):
        out[i * n + k] = x[i * (n - 1) + k] ** 2


def by_pairs(x, out, places):
    out[cuda.grid(1)] = x[cuda.grid(1) // 2] ** 2


def by_the_same_place_in_each_block(x, out, places):
    out[cuda.grid(1)] = x[cuda.threadIdx.x] ** 2


def by_a_table(x, out, places):
    out[cuda.grid(1)] = x[places[cuda.grid(1)]] ** 2


@pytest.mark.parametrize(
    ("function", "collides"),
    [
        (by_grid_stride, False),
        (by_rows_of_a_flat_array, False),
        (by_overlapping_rows, True),
        (by_pairs, True),
        (by_the_same_place_in_each_block, True),
        (by_a_table, True),
    ],
)
def test_atomics_remain_only_where_threads_collide(reverse, function, collides):
    (kernel,) = reverse(function, (2, 4), numbers(24), numbers(24), integers(3, 24))
    assert bool(kernel.atomics) == collides


# Sums in blocks and warps


@pytest.mark.parametrize("block", [64, 48, 5])
def test_a_block_adds_once_to_a_uniform_address(reverse, block):
    def scale(x, w, out):
        for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
            out[i] = w[0] * x[i]

    (kernel,) = reverse(scale, (2, block), Const(numbers(200)), numbers(1), numbers(200))
    assert "shfl" in kernel.ptx
    assert "in_step" not in kernel.text


def test_a_sum_that_is_read_later_does_not_wait_for_the_end(reverse):
    def normalise(x, total):
        i = cuda.grid(1)
        cuda.atomic.add(total, cuda.blockIdx.x, x[i])
        cuda.syncthreads()
        x[i] /= total[cuda.blockIdx.x]

    reverse(normalise, (2, 32), positive(64), positive(2))


def test_a_warp_adds_once_in_each_iteration_while_it_is_in_step(reverse):
    def polynomial(x, degrees, coefficients, out):
        i = cuda.grid(1)
        for k in range(degrees[i]):
            out[i] += coefficients[k] * math.sin(k * x[i])

    args = Const(numbers(64)), 2 + integers(4, 64), numbers(5), numbers(64)
    assert "in_step" in reverse(polynomial, (1, 64), *args)[-1].text


def test_lanes_with_addresses_of_their_own_do_not_shuffle(reverse):
    (kernel,) = reverse(by_a_table, (1, 32), numbers(32), numbers(32), integers(5, 32))
    assert "shfl" not in kernel.ptx


def test_a_thread_makes_the_additions_that_it_goes_on_to_read(reverse):
    def turn(points, places, steps):
        k = places[cuda.grid(1)]
        for _ in range(steps):
            x, y = points[k, 0], points[k, 1]
            points[k, 0], points[k, 1] = x * y, math.sin(x + y)

    reverse(turn, (1, 32), numbers(32, 2), np.argsort(numbers(32)), 3)


# Gathers


def five_points(u, out):
    i, j = cuda.grid(2)
    if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
        out[i, j] = u[i, j] * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


def every_other_row(u, out):
    i, j = cuda.grid(2)
    if 2 * i + 2 < u.shape[0] and j < u.shape[1]:
        out[i, j] = u[2 * i, j] * u[2 * i + 1, j] * u[2 * i + 2, j]


@pytest.mark.parametrize(("function", "gathers"), [(five_points, True), (every_other_row, False)])
def test_a_stencil_gathers_from_its_neighbours(reverse, function, gathers):
    (kernel,) = reverse(function, ((2, 2), (7, 5)), numbers(13, 9), numbers(13, 9))
    assert ("shared_buffer" in kernel.text) == gathers


# Tiles


@pytest.mark.parametrize(("length", "swaps"), [(8, True), (6, False)])
def test_a_loop_over_a_whole_tile_needs_no_atomics(reverse, length, swaps):
    def interact(x, out):
        tile, t = cuda.shared.array(8, float64), cuda.threadIdx.x
        own = x[cuda.grid(1)]
        tile[t] = own
        cuda.syncthreads()
        total = 0.0
        for k in range(length):
            total += math.sin(tile[k] * own)
        out[cuda.grid(1)] = total

    (kernel,) = reverse(interact, (2, 8), numbers(16), numbers(16))
    assert ("atomic_add" not in kernel.text) == swaps


@pytest.mark.parametrize(("feeds_back", "has_tape"), [(False, False), (True, True)])
def test_tiles_are_filled_again_or_else_restored(reverse, feeds_back, has_tape):
    def sweep(x, out):
        tile, t = cuda.shared.array(8, float64), cuda.threadIdx.x
        own, total = out[t], 0.0
        for row in range(x.shape[0]):
            tile[t] = x[row, t] + total if feeds_back else x[row, t]
            cuda.syncthreads()
            for k in range(8):
                total += 0.1 * math.sin(tile[k] * own)
            cuda.syncthreads()
        out[t] = total

    (kernel,) = reverse(sweep, (1, 8), numbers(5, 8), numbers(8))
    assert kernel.text.count("sub_buffer") == has_tape


# Memory for threads


def iterate(x, steps):
    i = cuda.grid(1)
    for _ in range(steps):
        x[i] += 0.3 * math.sin(x[i])


def iterate_ten_times(x, steps):
    i = cuda.grid(1)
    for _ in range(10):
        x[i] += 0.3 * math.sin(x[i])


def iterate_until_large(x, steps):
    i = cuda.grid(1)
    while x[i] < steps:
        x[i] += math.sin(x[i]) ** 2 + 0.1


@pytest.mark.parametrize(
    ("function", "launches", "buffer"),
    [
        (iterate_ten_times, 1, "local_buffer"),
        (iterate, 1, "sub_buffer"),
        (iterate_until_large, 2, "sub_buffer"),
    ],
)
def test_a_tape_is_local_or_sized_by_the_host_or_measured(reverse, function, launches, buffer):
    kernels = reverse(function, (5, 3), numbers(15), 9, tape_limit=500)
    assert len(kernels) == launches
    assert buffer in kernels[-1].text


def test_waves_cover_a_grid_with_several_axes(reverse):
    def iterate_in_space(x, steps):
        point = cuda.grid(3)
        for _ in range(steps):
            x[point] += 0.3 * math.sin(x[point])

    reverse(iterate_in_space, ((3, 2, 2), (2, 1, 2)), numbers(6, 2, 4), 7, tape_limit=1200)


@cuda.jit(device=True)
def horner(x, degree):
    if degree <= 0:
        return x
    return x * math.sin(horner(x, degree - 1)) + 1


def test_recursion_gets_a_stack_and_reports_a_full_one():
    @cuda.jit
    def evaluate(x, degree):
        i = cuda.grid(1)
        x[i] = horner(x[i], degree + i)

    check(evaluate, (1, 4), numbers(4), 2, modes=[Reverse], tape_limit=1 << 24)
    x = Duplicated(numbers(4), numbers(4))
    with pytest.raises(MemoryError, match="tape_limit"):
        autodiff(Reverse, evaluate, tape_limit=1 << 24)[1, 4](x, 10_000)
