"""The problems rewritten for JAX."""

import os
from functools import partial

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import jax.numpy as jnp
import numpy as np
from contender import Job
from problems import SOFTENING


def elementwise(problem, x, gate):
    return jnp.tanh(x) * gate * jax.nn.sigmoid(gate)


def stencil(problem, start, speed):
    inside = np.pad(np.ones(np.subtract(start.shape, 2), bool), 1)

    def step(state, _):
        before, now = state
        padded = jnp.pad(now, 1)
        around = padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]
        return (now, jnp.where(inside, 2 * now - before + speed * (around - 4 * now), 0)), None

    return jax.lax.scan(step, (start, start), length=problem.steps, unroll=True)[0][1]


def nbody(problem, position, mass):
    @jax.checkpoint
    def pulls(x, y, z, mass):
        gaps = [column[None, :] - column[:, None] for column in (x, y, z)]
        strength = mass * jax.lax.rsqrt(sum(gap * gap for gap in gaps) + SOFTENING) ** 3
        return [jnp.sum(strength * gap, axis=1) for gap in gaps]

    return jnp.stack(pulls(*position.T, mass), axis=1)


def matmul(problem, a, b):
    return jnp.matmul(a, b, precision="highest")


def lookup(problem, x, table):
    k = x.astype(jnp.int32)
    low, high = (table.at[index].get(mode="promise_in_bounds") for index in (k, k + 1))
    return low + (x - k) * (high - low)


def scatter(problem, position, charge):
    cell = position.astype(jnp.int32)
    (i, j), (u, v) = cell.T, (position - cell).T
    mesh = jnp.zeros(problem.cotangent.shape, charge.dtype)
    for row, row_weight in ((i, 1 - u), (i + 1, u)):
        for column, weight in ((j, 1 - v), (j + 1, v)):
            mesh = mesh.at[row, column].add(charge * row_weight * weight, mode="promise_in_bounds")
    return mesh


def jobs(name, problem):
    @jax.jit
    def gradient(cotangent, *inputs):
        value, pullback = jax.vjp(partial(globals()[name], problem), *inputs)
        return [value, *pullback(cotangent)]

    args = jax.device_put([problem.cotangent, *problem.inputs])
    return {"jax": Job(lambda: jax.block_until_ready(gradient(*args)), lambda: None, np.asarray)}
