"""Structures, reactors, rendering, heat transfer and antennas: design objectives."""

import cmath
import math

import numba as nb
import numpy as np

# Flexibility of a plane truss, with its own factorisation.

STIFFNESS = 200.0


@nb.njit
def solve_symmetric(a, b):
    """Overwrite `a` with its triangular factor and `b` with the solution."""
    n = len(b)
    for j in range(n):
        for i in range(j, n):
            s = a[i, j]
            for k in range(j):
                s -= a[i, k] * a[j, k]
            if i == j and s <= 0.0:
                raise ValueError("the structure is a mechanism")
            a[i, j] = math.sqrt(s) if i == j else s / a[j, j]
    for i in range(n):
        b[i] = (b[i] - np.sum(a[i, :i] * b[:i])) / a[i, i]
    for i in range(n - 1, -1, -1):
        b[i] = (b[i] - np.sum(a[i + 1 :, i] * b[i + 1 :])) / a[i, i]


def truss_compliance(areas, joints, bars, load, n_pinned):
    k = np.zeros((joints.size, joints.size))
    volume = 0.0
    for e, (p, q) in enumerate(bars):
        dx, dy = joints[q] - joints[p]
        length = math.hypot(dx, dy)
        direction = np.array([-dx, -dy, dx, dy]) / length
        local = STIFFNESS * areas[e] / length * np.outer(direction, direction)
        dofs = (2 * p, 2 * p + 1, 2 * q, 2 * q + 1)
        for a in range(4):
            for b in range(4):
                k[dofs[a], dofs[b]] += local[a, b]
        volume += areas[e] * length
    free = 2 * n_pinned
    shift = load.ravel()[free:].copy()
    solve_symmetric(k[free:, free:], shift)
    return np.dot(load.ravel()[free:], shift) + 0.05 * volume


def truss_inputs(rng):
    joints = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0], [2.0, 0.5]]) + rng.normal(
        0.0, 0.05, (5, 2)
    )
    bars = np.array([[0, 2], [1, 3], [0, 3], [1, 2], [2, 3], [2, 4], [3, 4]])
    load = np.zeros((5, 2))
    load[4] = 1.0, -5.0
    return rng.uniform(0.5, 1.5, 7), joints, bars, load, 2


# Yield of a cooled batch reactor, integrated with an adaptive step.

GAS_CONSTANT = 8.314e-3


@nb.njit
def reactor_rates(t, y, kinetics, coolant):
    feed, product, temp = y
    forming = kinetics[0] * np.exp(-kinetics[1] / GAS_CONSTANT * (1.0 / temp - 1.0 / 330.0)) * feed
    spoiling = (
        kinetics[2] * np.exp(-kinetics[3] / GAS_CONSTANT * (1.0 / temp - 1.0 / 330.0)) * product**2
    )
    return np.array(
        [-forming, forming - spoiling, 25.0 * forming - 1.5 * (temp - 273.15 - coolant + 2.0 * t)]
    )


@nb.njit
def integrate(rates, y, t_end, args=(), tol=3e-3):
    t, h = 0.0, 0.25
    while t < t_end:
        last = t + h >= t_end
        if last:
            h = t_end - t
        k1 = rates(t, y, *args)
        k2 = rates(t + h, y + h * k1, *args)
        error = 0.5 * h * np.sqrt(np.mean(((k2 - k1) / (1.0 + np.abs(y))) ** 2)) / tol
        if error <= 1.0:
            y = y + 0.5 * h * (k1 + k2)
            t = t_end if last else t + h
        h *= min(2.0, max(0.3, 0.8 / np.sqrt(error)))
    return y


def reactor_yield(kinetics, coolant, duration, start):
    end = integrate(reactor_rates, start, duration, args=(kinetics, coolant))
    return end[1] / start[0]


def reactor_inputs(rng):
    return (
        np.array([1.1, 45.0, 0.4, 60.0]) * rng.uniform(0.9, 1.1, 4),
        55.0,
        1.5,
        np.array([1.0, 0.05, 325.0]),
    )


# Image of shiny spheres under one lamp, compared with a photograph.


@nb.njit(inline="always")
def dot3(a, b):
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@nb.njit(inline="always")
def moved(a, scale, b):
    return a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2]


@nb.njit
def unit(a):
    return moved((0.0, 0.0, 0.0), 1.0 / math.sqrt(dot3(a, a)), a)


@nb.njit
def nearest_sphere(origin, ray, spheres):
    which, nearest = -1, math.inf
    for s in range(spheres.shape[0]):
        offset = moved(origin, -1.0, spheres[s])
        half = dot3(offset, ray)
        discriminant = half * half - dot3(offset, offset) + spheres[s, 3] ** 2
        if discriminant > 0.0 and 1e-6 < -half - math.sqrt(discriminant) < nearest:
            which, nearest = s, -half - math.sqrt(discriminant)
    return which, nearest


def render_error(spheres, albedo, lamp, photo):
    n = photo.shape[0]
    image = np.zeros((n, n, 3))
    for row, col in np.ndindex(n, n):
        point, strength = (0.0, 0.0, 0.0), 1.0
        ray = unit(((col + 0.5) / n - 0.5, (row + 0.5) / n - 0.5, 1.0))
        for _bounce in range(3):
            s, distance = nearest_sphere(point, ray, spheres)
            if s < 0:
                image[row, col] += strength * 0.2 * (1.0 + ray[1])
                break
            point = moved(point, distance, ray)
            normal = unit(moved(point, -1.0, spheres[s]))
            to_lamp = unit(moved((lamp[0], lamp[1], lamp[2]), -1.0, point))
            image[row, col, :] += strength * albedo[s] * max(dot3(normal, to_lamp), 0.0)
            ray = moved(ray, -2.0 * dot3(ray, normal), normal)
            strength *= 0.4
    return ((image - photo) ** 2).mean()


def render_inputs(rng):
    spheres = np.array([[-0.85, -0.1, 4.0, 1.0], [1.1, 0.3, 4.2, 0.9]]) + rng.normal(
        0.0, 0.02, (2, 4)
    )
    return (
        spheres,
        rng.uniform(0.2, 0.9, (2, 3)),
        np.array([1.0, 3.0, -1.0]),
        rng.uniform(0.0, 0.6, (4, 4, 3)),
    )


# Conductivity of a layered wall from a buried thermometer, with implicit time steps.


@nb.jit("void(f8[:], f8[:], f8[:], f8[:])", nopython=True, nogil=True)
def solve_tridiagonal(below, middle, above, rhs):
    n = rhs.shape[0]
    for i in range(1, n):
        factor = below[i] / middle[i - 1]
        middle[i] -= factor * above[i - 1]
        rhs[i] -= factor * rhs[i - 1]
    rhs[n - 1] /= middle[n - 1]
    for i in range(n - 2, -1, -1):
        rhs[i] = (rhs[i] - above[i] * rhs[i + 1]) / middle[i]


def wall_misfit(conductivity, film, temperature, outside, readings, probe):
    n = temperature.size
    bands = np.zeros((3, n))
    misfit = 0.0
    for step in range(len(outside)):
        k = conductivity * (1.0 + 0.004 * temperature)
        face = 2.0 * k[1:] * k[:-1] / (k[1:] + k[:-1])
        bands[0, 1:] = -face
        bands[2, :-1] = -face
        bands[1] = 1.0 - bands[0] - bands[2]
        bands[1, 0] += film
        temperature[0] += film * outside[step]
        solve_tridiagonal(bands[0], bands[1], bands[2], temperature)
        if step % 3 == 2:
            misfit += (temperature[probe] - readings[step // 3]) ** 2
    return misfit


def wall_inputs(rng):
    outside = 25.0 + 12.0 * np.sin(np.arange(18) / 3.0)
    return (
        rng.uniform(0.5, 2.0, 10),
        0.8,
        rng.uniform(15.0, 20.0, 10),
        outside,
        rng.uniform(18.0, 24.0, 6),
        3,
    )


# Side-lobe power of a line of antennas relative to its main beam.


@nb.njit
def radiate(positions, feeds, angles, pattern):
    for a in range(angles.size):
        for m in range(positions.size):
            pattern[a] += feeds[m] * cmath.exp(2j * math.pi * positions[m] * math.sin(angles[a]))


def side_lobe_ratio(gaps, gains, phases, steer_degrees, n_angles):
    positions = np.concatenate((np.zeros(1), np.cumsum(gaps)))
    feeds = gains * np.exp(1j * phases)
    feeds[1:] += (0.05 - 0.02j) * feeds[:-1] / gaps
    angles = np.linspace(-0.5 * np.pi, 0.5 * np.pi, n_angles)
    pattern = np.zeros(n_angles, dtype=np.complex128)
    radiate(positions, feeds, angles, pattern)
    power = (pattern * np.conj(pattern)).real
    in_beam = np.abs(angles - np.deg2rad(steer_degrees)) < 0.25
    return 10.0 * np.log10(np.max(np.where(in_beam, 0.0, power)) / power[in_beam].sum())


def antenna_inputs(rng):
    return (
        rng.uniform(0.4, 0.6, 7),
        rng.uniform(0.5, 1.0, 8),
        -0.5 * np.arange(8) + rng.normal(0.0, 0.2, 8),
        10.0,
        41,
    )
