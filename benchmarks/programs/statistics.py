"""Statistics and sequence learning: losses and log-likelihoods."""

import math

import numpy as np
from numba import njit, prange

# Smoothed, banded alignment cost between a template and a batch of series.


@njit(fastmath=False, inline="always")
def smooth_minimum(a, b, c, softness):
    low = min(a, b, c)
    mass = (
        math.exp((low - a) / softness)
        + math.exp((low - b) / softness)
        + math.exp((low - c) / softness)
    )
    return low - softness * math.log(mass)


@njit
def alignment_cost(x, y, softness, band):
    table = np.full((len(x) + 1, len(y) + 1), np.inf)
    table[0, 0] = 0.0
    for i in range(len(x)):
        for j in range(len(y)):
            if band is not None and abs(i - j) > band:
                continue
            gap = 0.0
            for d in range(x.shape[1]):
                gap += (x[i, d] - y[j, d]) ** 2
            table[i + 1, j + 1] = gap + smooth_minimum(
                table[i, j], table[i, j + 1], table[i + 1, j], softness
            )
    return table[-1, -1]


@njit(parallel=True)
def template_loss(template, softness, batch, lengths):
    total = 0.0
    for b in prange(batch.shape[0]):
        total += alignment_cost(template, batch[b, : lengths[b]], softness, 3)
    return total / batch.shape[0] - 0.5 * alignment_cost(template, template, softness, None)


def template_inputs(rng):
    return rng.normal(size=(8, 2)), 0.7, rng.normal(size=(4, 10, 2)), np.array([10, 7, 9, 6])


# Transducer loss over a flat buffer of scores, filled one anti-diagonal at a time.

BLANK = 0


@njit(inline="always")
def log_add(a, b):
    if a == -np.inf:
        return b
    if b == -np.inf:
        return a
    return max(a, b) + math.log1p(math.exp(-abs(a - b)))


@njit
def normalise_in_place(scores, width):
    for start in range(0, scores.size, width):
        row = scores[start : start + width]
        row -= row.max()
        row -= np.log(np.exp(row).sum())


def transducer_loss(scores, labels, n_frames, n_symbols):
    n_slots = len(labels) + 1
    normalise_in_place(scores, n_symbols)
    reach = np.zeros(n_frames * n_slots)
    for diagonal in range(1, n_frames + n_slots - 1):
        for u in range(n_slots):
            t = diagonal - u
            if t < 0 or t >= n_frames:
                continue
            cell = t * n_slots + u
            waited = emitted = -np.inf
            if t > 0:
                waited = reach[cell - n_slots] + scores[(cell - n_slots) * n_symbols + BLANK]
            if u > 0:
                emitted = reach[cell - 1] + scores[(cell - 1) * n_symbols + labels[u - 1]]
            reach[cell] = log_add(waited, emitted)
    return -(reach[-1] + scores[-n_symbols + BLANK])


def transducer_inputs(rng):
    return rng.normal(size=5 * 3 * 4), np.array([2, 3], dtype=np.int32), 5, 4


# Linear state-space likelihood with missing observations.


@njit
def assimilate(mean, cov, observed, design, noise):
    surprise = observed - design @ mean
    spread = design @ cov @ design.T + noise
    gain = np.linalg.solve(spread, design @ cov).T
    log_det = 2.0 * np.log(np.diag(np.linalg.cholesky(spread))).sum()
    score = -0.5 * (log_det + surprise @ np.linalg.solve(spread, surprise))
    return mean + gain @ surprise, cov - gain @ spread @ gain.T, score


def kalman_likelihood(dynamics, design, log_process, log_sensor, series):
    n = dynamics.shape[0]
    mean, cov = np.zeros(n), np.eye(n)
    process = np.diag(np.exp(log_process))
    noise = np.exp(log_sensor) * np.eye(design.shape[0])
    total = 0.0
    for observed in series:
        mean = dynamics @ mean
        cov = dynamics @ cov @ dynamics.T + process
        if np.any(np.isnan(observed)):
            continue
        mean, cov, score = assimilate(mean, cov, observed, design, noise)
        total += score
    return total


def kalman_inputs(rng):
    series = rng.normal(size=(15, 2))
    series[4, 1] = series[9, 0] = np.nan
    dynamics = 0.7 * np.eye(3) + rng.normal(0.0, 0.1, (3, 3))
    return dynamics, rng.normal(size=(2, 3)), rng.normal(-1.0, 0.3, 3), -0.8, series


# Unbinned fit of a peak with an exponential low side above a falling background.

WINDOW = (2.0, 4.5)


@njit(error_model="numpy", inline="always")
def peak_shape(z, knee):
    real = type(z)
    if z < -knee:
        return np.exp(knee * (z + real(0.5) * knee))
    return np.exp(-real(0.5) * z * z)


@njit
def peak_area(low, high, knee):
    tail = (peak_shape(-knee, knee) - peak_shape(low, knee)) / knee
    return tail + math.sqrt(math.pi / 2) * (
        math.erf(high / math.sqrt(2)) + math.erf(knee / math.sqrt(2))
    )


@njit(parallel=True, error_model="numpy")
def peak_density(mass, centre, width, knee):
    out = (mass - centre) / width
    area = width * peak_area((WINDOW[0] - centre) / width, (WINDOW[1] - centre) / width, knee)
    for i in prange(len(out)):
        out[i] = peak_shape(out[i], knee) / area
    return out


def extended_likelihood(n_signal, n_background, centre, width, knee, slope, mass):
    low, high = WINDOW
    mass = mass[(mass > low) & (mass < high)]
    background = slope * np.exp(-slope * (mass - low)) / -np.expm1(-slope * (high - low))
    density = n_signal * peak_density(mass, centre, width, knee) + n_background * background
    return n_signal + n_background - np.sum(np.log(density))


def peak_inputs(rng):
    mass = np.concatenate([rng.normal(3.1, 0.15, 25), 1.8 + rng.exponential(1.2, 35)])
    return 20.0, 33.0, 3.05, 0.2, 1.3, 0.7, mass


# Stratified proportional-hazards partial likelihood with a smooth penalty.


@njit
def standardise(table):
    centred = table - table.sum(axis=0) / table.shape[0]
    return centred / np.sqrt((centred**2).sum(axis=0) / table.shape[0])


def partial_likelihood(beta, covariates, times, died, clinic, penalty):
    risk = np.dot(standardise(covariates), beta)
    total = 0.0
    for label in np.unique(clinic):
        members = np.where(clinic == label)[0]
        order = members[np.argsort(times[members])[::-1]]
        at_risk = np.cumsum(np.exp(risk[order]))
        total += np.sum((risk[order] - np.log(at_risk))[died[order]])
    return penalty * np.sum(np.sqrt(beta**2 + 0.01)) - total


def survival_inputs(rng):
    people = (
        rng.normal(size=(16, 3)),
        rng.exponential(2.0, 16),
        rng.random(16) < 0.7,
        np.arange(16) % 2,
    )
    return rng.normal(0.0, 0.5, 3), *people, 0.3
