"""Time Jacobians, Hessians, pullbacks and batches beside JAX's, on one core.

python benchmarks/modes/run.py
"""

import os
import sys
import timeit
from statistics import geometric_mean

os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

import jax
import loops
import loops_jax
import numpy as np
from numba import njit

import enzyme_numba
from enzyme_numba import BatchDuplicated, Duplicated, Forward, autodiff

PROGRAMS, BATCH = ["volatility", "oscillators"], 32


def seconds(call):
    count = max(timeit.Timer(call).autorange()[0] // 5, 1)
    return min(timeit.repeat(call, number=count, repeat=5)) / count


def tasks(ad, f, loss):
    """Functions of `(x, data, direction, cotangent, batch)`, from either library."""
    ours = ad is enzyme_numba
    columns, rows, curvature = ad.jacfwd(f), ad.jacrev(f), ad.hessian(loss)
    batched = ad.vmap(ad.grad(loss), (0, None))
    product = (
        ad.hvp(loss)
        if ours
        else lambda x, v, data: jax.jvp(lambda x: jax.grad(loss)(x, data), (x,), (v,))[1]
    )

    def pull_back(x, data, cotangent):
        _, pullback = ad.vjp(f, x, data, argnums=0) if ours else jax.vjp(lambda x: f(x, data), x)
        return pullback(cotangent) if ours else pullback(cotangent)[0]

    return {
        "jacfwd": lambda x, data, v, w, batch: columns(x, data),
        "jacrev": lambda x, data, v, w, batch: rows(x, data),
        "hessian": lambda x, data, v, w, batch: curvature(x, data),
        "hvp": lambda x, data, v, w, batch: product(x, v, data),
        "vjp": lambda x, data, v, w, batch: pull_back(x, data, w),
        "vmap(grad)": lambda x, data, v, w, batch: batched(batch, data),
    }


def speed_ups(name, only):
    f, peer, rng = getattr(loops, name), getattr(loops_jax, name), np.random.default_rng(1)
    ours = tasks(enzyme_numba, f, njit(lambda x, data: np.sum(f(x, data) ** 2)))
    theirs = tasks(jax, peer, lambda x, data: (peer(x, data) ** 2).sum())
    for task in only or ours:
        compiled = jax.jit(theirs[task])
        for large in (False, True):
            x, data = loops.inputs(name, large)
            seeds = rng.normal(size=x.shape), rng.normal(size=f(x, data).shape)
            args = x, data, *seeds, x * rng.uniform(0.9, 1.1, (BATCH, len(x)))
            on_device = jax.device_put(args)
            expected = np.asarray(compiled(*on_device))
            np.testing.assert_allclose(ours[task](*args), expected, atol=1e-9 * abs(expected).max())
            own = seconds(lambda: ours[task](*args))
            other = seconds(lambda: compiled(*on_device).block_until_ready())
            size = "large" if large else "small"
            figures = f"{own * 1e3:.3f} | {other * 1e3:.3f} | {other / own:.2f}"
            print(f"| {name} | {task} | {size} | {figures} |", flush=True)
            yield other / own


def cost_of_width(name, large):
    (x, data), push = loops.inputs(name, large), autodiff(Forward, getattr(loops, name))
    directions = np.random.default_rng(2).normal(size=(8, len(x)))
    one, eight = Duplicated(x, directions[0]), BatchDuplicated(x, directions)
    np.testing.assert_allclose(push(eight, data)[0], push(one, data))
    return seconds(lambda: push(eight, data)) / seconds(lambda: push(one, data))


if __name__ == "__main__":
    print("| Program | Derivative | Size | Ours, ms | JAX, ms | Speed-up |")
    print("| --- | --- | --- | --- | --- | --- |")
    found = [ratio for name in PROGRAMS for ratio in speed_ups(name, sys.argv[1:])]
    print(f"| Geometric mean | | | | | {geometric_mean(found):.2f} |")
    for name in PROGRAMS:
        small, large = (cost_of_width(name, large) for large in (False, True))
        print(f"Width 8 over width 1, {name}: {small:.2f} small, {large:.2f} large")
