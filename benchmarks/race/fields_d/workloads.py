"""Eight scalar float64 functions, written the way a Numba user would write them."""

from __future__ import annotations

import math
from collections import namedtuple

import numpy as np
from numba import njit

Workload = namedtuple("Workload", "function argnums inputs small large")


def rainfall_runoff(params, rain, temperature, evaporation, gauged):
    """Streamflow misfit of an HBV bucket model per catchment. A gap in the record is negative."""
    catchments, days = rain.shape
    loss = 0.0
    for c in range(catchments):
        melt_rate, capacity, shape, percolation, fast, slow = params[c]
        snow, soil, upper, lower = 0.0, 0.5 * capacity, 0.0, 10.0
        for t in range(days):
            if temperature[c, t] < 0.0:
                snow += rain[c, t]
                water = 0.0
            else:
                melt = min(snow, melt_rate * temperature[c, t])
                snow -= melt
                water = rain[c, t] + melt
            recharge = water * (soil / capacity) ** shape
            soil += water - recharge
            soil -= evaporation[t] * min(soil / (0.7 * capacity), 1.0)
            upper += recharge
            seepage = min(upper, percolation)
            upper -= seepage
            lower += seepage
            quickflow, baseflow = fast * upper, slow * lower
            upper -= quickflow
            lower -= baseflow
            if gauged[c, t] >= 0.0:
                loss += (quickflow + baseflow - gauged[c, t]) ** 2
    return loss / days


def rainfall_runoff_inputs(rng, n, days):
    params = rng.uniform([2, 150, 1.5, 0.5, 0.1, 0.01], [5, 350, 3, 2, 0.3, 0.05], (n, 6))
    season = np.sin(2 * np.pi * np.arange(days) / 365)
    rain = rng.exponential(6, (n, days)) * (rng.random((n, days)) < 0.4)
    temperature = 6 + 11 * season + 3 * rng.normal(size=(n, days))
    gauged = np.where(rng.random((n, days)) < 0.03, -999.0, rng.gamma(2, 0.6, (n, days)))
    return params, rain, temperature, 1.6 + 1.4 * season, gauged


def mixed_logit(mean, spread, attributes, chosen, draws):
    """Simulated negative log-likelihood of a panel of travel choices with random tastes."""
    people, trips, modes, features = attributes.shape
    utility = np.empty(modes)
    loglik = 0.0
    for p in range(people):
        likelihood = 0.0
        for r in range(draws.shape[1]):
            taste = mean + spread * draws[p, r]
            probability = 1.0
            for t in range(trips):
                for m in range(modes):
                    utility[m] = 0.0
                    for k in range(features):
                        utility[m] += taste[k] * attributes[p, t, m, k]
                odds = np.exp(utility)
                probability *= odds[chosen[p, t]] / odds.sum()
            likelihood += probability
        loglik += math.log(likelihood / draws.shape[1])
    return -loglik


def mixed_logit_inputs(rng, people, draws, trips, modes):
    mean, spread = 0.5 * rng.normal(size=5), rng.uniform(0.2, 0.6, 5)
    attributes = rng.normal(size=(people, trips, modes, 5))
    chosen = np.argmax(attributes @ mean + rng.gumbel(size=(people, trips, modes)), axis=2)
    return mean, spread, attributes, chosen, rng.normal(size=(people, draws, 5))


@njit
def turbine_power(speed):
    cut_in, rated = 4.0, 10.0
    if speed < cut_in:
        return 0.0
    if speed < rated:
        return ((speed - cut_in) / (rated - cut_in)) ** 3
    return 1.0


def wind_farm(x, y, directions, speeds, frequencies, thrust):
    """Mean power of a layout of turbines with Gaussian wakes; lengths are in rotor diameters."""
    n = len(x)
    power = 0.0
    for d in range(len(directions)):
        c, s = math.cos(directions[d]), math.sin(directions[d])
        along, across = c * x + s * y, c * y - s * x
        for i in range(n):
            squares = 1e-12
            for j in range(n):
                downwind = along[i] - along[j]
                if downwind <= 0.0:
                    continue
                width = 0.032 * downwind + 0.354
                offset = (across[i] - across[j]) / width
                if abs(offset) < 5.0:
                    centre = 1.0 - math.sqrt(1.0 - thrust / (8.0 * width**2))
                    squares += (centre * math.exp(-0.5 * offset**2)) ** 2
            power += frequencies[d] * turbine_power(speeds[d] * (1.0 - math.sqrt(squares)))
    return power


def wind_farm_inputs(rng, side, n):
    x, y = 6.0 * np.indices((side, side)).reshape(2, -1) + rng.uniform(-1.5, 1.5, (2, side**2))
    directions = 2 * np.pi * np.arange(n) / n
    return x, y, directions, rng.uniform(7, 11, n), rng.dirichlet(np.full(n, 5.0)), 0.8


def groundwater(log_transmissivity, recharge, wells, levels, omega, sweeps):
    """Misfit at wells of an aquifer's steady head, by over-relaxation; the edges stay zero."""
    ny, nx = recharge.shape
    t = np.exp(log_transmissivity)
    east = 2.0 * t[:, :-1] * t[:, 1:] / (t[:, :-1] + t[:, 1:])
    south = 2.0 * t[:-1] * t[1:] / (t[:-1] + t[1:])
    head = np.zeros((ny, nx))
    for _ in range(sweeps):
        for i in range(1, ny - 1):
            for j in range(1, nx - 1):
                w, e, n, s = east[i, j - 1], east[i, j], south[i - 1, j], south[i, j]
                inflow = w * head[i, j - 1] + e * head[i, j + 1]
                inflow += n * head[i - 1, j] + s * head[i + 1, j]
                head[i, j] += omega * ((inflow + recharge[i, j]) / (w + e + n + s) - head[i, j])
    misfit = 0.0
    for k in range(len(wells)):
        misfit += (head[wells[k, 0], wells[k, 1]] - levels[k]) ** 2
    return misfit


def groundwater_inputs(rng, n, sweeps):
    fields = 0.5 * rng.normal(size=(n, n)), rng.uniform(0, 200, (n, n)) / n**2
    wells, omega = rng.integers(1, n - 1, (n, 2)), 2 / (1 + math.sin(math.pi / n))
    return *fields, wells, rng.uniform(2, 8, n), omega, sweeps


def diffraction(centres, areas, caglioti, mixing, background, angles, counts):
    """Chi-squared of a powder pattern of pseudo-Voigt peaks on a polynomial, in NumPy style."""
    pattern = np.zeros_like(angles)
    for coefficient in background:
        pattern = pattern * (angles / 90.0 - 1.0) + coefficient
    for k in range(len(centres)):
        tangent = math.tan(0.5 * math.radians(centres[k]))
        half = 0.5 * math.sqrt(caglioti[0] * tangent**2 + caglioti[1] * tangent + caglioti[2])
        first = np.searchsorted(angles, centres[k] - 15.0 * half)
        last = np.searchsorted(angles, centres[k] + 15.0 * half)
        z2 = ((angles[first:last] - centres[k]) / half) ** 2
        lorentz = 1.0 / (np.pi * (1.0 + z2))
        gauss = math.sqrt(math.log(2.0) / np.pi) * np.exp(-math.log(2.0) * z2)
        pattern[first:last] += areas[k] / half * (mixing * lorentz + (1.0 - mixing) * gauss)
    return np.sum((pattern - counts) ** 2 / counts)


def diffraction_inputs(rng, n, peaks):
    centres, areas = np.sort(rng.uniform(12, 108, peaks)), rng.exponential(2e4 / peaks, peaks)
    caglioti, background = np.array([0.03, -0.01, 0.035]), np.array([20.0, -15.0, 10.0, 100.0])
    counts = rng.poisson(300, n).astype(float)
    return centres, areas, caglioti, 0.4, background, np.linspace(10, 110, n), counts


def recommender(users, items, user_bias, item_bias, pairs, stars, ridge):
    """Regularised squared error of a biased matrix factorisation on the observed ratings."""
    average = stars.mean()
    loss = 0.0
    for r in range(len(stars)):
        u, i = pairs[r, 0], pairs[r, 1]
        predicted = average + user_bias[u] + item_bias[i]
        for k in range(users.shape[1]):
            predicted += users[u, k] * items[i, k]
        loss += (stars[r] - predicted) ** 2
    return loss + ridge * (np.sum(users**2) + np.sum(items**2))


def recommender_inputs(rng, n, users, items, rank):
    factors = 0.2 * rng.normal(size=(users, rank)), 0.2 * rng.normal(size=(items, rank))
    biases = 0.3 * rng.normal(size=users), 0.3 * rng.normal(size=items)
    popular = (items * rng.random(n) ** 2).astype(np.int64)
    pairs = np.column_stack([np.sort(rng.integers(0, users, n)), popular])
    return *factors, *biases, pairs, rng.integers(1, 6, n).astype(float), 0.05


@njit
def dihedral(a, b, c, d):
    axis = c - b
    first, second = np.cross(b - a, axis), np.cross(axis, d - c)
    return math.atan2(np.linalg.norm(axis) * np.dot(b - a, second), np.dot(first, second))


def polymer(xyz, bonds, angles, torsions, kinds, barriers):
    """Bonded energy of a molecule: harmonic bonds and angles, and a cosine series per torsion."""
    energy = 0.0
    for b in range(len(bonds)):
        i, j = bonds[b]
        energy += 260.0 * (np.linalg.norm(xyz[i] - xyz[j]) - 1.53) ** 2
    for a in range(len(angles)):
        i, j, k = angles[a]
        u, v = xyz[i] - xyz[j], xyz[k] - xyz[j]
        theta = math.acos(np.dot(u, v) / math.sqrt(np.dot(u, u) * np.dot(v, v)))
        energy += 63.0 * (theta - 1.96) ** 2
    for t in range(len(torsions)):
        i, j, k, m = torsions[t]
        phi = dihedral(xyz[i], xyz[j], xyz[k], xyz[m])
        for n in range(barriers.shape[1]):
            energy += barriers[kinds[t], n] * (1.0 + math.cos((n + 1) * phi - n * math.pi))
    return energy


def polymer_inputs(rng, n):
    k = np.arange(n)
    helix = np.column_stack([0.72 * np.cos(1.75 * k), 0.72 * np.sin(1.75 * k), 1.06 * k])
    terms = [k[: n - width + 1, None] + np.arange(width) for width in (2, 3, 4)]
    xyz = helix + 0.05 * rng.normal(size=(n, 3))
    return xyz, *terms, rng.integers(0, 6, n - 3), rng.uniform(0.1, 1.5, (6, 3))


def yield_curve(zeros, spreads, knots, starts, times, amounts, issuer, quotes, smoothing):
    """Bond pricing errors of a zero curve with issuer spreads; `starts` delimits the cash flows."""
    rates = np.interp(times, knots, zeros)
    loss = 0.0
    for b in range(len(quotes)):
        price, duration = 0.0, 0.0
        for k in range(starts[b], starts[b + 1]):
            value = amounts[k] * math.exp(-(rates[k] + spreads[issuer[b]]) * times[k])
            price += value
            duration += times[k] * value
        loss += ((price - quotes[b]) / duration) ** 2
    return loss + smoothing * np.sum(np.diff(np.diff(zeros) / np.diff(knots)) ** 2)


def yield_curve_inputs(rng, n, issuers):
    knots = np.array([0, 0.25, 0.5, 1, 2, 3, 5, 7, 10, 15, 20, 30])
    zeros = 0.045 - 0.02 * np.exp(-knots / 4) + 5e-4 * rng.normal(size=len(knots))
    flows = np.minimum(2 + rng.geometric(1 / 18, n), 60)
    starts = np.concatenate([[0], np.cumsum(flows)])
    bond = np.repeat(np.arange(n), flows)
    times = 0.5 * (np.arange(starts[-1]) - starts[bond] + rng.uniform(0.02, 0.98, n)[bond])
    amounts = rng.uniform(1.5, 3.5, n)[bond]
    amounts[starts[1:] - 1] += 100
    market = rng.integers(0, issuers, n), rng.normal(100, 4, n)
    return zeros, rng.uniform(0, 0.02, issuers), knots, starts, times, amounts, *market, 10.0


WORKLOADS = {
    workload.function.__name__: workload
    for workload in [
        Workload(rainfall_runoff, (0,), rainfall_runoff_inputs, (2, 730), (90, 7300)),
        Workload(mixed_logit, (0, 1), mixed_logit_inputs, (8, 25, 6, 3), (400, 125, 8, 4)),
        Workload(wind_farm, (0, 1), wind_farm_inputs, (5, 24), (11, 360)),
        Workload(groundwater, (0, 1), groundwater_inputs, (16, 32), (100, 200)),
        Workload(diffraction, (0, 1, 2, 3, 4), diffraction_inputs, (3000, 100), (100_000, 2400)),
        Workload(
            recommender,
            (0, 1, 2, 3),
            recommender_inputs,
            (4000, 100, 80, 12),
            (1_000_000, 10_000, 4000, 32),
        ),
        Workload(polymer, (0, 5), polymer_inputs, (400,), (200_000,)),
        Workload(yield_curve, (0, 1), yield_curve_inputs, (200, 10), (80_000, 2000)),
    ]
}
