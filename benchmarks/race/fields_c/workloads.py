"""Eight scalar float64 functions, written the way a Numba user would write them."""

from __future__ import annotations

import math
from collections import namedtuple

import numpy as np
from numba import njit

Workload = namedtuple("Workload", "function argnums inputs small large")


def coating(thickness, index, wavelengths, wanted, substrate):
    """Reflectance misfit of a stack of absorbing thin films. A layer's index: n, k."""
    merit = 0.0
    for w in range(len(wavelengths)):
        e = 1.0 + 0.0j
        h = substrate + 0.0j
        for layer in range(len(thickness) - 1, -1, -1):
            n = complex(index[layer, 0], -index[layer, 1])
            phase = 2.0 * math.pi * n * thickness[layer] / wavelengths[w]
            c, s = np.cos(phase), np.sin(phase)
            e, h = c * e + 1j * s * h / n, 1j * n * s * e + c * h
        r = (e - h) / (e + h)
        merit += (abs(r) ** 2 - wanted[w]) ** 2
    return merit / len(wavelengths)


def coating_inputs(rng, n, layers):
    real = np.where(np.arange(layers) % 2, 2.3, 1.46)
    index = np.column_stack([real, rng.uniform(1e-4, 2e-3, layers)])
    wavelengths = np.linspace(400, 800, n)
    thickness = 550 / (4 * real) * rng.uniform(0.8, 1.2, layers)
    return thickness, index, wavelengths, (wavelengths < 600).astype(float), 1.52


def cox(beta, covariates, time, event, ridge):
    """Penalised Cox partial likelihood with Efron's rule for ties; `time` is sorted."""
    n, p = covariates.shape
    loglik = 0.0
    at_risk = 0.0
    i = n - 1
    while i >= 0:
        now = time[i]
        deaths = 0
        tied = 0.0
        while i >= 0 and time[i] == now:
            eta = 0.0
            for k in range(p):
                eta += covariates[i, k] * beta[k]
            risk = math.exp(eta)
            at_risk += risk
            if event[i]:
                deaths += 1
                tied += risk
                loglik += eta
            i -= 1
        for d in range(deaths):
            loglik -= math.log(at_risk - d / deaths * tied)
    return 0.5 * ridge * np.sum(beta**2) - loglik


def cox_inputs(rng, n, p):
    time = np.sort(np.ceil(rng.exponential(n / 12, n)))
    event = (rng.random(n) < 0.6).astype(np.int64)
    return 0.2 * rng.normal(size=p), rng.normal(size=(n, p)), time, event, 0.1


def american_puts(spot, vols, rate, strikes, expiries, quantities, steps):
    """Value of a book of American puts on Cox-Ross-Rubinstein trees."""
    values = np.empty(steps + 1)
    prices = np.empty(steps + 1)
    book = 0.0
    for o in range(len(strikes)):
        dt = expiries[o] / steps
        up = math.exp(vols[o] * math.sqrt(dt))
        discount = math.exp(-rate * dt)
        p = (1.0 / discount - 1.0 / up) / (up - 1.0 / up)
        for j in range(steps + 1):
            prices[j] = spot * up ** (2 * j - steps)
            values[j] = max(strikes[o] - prices[j], 0.0)
        for level in range(steps - 1, -1, -1):
            for j in range(level + 1):
                prices[j] *= up
                hold = discount * (p * values[j + 1] + (1.0 - p) * values[j])
                values[j] = max(hold, strikes[o] - prices[j])
        book += quantities[o] * values[0]
    return book


def american_puts_inputs(rng, n, steps):
    vols, strikes, expiries = rng.uniform([0.15, 85, 0.25], [0.4, 115, 2], (n, 3)).T.copy()
    return 100.0, vols, 0.04, strikes, expiries, rng.uniform(1, 10, n), steps


def two_stream(x0, v0, length, dt, cells, steps):
    """Mean field energy of a periodic electrostatic plasma, by particle-in-cell steps."""
    x, v = x0.copy(), v0.copy()
    n = len(x)
    dx = length / cells
    weight = cells / n
    rho = np.empty(cells)
    field = np.empty(cells)
    energy = 0.0
    for _ in range(steps):
        rho[:] = 1.0
        for p in range(n):
            cell = int(x[p] / dx)
            share = x[p] / dx - cell
            rho[cell % cells] -= weight * (1.0 - share)
            rho[(cell + 1) % cells] -= weight * share
        field[0] = 0.0
        for c in range(1, cells):
            field[c] = field[c - 1] + 0.5 * dx * (rho[c - 1] + rho[c])
        field -= field.mean()
        for p in range(n):
            cell = int(x[p] / dx)
            share = x[p] / dx - cell
            v[p] -= dt * ((1.0 - share) * field[cell % cells] + share * field[(cell + 1) % cells])
            x[p] = (x[p] + dt * v[p]) % length
        energy += 0.5 * dx * np.sum(field**2)
    return energy / steps


def two_stream_inputs(rng, n, cells, steps):
    v = np.where(np.arange(n) % 2, 1.0, -1.0) + 0.1 * rng.normal(size=n)
    return rng.uniform(0, 20, n), v, 20.0, 0.1, cells, steps


def geopotential(c, s, orbit, observed):
    """Misfit of a spherical-harmonic gravity model. A row of `orbit`: radius, lat, lon."""
    size = len(c)
    a, b = np.zeros((size, size)), np.zeros((size, size))
    for n in range(1, size):
        for m in range(n):
            a[n, m] = math.sqrt((4 * n * n - 1) / (n * n - m * m))
            if m < n - 1:
                b[n, m] = a[n, m] / a[n - 1, m]
        a[n, n] = math.sqrt(3.0 if n == 1 else (2 * n + 1) / (2 * n))
    misfit = 0.0
    for i in range(len(orbit)):
        q = 1.0 / orbit[i, 0]
        t, u = q * math.sin(orbit[i, 1]), q * math.cos(orbit[i, 1])
        sectoral = q
        potential = 0.0
        for m in range(size):
            if m > 0:
                sectoral *= a[m, m] * u
            older, legendre = 0.0, sectoral
            even, odd = c[m, m] * legendre, s[m, m] * legendre
            for n in range(m + 1, size):
                older, legendre = legendre, a[n, m] * t * legendre - b[n, m] * q * q * older
                even += c[n, m] * legendre
                odd += s[n, m] * legendre
            potential += even * math.cos(m * orbit[i, 2]) + odd * math.sin(m * orbit[i, 2])
        misfit += (potential - observed[i]) ** 2
    return misfit


def geopotential_inputs(rng, n, degree):
    kaula = 1 / (1 + np.arange(degree + 1.0))[:, None] ** 2
    c, s = np.tril(kaula * rng.normal(size=(2, degree + 1, degree + 1)))
    return c, s, rng.uniform([1.03, -1.5, -3.1], [1.08, 1.5, 3.1], (n, 3)), rng.normal(size=n)


@njit
def thomas(lower, diagonal, upper, rhs):
    n = len(rhs)
    c, x = np.empty(n), np.empty(n)
    c[0] = upper[0] / diagonal[0]
    x[0] = rhs[0] / diagonal[0]
    for i in range(1, n):
        pivot = diagonal[i] - lower[i] * c[i - 1]
        c[i] = upper[i] / pivot
        x[i] = (rhs[i] - lower[i] * x[i - 1]) / pivot
    for i in range(n - 2, -1, -1):
        x[i] -= c[i] * x[i + 1]
    return x


def permafrost(conductivity, latent, surface, sensors, logged, dt_over_dz2):
    """Borehole misfit of implicit heat conduction in freezing soil, with an insulated base."""
    n = len(conductivity)
    temperature = np.full(n, -2.0)
    lower, diagonal, upper, rhs = np.zeros(n), np.ones(n), np.zeros(n), np.empty(n)
    misfit = 0.0
    for t in range(len(surface)):
        rhs[0] = surface[t]
        for i in range(1, n):
            capacity = 1.0 + latent / (1.0 + temperature[i] ** 2)
            lower[i] = -dt_over_dz2 * conductivity[i - 1]
            upper[i] = -dt_over_dz2 * conductivity[i] if i < n - 1 else 0.0
            diagonal[i] = capacity - lower[i] - upper[i]
            rhs[i] = capacity * temperature[i]
        temperature = thomas(lower, diagonal, upper, rhs)
        for k in range(len(sensors)):
            misfit += (temperature[sensors[k]] - logged[t, k]) ** 2
    return misfit


def permafrost_inputs(rng, n, days):
    surface = -3 + 12 * np.sin(0.8 + 2 * np.pi * np.arange(days) / 365) + rng.normal(size=days)
    sensors = np.linspace(2, n - 2, 6).astype(np.int64)
    return rng.uniform(1, 2.5, n), 3.0, surface, sensors, rng.normal(-2, 1, (days, 6)), 4.0


def kalman(dynamics, process_noise, sensor_noise, sensors, readings):
    """Negative log-likelihood of a tracking filter that takes its sensors one at a time."""
    n = len(dynamics)
    x = np.zeros(n)
    cov = np.eye(n)
    q = np.diag(process_noise)
    total = 0.0
    for t in range(len(readings)):
        x = dynamics @ x
        cov = dynamics @ cov @ dynamics.T + q
        for k in range(len(sensors)):
            h = sensors[k]
            cross = cov @ h
            variance = h @ cross + sensor_noise[k]
            innovation = readings[t, k] - h @ x
            x = x + cross * (innovation / variance)
            cov = cov - np.outer(cross, cross) / variance
            total += 0.5 * (math.log(variance) + innovation**2 / variance)
    return total


def kalman_inputs(rng, steps, n, m):
    dynamics = 0.9 * np.eye(n) + 0.1 * np.eye(n, k=n // 2) + 0.005 * rng.normal(size=(n, n))
    noises = rng.uniform(0.05, 0.2, n), rng.uniform(0.5, 1.5, m)
    return dynamics, *noises, rng.normal(size=(m, n)), 2 * rng.normal(size=(steps, m))


@njit
def rotate_y(state, qubit, angle):
    c, s = math.cos(0.5 * angle), math.sin(0.5 * angle)
    stride = 1 << qubit
    for block in range(0, len(state), 2 * stride):
        for i in range(block, block + stride):
            zero, one = state[i], state[i + stride]
            state[i] = c * zero - s * one
            state[i + stride] = s * zero + c * one


def qubit_circuit(angles, coupling, transverse):
    """Ising-chain energy of a variational circuit of Y rotations and controlled-Z gates."""
    layers, qubits = angles.shape
    state = np.zeros(1 << qubits)
    state[0] = 1.0
    for layer in range(layers):
        for q in range(qubits):
            rotate_y(state, q, angles[layer, q])
        for q in range(layer % 2, qubits - 1, 2):
            for i in range(len(state)):
                if (i >> q) & 3 == 3:
                    state[i] = -state[i]
    energy = 0.0
    for i in range(len(state)):
        for q in range(qubits):
            energy -= transverse * state[i] * state[i ^ (1 << q)]
        for q in range(qubits - 1):
            parity = ((i >> q) ^ (i >> (q + 1))) & 1
            energy -= coupling[q] * (1 - 2 * parity) * state[i] ** 2
    return energy


def qubit_circuit_inputs(rng, layers, qubits):
    return rng.uniform(-1, 1, (layers, qubits)), rng.uniform(0.5, 1.5, qubits - 1), 0.7


WORKLOADS = {
    workload.function.__name__: workload
    for workload in [
        Workload(coating, (0, 1), coating_inputs, (90, 10), (12_000, 60)),
        Workload(cox, (0,), cox_inputs, (3000, 8), (1_200_000, 24)),
        Workload(american_puts, (0, 1, 2), american_puts_inputs, (18, 100), (360, 1000)),
        Workload(two_stream, (0, 1), two_stream_inputs, (250, 32, 10), (40_000, 256, 50)),
        Workload(geopotential, (0, 1), geopotential_inputs, (80, 16), (3200, 90)),
        Workload(permafrost, (0, 1, 2), permafrost_inputs, (40, 100), (400, 7300)),
        Workload(kalman, (0, 1, 2), kalman_inputs, (25, 6, 3), (6000, 15, 6)),
        Workload(qubit_circuit, (0,), qubit_circuit_inputs, (10, 9), (32, 16)),
    ]
}
