"""Kernels whose threads work alone, in both modes."""

import cmath
import math

import numpy as np
import pytest
from launches import check, integers, numbers, positive
from numba import cuda, float32, float64, int32, uint32
from numba.cuda import libdevice
from numba.cuda.random import (
    xoroshiro128p_dtype,
    xoroshiro128p_normal_float64,
    xoroshiro128p_uniform_float32,
)

from enzyme_numba import Const, Reverse

WEIGHTS = np.array([0.25, 0.5, -0.125, 0.375])


def generators(count):
    return integers(2**62, 2 * count, dtype=np.uint64).view(xoroshiro128p_dtype)


@cuda.jit(device=True)
def cross(a, b):
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def test_a_grid_stride_loop_with_active_scalars():
    @cuda.jit
    def axpy(a, b, x, y):
        for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
            y[i] = a * x[i] + math.sin(b * y[i])

    check(axpy, (2, 48), 0.7, -1.3, numbers(250), numbers(250, seed=1))


def test_a_stencil_on_a_three_dimensional_grid():
    @cuda.jit
    def diffuse(u, out, rate):
        i, j, k = cuda.grid(3)
        if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1 and 0 < k < u.shape[2] - 1:
            around = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
            around += u[i, j, k - 1] + u[i, j, k + 1]
            out[i, j, k] = u[i, j, k] + rate * (around - 6 * u[i, j, k]) * u[i, j, k]

    check(diffuse, ((2, 2, 2), (4, 4, 4)), numbers(7, 6, 5), numbers(7, 6, 5), 0.1)


def test_periodic_neighbours_in_a_block_of_odd_shape():
    @cuda.jit
    def advect(u, out):
        i, j = cuda.grid(2)
        n, m = u.shape
        if i >= n or j >= m:
            return
        out[i, j] = u[i - 1, j] * u[(i + 1) % n, j] + u[i, j - 1] * u[i, (j + 1) % m]

    check(advect, ((2, 2), (7, 5)), numbers(11, 8), numbers(11, 8))


def test_a_matrix_product():
    @cuda.jit
    def matmul(a, b, c):
        i, j = cuda.grid(2)
        if i < c.shape[0] and j < c.shape[1]:
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            c[i, j] = total

    check(matmul, ((2, 1), (8, 8)), numbers(13, 5), numbers(5, 8), numbers(13, 8))


def test_a_sparse_product_with_narrow_indices():
    @cuda.jit
    def csr_product(starts, columns, entries, x, y):
        row = cuda.grid(1)
        if row < y.size:
            y[row] = 0
            for k in range(starts[row], starts[row + 1]):
                y[row] += entries[k] * x[columns[k]]

    starts = np.sort(integers(60, 21, dtype=np.int32))
    columns = integers(9, 60, dtype=np.uint32)
    check(csr_product, (4, 5), starts, columns, numbers(60), numbers(9), numbers(20))


@pytest.mark.parametrize("tape_limit", [None, 2000], ids=["one wave", "several waves"])
def test_newton_iterations_of_unknown_number(tape_limit):
    @cuda.jit
    def kepler(mean, eccentricity, out):
        i = cuda.grid(1)
        if i < out.size:
            angle = mean[i]
            error = 1.0
            while abs(error) > 1e-13:
                error = angle - eccentricity * math.sin(angle) - mean[i]
                angle -= error / (1 - eccentricity * math.cos(angle))
            out[i] = angle

    check(kepler, (5, 8), 3 * numbers(37), 0.6, numbers(37), tape_limit=tape_limit)


def test_ray_marching_with_a_break():
    @cuda.jit(device=True)
    def distance(x, y, z, spheres):
        nearest = math.inf
        for s in spheres:
            gap = math.sqrt((x - s[0]) ** 2 + (y - s[1]) ** 2 + (z - s[2] - 3) ** 2) - 0.7
            nearest = min(nearest, gap)
        return nearest

    @cuda.jit
    def march(spheres, depth):
        i, j = cuda.grid(2)
        t = 0.0
        for _ in range(40):
            step = distance(t * (i - 3) / 8, t * (j - 2) / 8, t, spheres)
            if step < 1e-3 or t > 6:
                break
            t += 0.9 * step
        depth[i, j] = t

    check(march, ((2, 2), (3, 2)), numbers(3, 3), numbers(6, 4), tape_limit=5000)


def test_loops_of_unknown_length_inside_each_other():
    @cuda.jit
    def settle(x, out):
        for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
            value, total = x[i], 0.0
            while total < 3:
                term = value
                while term > 0.05:
                    total += math.sin(term)
                    term *= 0.6
                value = math.sqrt(value)
            out[i] = total

    check(settle, (2, 4), positive(19), numbers(19))


def test_local_and_constant_arrays():
    @cuda.jit
    def filter_twice(x, out):
        weights, window = cuda.const.array_like(WEIGHTS), cuda.local.array(4, float64)
        i = cuda.grid(1)
        for k in range(4):
            window[k] = x[i + k]
        for step in range(x.size - out.size + 3):
            total = 0.0
            for k in range(4):
                total += weights[k] * window[k]
            window[step % 4] = math.tanh(total)
        out[i] = window[0] * window[3]

    check(filter_twice, (2, 5), numbers(13), numbers(10))


def test_device_functions_with_rows_and_tuples():
    @cuda.jit(device=True)
    def normalise(row, scale=2.0):
        length = math.sqrt(row[0] ** 2 + row[1] ** 2 + row[2] ** 2)
        for k in range(len(row)):
            row[k] *= scale / length

    @cuda.jit
    def normals(a, b, out):
        i = cuda.grid(1)
        if i < len(out):
            out[i, 0], out[i, 1], out[i, 2] = cross(a[i], b[i, :])
            normalise(out[i])

    check(normals, (9, 1), numbers(7, 3), numbers(7, 3, seed=1), numbers(7, 3))


def test_a_histogram_with_soft_bins():
    @cuda.jit
    def splat(x, weights, bins, counts):
        for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
            place = (x[i] + 1) * 3
            k = int(place)
            cuda.atomic.add(bins, k, weights[i] * (k + 1 - place))
            cuda.atomic.sub(bins, k + 1, weights[i] * (k - place))
            cuda.atomic.add(counts, k, 1)

    check(splat, (2, 32), numbers(150), positive(150), numbers(7), np.zeros(7, np.int32))


def test_a_loss_summed_by_atomics():
    @cuda.jit
    def logistic(w, x, labels, loss):
        i = cuda.grid(1)
        if i < x.shape[0]:
            score = 0.0
            for k in range(w.size):
                score += w[k] * x[i, k]
            cuda.atomic.add(loss, 0, math.log1p(math.exp(-labels[i] * score)))

    check(logistic, (2, 64), numbers(5), numbers(100, 5), Const(numbers(100)), numbers(1))


def test_monte_carlo_advances_its_generators_once():
    @cuda.jit
    def price(states, spot, volatility, steps, out):
        i = cuda.grid(1)
        s = spot
        for _ in range(steps):
            s *= math.exp(volatility * xoroshiro128p_normal_float64(states, i))
            if xoroshiro128p_uniform_float32(states, i) < 0.2:
                s *= 0.9
        cuda.atomic.add(out, 0, max(s - 0.8, 0.0))

    check(price, (2, 8), generators(16), 1.0, 0.2, 6, numbers(1), tolerance=1e-5)


def test_a_trial_run_leaves_the_generators_alone():
    @cuda.jit
    def wander(states, x):
        i = cuda.grid(1)
        while xoroshiro128p_uniform_float32(states, i) < 0.8:
            x[i] += 0.3 * math.sin(x[i])

    check(wander, (3, 4), generators(12), numbers(12), modes=[Reverse], tape_limit=600)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_numbers(dtype):
    @cuda.jit
    def orbit(c, z, shift, size):
        i = cuda.grid(1)
        w = z[i]
        for _ in range(5):
            w = 0.3 * w * w + c[i].conjugate() * shift
        z[i] = cmath.exp(w) / (w + 3j)
        cuda.atomic.add(size, i // 2, abs(w) + cmath.phase(w))

    c, z = numbers(12, dtype=dtype), numbers(12, dtype=dtype, seed=1)
    check(orbit, (3, 4), c, z, dtype(0.4 - 0.2j), numbers(12))


def test_float32_stays_float32(generated):
    @cuda.jit
    def gelu(x, scale, out):
        i = cuda.grid(1)
        if i < x.size:
            v = x[i] * scale
            gate = math.tanh(float32(0.8) * (v + float32(0.04) * v * v * v))
            out[i] = math.erf(v) * gate + math.pow(abs(v), scale) + math.atan2(v, scale)
            out[i] += math.sqrt(math.hypot(v, gate)) + math.log(math.cosh(v)) + math.asinh(v)

    x = numbers(50, dtype=np.float32)
    check(gelu, (2, 32), x, np.float32(1.7), x.copy())
    assert not any(kernel.uses_float64 for kernel in generated())


def test_libdevice():
    @cuda.jit
    def special(x, out):
        i = cuda.grid(1)
        sine, cosine = libdevice.sincos(x[i])
        out[i, 0] = sine * libdevice.rsqrt(x[i]) + libdevice.fma(cosine, x[i], sine)
        out[i, 1] = libdevice.normcdf(x[i]) * libdevice.erfinv(x[i]) + libdevice.sinpi(x[i])
        out[i, 2] = libdevice.exp10(x[i]) * libdevice.cbrt(x[i]) + libdevice.normcdfinv(x[i])

    check(special, (1, 8), positive(8), numbers(8, 3))


def test_an_explicit_signature_converts_scalars():
    @cuda.jit("void(float64[:], float64[:], float64, int32)")
    def power(x, out, scale, n):
        i = int32(cuda.threadIdx.x + cuda.blockIdx.x * cuda.blockDim.x)
        if uint32(i) < x.size:
            out[i] = scale * x[i] ** n

    check(power, (3, 4), numbers(10), numbers(10), 1.5, 3)


def test_a_scratch_argument_carries_derivatives():
    @cuda.jit
    def tridiagonal(diagonal, right, scratch):
        i, n = cuda.grid(1), diagonal.shape[1]
        scratch[i, 0] = 1 / (3 + diagonal[i, 0])
        right[i, 0] *= scratch[i, 0]
        for k in range(1, n):
            scratch[i, k] = 1 / (3 + diagonal[i, k] - scratch[i, k - 1])
            right[i, k] = (right[i, k] - right[i, k - 1]) * scratch[i, k]
        for k in range(n - 2, -1, -1):
            right[i, k] -= scratch[i, k] * right[i, k + 1]

    check(tridiagonal, (2, 3), numbers(6, 7), numbers(6, 7, seed=1), Const(np.zeros((6, 7))))


def test_one_array_as_input_and_output():
    @cuda.jit
    def multiply(x, y, out):
        i = cuda.grid(1)
        out[i] = x[i] * math.sin(y[i])

    x = numbers(10)
    check(multiply, (2, 5), x, x, x)


def test_threads_that_store_the_same_value():
    @cuda.jit
    def broadcast(x, out, last):
        i = cuda.grid(1)
        out[i] = x[i] * x[0]
        last[0] = x[1] ** 2

    check(broadcast, (2, 32), numbers(64), numbers(64), numbers(1))
