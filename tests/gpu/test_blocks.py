"""Kernels whose threads work together through shared memory and warps, in both modes."""

import math

import numpy as np
import pytest
from launches import check, integers, numbers, positive
from numba import cuda, float32, float64

from enzyme_numba import Reverse

FULL = 0xFFFFFFFF
TILE = 4


@cuda.jit(device=True)
def warp_sum(value):
    distance = 16
    while distance > 0:
        value += cuda.shfl_xor_sync(FULL, value, distance)
        distance //= 2
    return value


def test_a_tree_reduction():
    @cuda.jit
    def product(x, out):
        partial, t = cuda.shared.array(16, float64), cuda.threadIdx.x
        i = cuda.grid(1)
        partial[t] = x[i] if i < x.size else 1.0
        cuda.syncthreads()
        step = cuda.blockDim.x // 2
        while step > 0:
            if t < step:
                partial[t] *= partial[t + step]
            cuda.syncthreads()
            step //= 2
        if t == 0:
            out[cuda.blockIdx.x] = partial[0]

    check(product, (3, 16), 0.5 + positive(41), numbers(3))


def test_a_return_before_the_barriers():
    @cuda.jit
    def total(x, out):
        partial, t = cuda.shared.array(8, float64), cuda.threadIdx.x
        i = cuda.grid(1)
        if i >= x.size:
            return
        partial[t] = x[i] ** 2
        cuda.syncthreads()
        step = 1
        while step < cuda.blockDim.x:
            if t % (2 * step) == 0 and i + step < x.size:
                partial[t] += math.sin(partial[t + step])
            step *= 2
            cuda.syncthreads()
        if t == 0:
            cuda.atomic.add(out, 0, partial[0])

    check(total, (3, 8), numbers(21), numbers(1))


def test_a_tiled_matrix_product(generated):
    @cuda.jit
    def matmul(a, b, c):
        left = cuda.shared.array(shape=(TILE, TILE), dtype=float32)
        right = cuda.shared.array(shape=(TILE, TILE), dtype=float32)
        x, y = cuda.grid(2)
        tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
        total = float32(0.0)
        for i in range((a.shape[1] + TILE - 1) // TILE):
            left[ty, tx] = 0
            right[ty, tx] = 0
            if y < a.shape[0] and tx + i * TILE < a.shape[1]:
                left[ty, tx] = a[y, tx + i * TILE]
            if x < b.shape[1] and ty + i * TILE < b.shape[0]:
                right[ty, tx] = b[ty + i * TILE, x]
            cuda.syncthreads()
            for j in range(TILE):
                total += left[ty, j] * right[j, tx]
            cuda.syncthreads()
        if y < c.shape[0] and x < c.shape[1]:
            c[y, x] = total

    a, b, c = (numbers(*shape, dtype=np.float32) for shape in [(6, 9), (9, 7), (6, 7)])
    check(matmul, ((2, 2), (TILE, TILE)), a, b, c)
    assert not any(kernel.uses_float64 for kernel in generated())


def test_unset_parts_of_tiles_do_not_spoil_a_product():
    @cuda.jit
    def matmul(a, b, c):
        x, y = cuda.grid(2)
        left = cuda.shared.array((8, 8), float64)
        if y < a.shape[0]:
            left[y, x] = a[y, x]
        right = cuda.shared.array((8, 8), float64)
        if x < b.shape[1]:
            right[y, x] = b[y, x]
        cuda.syncthreads()
        total = 0.0
        for j in range(8):
            total += left[y, j] * right[j, x]
        if y < c.shape[0] and x < c.shape[1]:
            c[y, x] = total

    check(matmul, (1, (8, 8)), numbers(6, 8), numbers(8, 7), numbers(6, 7), modes=[Reverse])


def test_tiled_bodies():
    @cuda.jit
    def attract(position, mass, force):
        tile = cuda.shared.array((8, 3), float64)
        i, t = cuda.grid(1), cuda.threadIdx.x
        x, y, fx, fy = position[i, 0], position[i, 1], 0.0, 0.0
        for start in range(0, mass.size, 8):
            tile[t, 0], tile[t, 1] = position[start + t, 0], position[start + t, 1]
            tile[t, 2] = mass[start + t]
            cuda.syncthreads()
            for j in range(8):
                dx, dy = tile[j, 0] - x, tile[j, 1] - y
                pull = tile[j, 2] / (dx * dx + dy * dy + 0.1) ** 1.5
                fx += pull * dx
                fy += pull * dy
            cuda.syncthreads()
        force[i, 0], force[i, 1] = fx, fy

    check(attract, (3, 8), numbers(24, 2), positive(24), numbers(24, 2))


def test_a_convolution_with_a_halo():
    @cuda.jit
    def convolve(x, taps, out):
        tile = cuda.shared.array(32 + 4, float64)
        i, t = cuda.grid(1), cuda.threadIdx.x
        tile[t + 2] = x[i] if i < x.size else 0.0
        if t < 2:
            tile[t] = x[i - 2] if i >= 2 else 0.0
            tile[t + 34] = x[i + 32] if i + 32 < x.size else 0.0
        cuda.syncthreads()
        if i < x.size:
            total = 0.0
            for k in range(5):
                total += taps[k] * tile[t + k]
            out[i] = math.tanh(total)

    check(convolve, (3, 32), numbers(77), numbers(5), numbers(77))


def test_time_steps_in_dynamic_shared_memory():
    @cuda.jit
    def burgers(u, rate, steps):
        memory = cuda.shared.array(0, float64)
        t, n = cuda.threadIdx.x, cuda.blockDim.x
        now, then = memory[:n], memory[n : 2 * n]
        now[t] = u[cuda.blockIdx.x, t]
        cuda.syncthreads()
        for _ in range(steps):
            then[t] = now[t] + rate * now[t] * (now[(t + 1) % n] - now[t - 1])
            cuda.syncthreads()
            now, then = then, now
        u[cuda.blockIdx.x, t] = now[t]

    check(burgers, (2, 7, 0, 2 * 7 * 8), numbers(2, 7), 0.3, 5)


def test_time_steps_in_global_memory():
    @cuda.jit
    def heat(u, rate, steps):
        i = cuda.threadIdx.x + 1
        for _ in range(steps):
            new = u[i] + rate * u[i] * (u[i - 1] - 2 * u[i] + u[i + 1])
            cuda.syncthreads()
            u[i] = new
            cuda.syncthreads()

    check(heat, (1, 10), numbers(12), 0.2, 6)


def test_a_scan():
    @cuda.jit
    def running_product(x):
        values, t = cuda.shared.array(12, float64), cuda.threadIdx.x
        values[t] = x[cuda.grid(1)]
        offset = 1
        while offset < x.size // cuda.gridDim.x:
            cuda.syncthreads()
            earlier = values[t - offset] if t >= offset else 1.0
            cuda.syncthreads()
            values[t] *= earlier
            offset *= 2
        x[cuda.grid(1)] = values[t]

    check(running_product, (2, 12), 0.5 + positive(24))


def test_a_bitonic_sort():
    @cuda.jit
    def sort(x, n):
        keys, t = cuda.shared.array(16, float64), cuda.threadIdx.x
        keys[t] = x[t]
        cuda.syncthreads()
        size = 2
        while size <= n:
            gap = size // 2
            while gap > 0:
                other = t ^ gap
                if other > t and (keys[t] > keys[other]) == (t & size == 0):
                    keys[t], keys[other] = keys[other], keys[t]
                cuda.syncthreads()
                gap //= 2
            size *= 2
        x[t] = keys[t] ** 2

    check(sort, (1, 16), numbers(16), 16)


def test_a_histogram_in_shared_memory():
    @cuda.jit
    def histogram(labels, weights, out):
        bins, t = cuda.shared.array(6, float64), cuda.threadIdx.x
        if t < 6:
            bins[t] = 0
        cuda.syncthreads()
        for i in range(cuda.grid(1), labels.size, cuda.gridsize(1)):
            cuda.atomic.add(bins, labels[i], math.exp(weights[i]))
        cuda.syncthreads()
        if t < 6:
            cuda.atomic.add(out, t, bins[t] ** 2)

    check(histogram, (2, 16), integers(6, 90, dtype=np.uint8), numbers(90), numbers(6))


def test_sweeps_until_the_whole_block_agrees():
    @cuda.jit
    def jacobi(source, out):
        u, t = cuda.shared.array(8, float64), cuda.threadIdx.x
        u[t] = 0
        cuda.syncthreads()
        while True:
            new = 0.2 * math.sin(u[t - 1] + u[(t + 1) % 8]) + source[cuda.grid(1)]
            moving = cuda.syncthreads_or(abs(new - u[t]) > 1e-3)
            u[t] = new
            cuda.syncthreads()
            if not moving:
                break
        out[cuda.grid(1)] = u[t]

    check(jacobi, (3, 8), numbers(24), numbers(24), tape_limit=3000)


def test_softmax_by_shuffles():
    @cuda.jit
    def softmax(x, out):
        row, lane = cuda.grid(1) // 32, cuda.laneid
        if row >= x.shape[0]:
            return
        top = -math.inf
        for k in range(lane, x.shape[1], 32):
            top = max(top, x[row, k])
        for distance in (16, 8, 4, 2, 1):
            top = max(top, cuda.shfl_down_sync(FULL, top, distance))
        top, total = cuda.shfl_sync(FULL, top, 0), 0.0
        for k in range(lane, x.shape[1], 32):
            total += math.exp(x[row, k] - top)
        total = warp_sum(total)
        for k in range(lane, x.shape[1], 32):
            out[row, k] = math.exp(x[row, k] - top) / total

    check(softmax, (2, 64), numbers(3, 45), numbers(3, 45))


def test_layer_norm_over_two_warps():
    @cuda.jit(device=True)
    def block_sum(value):
        partial = cuda.shared.array(2, float64)
        value = warp_sum(value)
        cuda.syncthreads()
        if cuda.laneid == 0:
            partial[cuda.threadIdx.x // cuda.warpsize] = value
        cuda.syncthreads()
        return partial[0] + partial[1]

    @cuda.jit
    def layer_norm(x, gain, out):
        row, t = cuda.blockIdx.x, cuda.threadIdx.x
        centred = x[row, t] - block_sum(x[row, t]) / 64
        out[row, t] = gain[t] * centred / math.sqrt(block_sum(centred**2) / 64 + 1e-5)

    check(layer_norm, (2, 64), numbers(2, 64), numbers(64), numbers(2, 64))


@pytest.mark.parametrize("block", [32, (8, 8)])
def test_shuffles_and_votes(block):
    @cuda.jit
    def mix(x, sources, out):
        i = cuda.threadIdx.y * cuda.blockDim.x + cuda.threadIdx.x
        value = x[i]
        before = cuda.shfl_up_sync(FULL, value, 3)
        if cuda.laneid >= 3:
            value *= before
        value += math.sin(cuda.shfl_sync(FULL, value, sources[i]))
        out[i] = value * cuda.popc(cuda.ballot_sync(FULL, value > 0))

    check(mix, (1, block), numbers(64), integers(32, 64, dtype=np.int32), numbers(64))
