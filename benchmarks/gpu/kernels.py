"""The problems as plain `numba.cuda` kernels in float32, with their launch configurations."""

import math

from numba import cuda, float32
from problems import SOFTENING

THREADS, TILE = 256, 16


@cuda.jit
def elementwise(x, gate, out):
    i = cuda.grid(1)
    if i < x.size:
        opening = float32(1) / (float32(1) + math.exp(-gate[i]))
        out[i] = math.tanh(x[i]) * gate[i] * opening


@cuda.jit
def stencil(before, now, speed, after):
    j, i = cuda.grid(2)
    if 0 < i < now.shape[0] - 1 and 0 < j < now.shape[1] - 1:
        around = now[i - 1, j] + now[i + 1, j] + now[i, j - 1] + now[i, j + 1]
        curvature = around - float32(4) * now[i, j]
        after[i, j] = float32(2) * now[i, j] - before[i, j] + speed[i, j] * curvature
    elif i < now.shape[0] and j < now.shape[1]:
        after[i, j] = 0


@cuda.jit
def nbody(position, mass, acceleration):
    i = cuda.grid(1)
    if i < mass.size:
        ax = ay = az = float32(0)
        for j in range(mass.size):
            dx = position[j, 0] - position[i, 0]
            dy = position[j, 1] - position[i, 1]
            dz = position[j, 2] - position[i, 2]
            squared = dx * dx + dy * dy + dz * dz + float32(SOFTENING)
            strength = mass[j] / (squared * math.sqrt(squared))
            ax += strength * dx
            ay += strength * dy
            az += strength * dz
        acceleration[i, 0] = ax
        acceleration[i, 1] = ay
        acceleration[i, 2] = az


@cuda.jit
def matmul(a, b, c):
    a_tile = cuda.shared.array((TILE, TILE), float32)
    b_tile = cuda.shared.array((TILE, TILE), float32)
    column, row = cuda.grid(2)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    total = float32(0)
    for start in range(0, a.shape[1], TILE):
        a_tile[y, x] = b_tile[y, x] = 0
        if row < a.shape[0] and start + x < a.shape[1]:
            a_tile[y, x] = a[row, start + x]
        if column < b.shape[1] and start + y < b.shape[0]:
            b_tile[y, x] = b[start + y, column]
        cuda.syncthreads()
        for k in range(TILE):
            total += a_tile[y, k] * b_tile[k, x]
        cuda.syncthreads()
    if row < c.shape[0] and column < c.shape[1]:
        c[row, column] = total


@cuda.jit
def lookup(x, table, out):
    i = cuda.grid(1)
    if i < x.size:
        k = int(x[i])
        blend = x[i] - float32(k)
        out[i] = table[k] + blend * (table[k + 1] - table[k])


@cuda.jit
def scatter(position, charge, mesh):
    p = cuda.grid(1)
    if p < charge.size:
        i, j = int(position[p, 0]), int(position[p, 1])
        u, v = position[p, 0] - float32(i), position[p, 1] - float32(j)
        one = float32(1)
        cuda.atomic.add(mesh, (i, j), charge[p] * (one - u) * (one - v))
        cuda.atomic.add(mesh, (i, j + 1), charge[p] * (one - u) * v)
        cuda.atomic.add(mesh, (i + 1, j), charge[p] * u * (one - v))
        cuda.atomic.add(mesh, (i + 1, j + 1), charge[p] * u * v)


def configuration(name, shape):
    """For a first input of this shape."""
    if name in ("stencil", "matmul"):
        block = (32, 8) if name == "stencil" else (TILE, TILE)
        return tuple(-(-length // size) for length, size in zip(shape[::-1], block)), block
    return -(-shape[0] // THREADS), THREADS
