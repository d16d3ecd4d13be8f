"""Eight scalar float64 functions, written the way a Numba user would write them."""

from __future__ import annotations

import math
from collections import namedtuple

import numpy as np
from numba import njit

Workload = namedtuple("Workload", "function argnums inputs small large")


def hmm(start, transition, emission, symbols):
    """Log-likelihood of a sequence under a hidden Markov model, by the scaled forward algorithm."""
    states = len(start)
    alpha = start.copy()
    fresh = np.empty(states)
    loglik = 0.0
    for t in range(len(symbols)):
        scale = 0.0
        for j in range(states):
            reach = 0.0
            for i in range(states):
                reach += alpha[i] * transition[i, j]
            fresh[j] = reach * emission[j, symbols[t]]
            scale += fresh[j]
        for j in range(states):
            alpha[j] = fresh[j] / scale
        loglik += math.log(scale)
    return loglik


def hmm_inputs(rng, n, states, letters):
    return (
        rng.dirichlet(np.ones(states)),
        rng.dirichlet(np.ones(states), states),
        rng.dirichlet(np.ones(letters), states),
        rng.integers(letters, size=n),
    )


def power_flow(voltage, angle, indptr, indices, g, b, p_wanted, q_wanted):
    """Squared mismatch of AC power flow; the admittance matrix g + ib is in CSR form."""
    mismatch = 0.0
    for i in range(len(voltage)):
        p = 0.0
        q = 0.0
        for at in range(indptr[i], indptr[i + 1]):
            k = indices[at]
            delta = angle[i] - angle[k]
            c, s = math.cos(delta), math.sin(delta)
            p += voltage[k] * (g[at] * c + b[at] * s)
            q += voltage[k] * (g[at] * s - b[at] * c)
        mismatch += (voltage[i] * p - p_wanted[i]) ** 2 + (voltage[i] * q - q_wanted[i]) ** 2
    return mismatch


def power_flow_inputs(rng, n):
    lengths = 2 + rng.poisson(2.5, n)
    indptr = np.concatenate([[0], np.cumsum(lengths)])
    rows = np.repeat(np.arange(n), lengths)
    indices = (rows + rng.integers(-200, 200, len(rows))) % n
    indices[indptr[:-1]] = np.arange(n)
    indices = indices[np.lexsort((indices, rows))]
    g, b = rng.normal(size=(2, len(rows)))
    p, q = rng.normal(size=(2, n))
    return rng.uniform(0.95, 1.05, n), 0.2 * rng.normal(size=n), indptr, indices, g, b, p, q


def phase_field(initial, target, kappa, dt, steps):
    """Distance from a target microstructure after Allen-Cahn steps in 3-D, with fixed faces."""
    nx, ny, nz = initial.shape
    phi = initial.copy()
    new = initial.copy()
    for _ in range(steps):
        for i in range(1, nx - 1):
            for j in range(1, ny - 1):
                for k in range(1, nz - 1):
                    c = phi[i, j, k]
                    laplacian = (
                        phi[i - 1, j, k] + phi[i + 1, j, k]
                        + phi[i, j - 1, k] + phi[i, j + 1, k]
                        + phi[i, j, k - 1] + phi[i, j, k + 1]
                        - 6.0 * c
                    )  # fmt: skip
                    new[i, j, k] = c + dt * (kappa * laplacian + c - c**3)
        phi, new = new, phi
    return np.sum((phi - target) ** 2)


def phase_field_inputs(rng, n, steps):
    return rng.uniform(-0.5, 0.5, (n, n, n)), rng.uniform(-1, 1, (n, n, n)), 0.8, 0.05, steps


@njit
def eccentric_anomaly(mean, e):
    anomaly = mean + e * math.sin(mean)
    step = 1.0
    while abs(step) > 1e-12:
        step = (anomaly - e * math.sin(anomaly) - mean) / (1.0 - e * math.cos(anomaly))
        anomaly -= step
    return anomaly


def radial_velocity(planets, jitter, times, measured, errors):
    """Negative log-likelihood of a star's velocities. A planet: period, K, e, omega, periastron."""
    total = 0.0
    for i in range(len(times)):
        model = 0.0
        for p in range(planets.shape[0]):
            period, amplitude, e, omega, passage = planets[p]
            phase = (times[i] - passage) / period
            anomaly = eccentric_anomaly(2.0 * math.pi * (phase - math.floor(phase)), e)
            distance = 1.0 - e * math.cos(anomaly)
            cos_f = (math.cos(anomaly) - e) / distance
            sin_f = math.sqrt(1.0 - e * e) * math.sin(anomaly) / distance
            model += amplitude * ((cos_f + e) * math.cos(omega) - sin_f * math.sin(omega))
        variance = errors[i] ** 2 + jitter**2
        total += 0.5 * ((measured[i] - model) ** 2 / variance + math.log(variance))
    return total


def radial_velocity_inputs(rng, n, count):
    planets = rng.uniform([5, 1, 0.05, 0, 0], [300, 20, 0.6, 6, 5], (count, 5))
    times = np.sort(rng.uniform(0, 2000, n))
    return planets, 1.5, times, 10 * rng.normal(size=n), rng.uniform(0.5, 2, n)


@njit
def det3(a):
    return (
        a[0, 0] * (a[1, 1] * a[2, 2] - a[1, 2] * a[2, 1])
        - a[0, 1] * (a[1, 0] * a[2, 2] - a[1, 2] * a[2, 0])
        + a[0, 2] * (a[1, 0] * a[2, 1] - a[1, 1] * a[2, 0])
    )


def neo_hookean(nodes, tets, rest_inverse, volumes, mu, lam):
    """Elastic energy of a mesh of linear tetrahedra."""
    edges = np.empty((3, 3))
    f = np.empty((3, 3))
    energy = 0.0
    for e in range(len(tets)):
        for a in range(3):
            for d in range(3):
                edges[d, a] = nodes[tets[e, a + 1], d] - nodes[tets[e, 0], d]
        stretch = 0.0
        for i in range(3):
            for j in range(3):
                f[i, j] = 0.0
                for k in range(3):
                    f[i, j] += edges[i, k] * rest_inverse[e, k, j]
                stretch += f[i, j] ** 2
        log_j = math.log(det3(f))
        energy += volumes[e] * (0.5 * mu * (stretch - 3.0) - mu * log_j + 0.5 * lam * log_j**2)
    return energy


def neo_hookean_inputs(rng, cells):
    n = cells + 1
    rest = np.indices((n,) * 3).reshape(3, -1).T.astype(float, order="C")
    corners = np.arange(n**3).reshape(n, n, n)[:-1, :-1, :-1].ravel()
    x, y, z = n * n, n, 1
    paths = [(x, y, z), (x, z, y), (y, x, z), (y, z, x), (z, x, y), (z, y, x)]
    offsets = np.array([np.cumsum([0, *path]) for path in paths])
    tets = (corners[:, None, None] + offsets).reshape(-1, 4)
    edges = (rest[tets[:, 1:]] - rest[tets[:, :1]]).transpose(0, 2, 1)
    nodes = rest + rng.uniform(-0.1, 0.1, rest.shape)
    inverse = np.ascontiguousarray(np.linalg.inv(edges))
    return nodes, tets, inverse, np.abs(np.linalg.det(edges)) / 6, 1.0, 4.0


def libor(forwards, vols, normals, strike, delta):
    """Payer swaption in a one-factor LIBOR market model under the spot measure."""
    paths, expiry = normals.shape
    n = len(forwards)
    price = 0.0
    for p in range(paths):
        rates = forwards.copy()
        for t in range(expiry):
            shock = math.sqrt(delta) * normals[p, t]
            drift = 0.0
            for i in range(t + 1, n):
                vol = vols[i - t - 1]
                drift += delta * vol * rates[i] / (1.0 + delta * rates[i])
                rates[i] *= math.exp(vol * delta * (drift - 0.5 * vol) + vol * shock)
        bond = 1.0
        annuity = 0.0
        for i in range(expiry, n):
            bond /= 1.0 + delta * rates[i]
            annuity += delta * bond
        swap = 1.0 - bond - strike * annuity
        if swap > 0.0:
            for i in range(expiry):
                swap /= 1.0 + delta * rates[i]
            price += swap
    return price / paths


def libor_inputs(rng, paths, expiry, n):
    forwards = 0.05 + 0.002 * rng.normal(size=n)
    return forwards, rng.uniform(0.15, 0.25, n), rng.normal(size=(paths, expiry)), 0.047, 0.25


def total_variation(image, counts, weight, epsilon):
    """Poisson denoising objective with a smoothed isotropic total variation, in NumPy style."""
    dx = image[1:, :-1] - image[:-1, :-1]
    dy = image[:-1, 1:] - image[:-1, :-1]
    roughness = np.sqrt(dx**2 + dy**2 + epsilon**2).sum()
    fidelity = np.sum(image - counts * np.log(image))
    return fidelity + weight * roughness


def total_variation_inputs(rng, n):
    return rng.uniform(5, 15, (n, n)), rng.poisson(10, (n, n)).astype(float), 0.3, 0.01


def kriging(params, sites, values):
    """Negative log marginal likelihood of a Matern-3/2 field. params: sill, nugget, ranges."""
    n, d = sites.shape
    chol = np.zeros((n, n))
    for i in range(n):
        for j in range(i):
            r2 = 0.0
            for k in range(d):
                r2 += ((sites[i, k] - sites[j, k]) / params[2 + k]) ** 2
            r = math.sqrt(3.0 * r2)
            chol[i, j] = params[0] * (1.0 + r) * math.exp(-r)
        chol[i, i] = params[0] + params[1]
    for i in range(n):
        for j in range(i + 1):
            s = chol[i, j]
            for k in range(j):
                s -= chol[i, k] * chol[j, k]
            if i == j:
                chol[i, i] = math.sqrt(s)
            else:
                chol[i, j] = s / chol[j, j]
    z = np.empty(n)
    total = 0.0
    for i in range(n):
        s = values[i]
        for k in range(i):
            s -= chol[i, k] * z[k]
        z[i] = s / chol[i, i]
        total += 0.5 * z[i] ** 2 + math.log(chol[i, i])
    return total


def kriging_inputs(rng, n):
    return np.array([1.2, 0.1, 0.2, 0.3]), rng.random((n, 2)), rng.normal(size=n)


WORKLOADS = {
    workload.function.__name__: workload
    for workload in [
        Workload(hmm, (0, 1, 2), hmm_inputs, (1200, 8, 4), (130_000, 24, 20)),
        Workload(power_flow, (0, 1), power_flow_inputs, (800,), (450_000,)),
        Workload(phase_field, (0, 2), phase_field_inputs, (16, 16), (84, 90)),
        Workload(radial_velocity, (0, 1), radial_velocity_inputs, (90, 3), (50_000, 4)),
        Workload(neo_hookean, (0,), neo_hookean_inputs, (6,), (55,)),
        Workload(libor, (0, 1), libor_inputs, (40, 10, 20), (2000, 40, 80)),
        Workload(total_variation, (0,), total_variation_inputs, (66,), (1800,)),
        Workload(kriging, (0,), kriging_inputs, (60,), (630,)),
    ]
}
