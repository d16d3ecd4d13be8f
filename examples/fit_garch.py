"""Fits a GARCH(1, 1) model of volatility by maximum likelihood, with its exact gradient."""

import math

import numpy as np
from scipy.optimize import minimize

from enzyme_numba import enzyme_jit

NAMES = "floor", "reaction", "memory"
TRUTH = np.array([0.05, 0.10, 0.85])


def simulate(params, days, rng):
    floor, reaction, memory = params
    returns, variance = np.empty(days), 1.0
    for day in range(days):
        returns[day] = math.sqrt(variance) * rng.standard_normal()
        variance = floor + reaction * returns[day] ** 2 + memory * variance
    return returns


@enzyme_jit
def negative_log_likelihood(params, returns):
    floor, reaction, memory = params
    variance, total = 1.0, 0.0
    for shock in returns:
        total += math.log(variance) + shock**2 / variance
        variance = floor + reaction * shock**2 + memory * variance
    return 0.5 * total / len(returns)


def main():
    returns = simulate(TRUTH, 100_000, np.random.default_rng(0))
    fit = minimize(
        negative_log_likelihood.value_and_grad,
        x0=[0.3, 0.3, 0.3],
        args=(returns,),
        jac=True,
        bounds=[(1e-6, 0.999)] * 3,
    )
    print(f"Fitted {len(returns):,} days with {fit.nfev} gradients.")
    for name, found, true in zip(NAMES, fit.x, TRUTH):
        print(f"{name:>9} {found:.3f} (simulated with {true:.3f})")


if __name__ == "__main__":
    main()
