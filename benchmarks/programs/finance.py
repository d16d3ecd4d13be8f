"""Finance and economics: sensitivities, calibration and likelihoods."""

import math
from collections import namedtuple
from enum import Enum

import numpy as np
from numba import float64, int64, njit, vectorize

# Option with early exercise on a recombining three-branch tree.


class Payoff(Enum):
    CALL = 1
    PUT = 2


class PricingError(Exception):
    pass


@njit(float64(float64, float64, int64), fastmath=True)
def exercise_value(price, strike, kind):
    if kind == Payoff.CALL.value:
        return max(price - strike, 0.0)
    elif kind == Payoff.PUT.value:
        return max(strike - price, 0.0)
    raise PricingError("unknown payoff")


def american_option(spot, rate, vol, expiry, strike, kind, steps_per_year):
    n = max(int(steps_per_year * expiry), 10)
    dt = expiry / n
    dx = vol * math.sqrt(3.0 * dt)
    tilt = (rate - 0.5 * vol**2) * dt / (2.0 * dx)
    up, level, down = 1.0 / 6.0 + tilt, 2.0 / 3.0, 1.0 / 6.0 - tilt
    if up < 0.0 or down < 0.0:
        raise PricingError("negative branch probability")
    discount = math.exp(-rate * dt)
    value = np.empty(2 * n + 1)
    for j in range(2 * n + 1):
        value[j] = exercise_value(spot * math.exp((j - n) * dx), strike, kind)
    for step in range(n - 1, -1, -1):
        for j in range(2 * step + 1):
            hold = discount * (down * value[j] + level * value[j + 1] + up * value[j + 2])
            now = exercise_value(spot * math.exp((j - step) * dx), strike, kind)
            value[j] = now if now > hold else hold
    return value[0]


def american_inputs(rng):
    return rng.uniform(92.0, 98.0), 0.04, rng.uniform(0.2, 0.3), 0.77, 100.0, Payoff.PUT.value, 20


# Average-price call under stochastic volatility, by seeded antithetic simulation.


def asian_monte_carlo(spot, model, strike, n_paths, n_steps, seed):
    np.random.seed(seed)
    rate, vol0, pull, vol_of_vol, rho = model[0], model[1], model[2], model[3], model[4]
    dt = 1.0 / n_steps
    payoffs = np.zeros((n_paths, 2))
    for path in range(n_paths):
        shocks = np.random.standard_normal((n_steps, 2)) * np.sqrt(dt)
        for side in range(2):
            sign = 1.0 - 2.0 * side
            price, log_vol, average = spot, 0.0, 0.0
            for t in range(n_steps):
                dw = sign * shocks[t, 0]
                dz = rho * dw + np.sqrt(1.0 - rho * rho) * sign * shocks[t, 1]
                vol = vol0 * np.exp(log_vol)
                price *= np.exp((rate - 0.5 * vol * vol) * dt + vol * dw)
                log_vol += -pull * log_vol * dt + vol_of_vol * dz
                average += price / n_steps
            payoffs[path, side] = max(average - strike, 0.0)
    return np.exp(-rate) * np.mean(payoffs)


def asian_inputs(rng):
    return rng.uniform(98.0, 104.0), np.array([0.03, 0.25, 1.2, 0.5, -0.6]), 100.0, 12, 8, 2024


# Mixture of two lognormals fitted to quoted implied volatilities.


@vectorize(["float64(float64)"])
def normal_cdf(x):
    return 0.5 * math.erfc(-x / math.sqrt(2.0))


@njit
def forward_call(forward, strike, stdev):
    d = np.log(forward / strike) / stdev + 0.5 * stdev
    return forward * normal_cdf(d) - strike * normal_cdf(d - stdev), d


@njit
def implied_stdev(price, forward, strike, guess=0.2, tol=1e-12, max_iter=50):
    stdev, step, count = guess, 1.0, 0
    while abs(step) > tol:
        if count == max_iter:
            raise RuntimeError("implied volatility did not converge")
        value, d = forward_call(forward, strike, stdev)
        step = (value - price) / (forward * np.exp(-0.5 * d * d) / np.sqrt(2.0 * np.pi))
        stdev -= step
        count += 1
    return stdev


def smile_error(params, forward, strikes, quotes, expiry):
    share, calm, stressed = params[0], params[1], params[2]
    root_t = expiry**0.5
    prices = share * forward_call(forward, strikes, calm * root_t)[0]
    prices += (1.0 - share) * forward_call(forward, strikes, stressed * root_t)[0]
    error = 0.0
    for price, strike, quote in zip(prices, strikes, quotes):
        error += (implied_stdev(price, forward, strike, guess=0.3) / root_t - quote) ** 2
    return error


def smile_inputs(rng):
    params = np.array([0.7, 0.18, 0.45]) * rng.uniform(0.9, 1.1, 3)
    return params, 101.0, np.linspace(80.0, 125.0, 8), rng.uniform(0.18, 0.26, 8), 0.9


# Discount curve built from par swap rates, then used to value a bond.


@njit
def discount_at(t, times, factors):
    k = 1
    while k < len(times) - 1 and times[k] < t:
        k += 1
    w = (t - times[k - 1]) / (times[k] - times[k - 1])
    return factors[k - 1] ** (1.0 - w) * factors[k] ** w


@njit
def bootstrap(par_rates):
    times = [0.0]
    factors = [1.0]
    annuity = 0.0
    for rate in par_rates:
        factors.append((1.0 - rate * annuity) / (1.0 + rate))
        times.append(times[-1] + 1.0)
        annuity += factors[-1]
    return np.array(times), np.array(factors)


def bond_value(par_rates, spread, coupon, maturity, frequency=2):
    times, factors = bootstrap(par_rates)
    value = 0.0
    t = maturity
    cash = 100.0 + coupon / frequency
    while t > 0.0:
        value += cash * discount_at(t, times, factors) * np.exp(-spread * t)
        cash = coupon / frequency
        t -= 1.0 / frequency
    return value


def bond_inputs(rng):
    return 0.02 + np.cumsum(rng.uniform(0.0005, 0.003, 8)), 0.012, 4.5, 7.3


# Heavy-tailed likelihood of returns whose variance reacts more to losses.


@njit
def filter_variance(theta, residuals, variance, n_shock, n_memory, start):
    for t in range(residuals.shape[0]):
        variance[t] = theta[0]
        for lag in range(1, n_shock + 1):
            squared = residuals[t - lag] ** 2 if t >= lag else start
            was_loss = t >= lag and residuals[t - lag] < 0.0
            variance[t] += (theta[lag] + theta[-1] * was_loss) * squared
        for lag in range(1, n_memory + 1):
            variance[t] += theta[n_shock + lag] * (variance[t - lag] if t >= lag else start)
        if not np.isfinite(variance[t]) or variance[t] < 1e-8:
            variance[t] = 1e-8


def volatility_likelihood(theta, drift, dof, returns, variance):
    residuals = returns - drift
    filter_variance(theta, residuals, variance, 2, 1, np.var(residuals))
    constant = (
        math.lgamma(0.5 * (dof + 1.0))
        - math.lgamma(0.5 * dof)
        - 0.5 * math.log(math.pi * (dof - 2.0))
    )
    terms = constant - 0.5 * np.log(variance)
    terms -= 0.5 * (dof + 1.0) * np.log1p(residuals**2 / (variance * (dof - 2.0)))
    return -terms.sum()


def volatility_inputs(rng):
    return np.array([0.1, 0.06, 0.03, 0.78, 0.09]), 0.03, 7.0, rng.standard_t(6, 80), np.empty(80)


# Household saving rule found by backward iteration on an endogenous grid.

Economy = namedtuple("Economy", ["assets", "transition", "horizon"])


@njit
def earlier_policy(policy, economy, income, patience, aversion, gross):
    expected = economy.transition @ policy ** (-aversion)
    earlier = np.empty_like(policy)
    for z in range(len(income)):
        spend = (patience * gross * expected[z]) ** (-1.0 / aversion)
        wealth_needed = spend + economy.assets
        wealth = gross * economy.assets + income[z]
        earlier[z, :] = np.minimum(np.interp(wealth, wealth_needed, spend), wealth)
    return earlier


def mean_consumption(patience, aversion, interest, income, economy):
    gross = 1.0 + interest
    policy = gross * economy.assets.reshape(1, -1) + income.reshape(-1, 1)
    for _ in range(economy.horizon):
        policy = earlier_policy(policy, economy, income, patience, aversion, gross)
    return policy[:, :6].mean()


def consumption_inputs(rng):
    economy = Economy(np.linspace(0.0, 2.5, 8) ** 2, np.array([[0.8, 0.2], [0.1, 0.9]]), 5)
    return (
        0.95,
        rng.uniform(1.5, 2.5),
        0.03,
        np.array([0.5, 1.3]) * rng.uniform(0.9, 1.1, 2),
        economy,
    )
