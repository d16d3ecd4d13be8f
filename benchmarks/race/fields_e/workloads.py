"""Eight scalar float64 functions, written the way a Numba user would write them."""

from __future__ import annotations

import math
from collections import namedtuple

import numpy as np
from numba import njit

Workload = namedtuple("Workload", "function argnums inputs small large")


@njit
def gate(x, opening, closing, dt):
    return x + dt * (opening * (1.0 - x) - closing * x)


def neuron(conductances, reversals, stimulus, recorded, dt):
    """Mean squared voltage error of a Hodgkin-Huxley cell over current-clamp sweeps."""
    g_na, g_k, g_leak = conductances
    e_na, e_k, e_leak = reversals
    sweeps, steps = stimulus.shape
    error = 0.0
    for s in range(sweeps):
        v, m, h, n = -65.0, 0.053, 0.596, 0.318
        for t in range(steps):
            alpha_m = 0.1 * (v + 40.0) / (1.0 - math.exp(-(v + 40.0) / 10.0))
            beta_m = 4.0 * math.exp(-(v + 65.0) / 18.0)
            alpha_h = 0.07 * math.exp(-(v + 65.0) / 20.0)
            beta_h = 1.0 / (1.0 + math.exp(-(v + 35.0) / 10.0))
            alpha_n = 0.01 * (v + 55.0) / (1.0 - math.exp(-(v + 55.0) / 10.0))
            beta_n = 0.125 * math.exp(-(v + 65.0) / 80.0)
            m = gate(m, alpha_m, beta_m, dt)
            h = gate(h, alpha_h, beta_h, dt)
            n = gate(n, alpha_n, beta_n, dt)
            ionic = g_na * m**3 * h * (v - e_na) + g_k * n**4 * (v - e_k) + g_leak * (v - e_leak)
            v += dt * (stimulus[s, t] - ionic)
            error += (v - recorded[s, t]) ** 2
    return error / (sweeps * steps)


def neuron_inputs(rng, sweeps, steps):
    stimulus = rng.uniform(10, 30, (sweeps, 1)) + rng.normal(size=(sweeps, steps))
    cell = np.array([120.0, 36.0, 0.3]), np.array([50.0, -77.0, -54.4])
    return *cell, stimulus, rng.normal(-55, 10, (sweeps, steps)), 0.02


CX = np.array([0, 1, 0, -1, 0, 1, -1, -1, 1])
CY = np.array([0, 0, 1, 0, -1, 1, 1, -1, -1])
WEIGHTS = np.array([16, 4, 4, 4, 4, 1, 1, 1, 1]) / 36


def lattice_boltzmann(drag, omega, force, steps):
    """Mean flux of a driven fluid through a periodic porous medium, on a D2Q9 lattice."""
    nx, ny = drag.shape
    f = np.empty((nx, ny, 9))
    for q in range(9):
        f[:, :, q] = WEIGHTS[q]
    streamed = np.empty_like(f)
    flux = 0.0
    for _ in range(steps):
        for i in range(nx):
            for j in range(ny):
                rho, ux, uy = 0.0, 0.0, 0.0
                for q in range(9):
                    rho += f[i, j, q]
                    ux += CX[q] * f[i, j, q]
                    uy += CY[q] * f[i, j, q]
                flux += ux
                ux = (1.0 - drag[i, j]) * (ux + force) / rho
                uy = (1.0 - drag[i, j]) * uy / rho
                speed2 = ux * ux + uy * uy
                for q in range(9):
                    cu = CX[q] * ux + CY[q] * uy
                    equilibrium = WEIGHTS[q] * rho * (1.0 + 3.0 * cu + 4.5 * cu * cu - 1.5 * speed2)
                    relaxed = f[i, j, q] + omega * (equilibrium - f[i, j, q])
                    streamed[(i + CX[q]) % nx, (j + CY[q]) % ny, q] = relaxed
        f, streamed = streamed, f
    return flux / (steps * nx * ny)


def lattice_boltzmann_inputs(rng, nx, ny, steps):
    return 0.5 * rng.random((nx, ny)) ** 4, 1.2, 1e-3, steps


@njit
def bilinear(image, y, x):
    i, j = int(y), int(x)
    dy, dx = y - i, x - j
    top = (1.0 - dx) * image[i, j] + dx * image[i, j + 1]
    bottom = (1.0 - dx) * image[i + 1, j] + dx * image[i + 1, j + 1]
    return (1.0 - dy) * top + dy * bottom


def registration(affine, fixed, moving, bins):
    """Negative mutual information of a scan and another one warped; intensities are in [0, 1)."""
    height, width = moving.shape
    joint = np.full((bins, bins), 1e-6)
    for i in range(fixed.shape[0]):
        for j in range(fixed.shape[1]):
            y = affine[0, 0] * i + affine[0, 1] * j + affine[0, 2]
            x = affine[1, 0] * i + affine[1, 1] * j + affine[1, 2]
            if 0.0 <= y < height - 1 and 0.0 <= x < width - 1:
                level = bilinear(moving, y, x) * (bins - 1)
                row, column = int(fixed[i, j] * bins), int(level)
                joint[row, column] += 1.0 - (level - column)
                joint[row, column + 1] += level - column
    joint /= joint.sum()
    independent = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    return -np.sum(joint * np.log(joint / independent))


def registration_inputs(rng, n, bins):
    y, x = np.indices((n, n)) / n
    anatomy = np.sin(7 * x + 3 * y**2) * np.cos(9 * y - 2 * x)
    noise = rng.uniform(0, 0.08, (2, n, n))
    affine = np.eye(2, 3) + 0.02 * rng.normal(size=(2, 3)) * [1, 1, n]
    return affine, 0.45 * (1 + anatomy) + noise[0], 0.9 * anatomy**2 + noise[1], bins


def aftershocks(params, times, magnitudes, horizon):
    """Negative log-likelihood of an earthquake catalogue under the temporal ETAS model."""
    background, scale, alpha, c, p = params
    productivity = scale * np.exp(alpha * (magnitudes - magnitudes.min()))
    loglik = -background * horizon
    for i in range(len(times)):
        rate = background
        for j in range(i):
            rate += productivity[j] / (times[i] - times[j] + c) ** p
        tail = c ** (1.0 - p) - (horizon - times[i] + c) ** (1.0 - p)
        loglik += math.log(rate) - productivity[i] * tail / (p - 1.0)
    return -loglik


def aftershocks_inputs(rng, n):
    times = np.cumsum(rng.exponential(np.where(rng.random(n) < 0.5, 0.05, 3.0)))
    params = np.array([0.3, 0.02, 1.4, 0.01, 1.15])
    return params, times, 3 + rng.exponential(0.43, n), times[-1] + 1


def lens(curvatures, gaps, indices, apertures, pupil, fields):
    """Mean RMS spot radius of skew rays traced through spherical surfaces, with vignetting."""
    merit = 0.0
    for field in fields:
        arrived = 0
        sum_x, sum_y, sum_r2 = 0.0, 0.0, 0.0
        for ray in range(len(pupil)):
            x, y, z = pupil[ray, 0], pupil[ray, 1], 0.0
            dx, dy, dz = 0.0, math.sin(field), math.cos(field)
            blocked = False
            for s in range(len(curvatures)):
                c = curvatures[s]
                f = c * (x * x + y * y + z * z) - 2.0 * z
                g = dz - c * (dx * x + dy * y + dz * z)
                cos_in = math.sqrt(g * g - c * f)
                path = f / (g + cos_in)
                x, y, z = x + path * dx, y + path * dy, z + path * dz
                ratio = indices[s] / indices[s + 1]
                cos2_out = 1.0 - ratio**2 * (1.0 - cos_in**2)
                if x * x + y * y > apertures[s] ** 2 or cos2_out < 0.0:
                    blocked = True
                    break
                bend = math.sqrt(cos2_out) - ratio * cos_in
                dx = ratio * dx - bend * c * x
                dy = ratio * dy - bend * c * y
                dz = ratio * dz + bend * (1.0 - c * z)
                z -= gaps[s]
            if not blocked:
                x, y = x - z * dx / dz, y - z * dy / dz
                arrived += 1
                sum_x += x
                sum_y += y
                sum_r2 += x * x + y * y
        merit += math.sqrt(sum_r2 / arrived - (sum_x / arrived) ** 2 - (sum_y / arrived) ** 2)
    return merit / len(fields)


def lens_inputs(rng, rays, fields):
    curvatures = 1 / np.array([24.0, -400.0, -26.0, 22.0, 90.0, -21.0, 150.0, 300.0])
    gaps = np.array([3.5, 6.0, 1.2, 5.0, 3.0, 2.0, 2.0, 38.0])
    indices = np.array([1.0, 1.62, 1.0, 1.6, 1.0, 1.62, 1.0, 1.52, 1.0])
    apertures = np.array([8.0, 8.0, 5.5, 5.5, 8.0, 8.0, 10.0, 10.0])
    radius, angle = 5.5 * np.sqrt(rng.random(rays)), rng.uniform(0, 2 * np.pi, rays)
    pupil = np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])
    return curvatures, gaps, indices, apertures, pupil, np.linspace(0, 0.2, fields)


@njit
def planck(wavenumber, temperature):
    return 1.191e-5 * wavenumber**3 / (np.exp(1.4388 * wavenumber / temperature) - 1.0)


def sounding(temperature, humidity, skin, dry, wet, wavenumbers, measured):
    """Misfit of a satellite's infrared radiances, in NumPy style. Layers go from the top down."""
    broadening = np.sqrt(296.0 / temperature)
    cost = 0.0
    for c in range(len(wavenumbers)):
        depth = (dry[c] + wet[c] * humidity) * broadening
        below = np.exp(-np.cumsum(depth))
        weights = below * (np.exp(depth) - 1.0)
        radiance = np.sum(weights * planck(wavenumbers[c], temperature))
        radiance += below[-1] * planck(wavenumbers[c], skin)
        cost += (radiance - measured[c]) ** 2
    return cost + 0.1 * np.sum((temperature[1:] - temperature[:-1]) ** 2)


def sounding_inputs(rng, channels, layers):
    pressure = (np.arange(layers) + 0.5) / layers
    temperature = np.maximum(288 * pressure**0.19, 217) + rng.normal(size=layers)
    humidity = 8 * pressure**3 * rng.uniform(0.7, 1.3, layers)
    strength = np.exp(rng.uniform(-4, 2.5, (2, channels, 1)))
    dry, wet = strength * pressure / layers * rng.uniform(0.8, 1.2, (2, channels, layers))
    wavenumbers = np.linspace(650, 1600, channels)
    return temperature, humidity, 290.0, dry, wet, wavenumbers, rng.uniform(10, 90, channels)


def reinsurance(claims, dispersion, mu, sigma, retention, limit, points):
    """Premium of a stop-loss layer on negative-binomial lognormal claims, by Panjer's recursion."""
    step = (retention + limit) / points
    severity = np.empty(points)
    previous = 0.0
    for j in range(points):
        cdf = 0.5 * (1.0 + math.erf((math.log((j + 0.5) * step) - mu) / (sigma * math.sqrt(2.0))))
        severity[j] = cdf - previous
        previous = cdf
    a = claims / (claims + dispersion)
    b = (dispersion - 1.0) * a
    total = np.zeros(points)
    total[0] = ((1.0 - a) / (1.0 - a * severity[0])) ** dispersion
    for k in range(1, points):
        for j in range(1, k + 1):
            total[k] += (a + b * j / k) * severity[j] * total[k - j]
        total[k] /= 1.0 - a * severity[0]
    ceded = np.maximum(step * np.arange(points) - retention, 0.0)
    exhausted = 1.0 - total.sum()
    mean = np.sum(total * ceded) + exhausted * limit
    variance = np.sum(total * ceded**2) + exhausted * limit**2 - mean**2
    return mean + 0.2 * math.sqrt(variance)


def reinsurance_inputs(rng, points):
    return rng.uniform(18, 22), 6.0, 0.5, 0.9, 70.0, 80.0, points


def granular(positions, radii, box, gravity):
    """Energy of Hertzian grains under gravity on a floor; contacts come from linked cell lists."""
    n = len(radii)
    cells = int(box / (2.0 * radii.max()))
    head = np.full((cells, cells), -1)
    following = np.empty(n, np.int64)
    energy = 0.0
    for i in range(n):
        x, y = positions[i, 0], positions[i, 1]
        cx, cy = int(x / box * cells), int(y / box * cells)
        for a in range(max(cx - 1, 0), min(cx + 2, cells)):
            for b in range(max(cy - 1, 0), min(cy + 2, cells)):
                j = head[a, b]
                while j >= 0:
                    distance2 = (x - positions[j, 0]) ** 2 + (y - positions[j, 1]) ** 2
                    reach = radii[i] + radii[j]
                    if distance2 < reach**2:
                        overlap = reach - math.sqrt(distance2)
                        energy += 0.4 * math.sqrt(radii[i] * radii[j] / reach) * overlap**2.5
                    j = following[j]
        following[i] = head[cx, cy]
        head[cx, cy] = i
        energy += gravity * radii[i] ** 3 * y
        if y < radii[i]:
            energy += 0.4 * math.sqrt(radii[i]) * (radii[i] - y) ** 2.5
    return energy


def granular_inputs(rng, side):
    sites = np.indices((side, side)).reshape(2, -1).T + rng.uniform(0.3, 0.7, (side**2, 2))
    return rng.permutation(sites), rng.uniform(0.45, 0.65, side**2), float(side), 0.01 / side


WORKLOADS = {
    workload.function.__name__: workload
    for workload in [
        Workload(neuron, (0, 1), neuron_inputs, (2, 500), (100, 5000)),
        Workload(lattice_boltzmann, (0, 1), lattice_boltzmann_inputs, (12, 8, 10), (96, 48, 90)),
        Workload(registration, (0,), registration_inputs, (56, 16), (1400, 64)),
        Workload(aftershocks, (0,), aftershocks_inputs, (90,), (2200,)),
        Workload(lens, (0, 1), lens_inputs, (100, 3), (20_000, 8)),
        Workload(sounding, (0, 1, 2), sounding_inputs, (120, 40), (17_000, 120)),
        Workload(reinsurance, (0, 1, 2, 3), reinsurance_inputs, (256,), (6000,)),
        Workload(granular, (0, 1), granular_inputs, (18,), (330,)),
    ]
}
