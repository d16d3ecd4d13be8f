"""Two loop programs, as they would be written for Numba. Each maps parameters to an array."""

import math

import numpy as np
from numba import njit


@njit
def volatility(weights, returns):
    """A variance that follows a weighted sum of past squared returns, sampled every so often."""
    order, stride = len(weights) - 2, len(returns) // 16
    out, variance = np.zeros(16), 1.0
    for t in range(order, len(returns)):
        drive = weights[0] + weights[1] * variance
        for lag in range(order):
            drive += weights[2 + lag] * returns[t - 1 - lag] ** 2
        variance = math.log1p(math.exp(drive))
        out[min(t // stride, 15)] += math.log(variance) + returns[t] ** 2 / variance
    return out


@njit
def oscillators(phases, forcing):
    """A ring of coupled phases, with one explicit step for each entry of `forcing`."""
    n = len(phases)
    for force in forcing:
        following = np.empty(n)
        for i in range(n):
            pull = math.sin(phases[i - 1] - phases[i]) + math.sin(phases[(i + 1) % n] - phases[i])
            following[i] = phases[i] + 0.01 * (pull + force * math.cos(phases[i]))
        phases = following
    return phases


def inputs(name, large):
    rng = np.random.default_rng(0)
    if name == "volatility":
        count, steps = (24, 20_000) if large else (8, 320)
        return rng.uniform(0.2, 0.6, count) / math.sqrt(count), rng.normal(size=steps)
    count, steps = (96, 1000) if large else (8, 50)
    return rng.normal(size=count), rng.normal(size=steps)
