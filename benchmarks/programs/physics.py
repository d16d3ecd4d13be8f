"""Particles, fluids, plasmas and orbits."""

from math import acos, cos, floor, pi, sin, sqrt

import numpy as np
from numba import njit, prange

# A short molecular dynamics run in a periodic box.

CUTOFF = 2.2


@njit
def morse_pair(r, params):
    decay = np.exp(-params[1] * (r - params[2]))
    return params[0] * decay * (decay - 2.0), 2.0 * params[0] * params[1] * decay * (decay - 1.0)


@njit
def accumulate_forces(pos, force, box, pair, params):
    force[:] = 0.0
    energy = 0.0
    for i in range(len(pos) - 1):
        for j in range(i + 1, len(pos)):
            d = pos[i] - pos[j]
            for axis in range(3):
                d[axis] -= box * round(d[axis] / box)
            r = sqrt(d[0] ** 2 + d[1] ** 2 + d[2] ** 2)
            if r < CUTOFF:
                u, push = pair(r, params)
                energy += u
                force[i] += push * d / r
                force[j] -= push * d / r
    return energy


def final_potential(pos, vel, params, box, dt, n_steps):
    force = np.empty_like(pos)
    energy = accumulate_forces(pos, force, box, morse_pair, params)
    for _ in range(n_steps):
        vel += 0.5 * dt * force
        pos += dt * vel
        pos %= box
        energy = accumulate_forces(pos, force, box, morse_pair, params)
        vel += 0.5 * dt * force
    return energy / pos.shape[0]


def dynamics_inputs(rng):
    pos = 1.1 * np.indices((2, 2, 2)).reshape(3, -1).T + rng.normal(0.0, 0.04, (8, 3))
    return (
        np.ascontiguousarray(pos),
        rng.normal(0.0, 0.3, (8, 3)),
        np.array([1.0, 2.0, 1.15]),
        4.6,
        0.01,
        12,
    )


# Lattice Boltzmann flow through a porous channel.

CX = np.array([0, 1, -1, 0, 0, 1, -1, 1, -1])
CY = np.array([0, 0, 0, 1, -1, 1, -1, -1, 1])
REVERSED = np.array([0, 2, 1, 4, 3, 6, 5, 8, 7])
WEIGHT = np.array([16.0, 4.0, 4.0, 4.0, 4.0, 1.0, 1.0, 1.0, 1.0]) / 36.0


@njit(parallel=True, fastmath=True)
def collide_and_stream(src, dst, solid, tau, drive):
    nx, ny = solid.shape
    for x in prange(nx):
        for y in range(ny):
            rho = ux = uy = 0.0
            for q in range(9):
                rho += src[x, y, q]
                ux += CX[q] * src[x, y, q]
                uy += CY[q] * src[x, y, q]
            ux = (1.0 - solid[x, y]) * ux / rho + tau * drive
            uy = (1.0 - solid[x, y]) * uy / rho
            for q in range(9):
                along = 3.0 * (CX[q] * ux + CY[q] * uy)
                rest = WEIGHT[q] * rho * (1.0 + along + 0.5 * along**2 - 1.5 * (ux * ux + uy * uy))
                leaving = src[x, y, q] + (rest - src[x, y, q]) / tau
                if 0 <= y + CY[q] < ny:
                    dst[(x + CX[q]) % nx, y + CY[q], q] = leaving
                else:
                    dst[x, y, REVERSED[q]] = leaving


def channel_throughput(solid, tau, drive, n_steps):
    nx, ny = solid.shape
    a = np.empty((nx, ny, 9))
    a[:, :] = WEIGHT
    b = a.copy()
    for _ in range(n_steps):
        collide_and_stream(a, b, solid, tau, drive)
        a, b = b, a
    return np.sum(a[0] * CX)


def channel_inputs(rng):
    return rng.uniform(0.05, 0.5, (6, 5)), 0.8, 0.02, 15


# Distance by which a coasting spacecraft misses its target after a burn.

EARTH_MU = 398600.4418


@njit
def anomaly_change(mean_change, e_cos, e_sin):
    x = mean_change
    for _ in range(40):
        error = x - e_cos * sin(x) + e_sin * (1.0 - cos(x)) - mean_change
        step = error / (1.0 - e_cos * cos(x) + e_sin * sin(x))
        x -= step
        if abs(step) < 1e-13:
            break
    else:
        raise RuntimeError("anomaly did not converge")
    return x


@njit
def coast(r, v, seconds):
    radius = np.linalg.norm(r)
    a = 1.0 / (2.0 / radius - (v @ v) / EARTH_MU)
    if a <= 0.0:
        raise ValueError("the orbit is not closed")
    motion = sqrt(EARTH_MU / a**3)
    x = anomaly_change(motion * seconds, 1.0 - radius / a, (r @ v) / sqrt(EARTH_MU * a))
    r_new = (1.0 - a / radius * (1.0 - cos(x))) * r + (seconds - (x - sin(x)) / motion) * v
    new_radius = np.linalg.norm(r_new)
    v_new = (
        -sqrt(EARTH_MU * a) * sin(x) / (radius * new_radius) * r
        + (1.0 - a / new_radius * (1.0 - cos(x))) * v
    )
    return r_new, v_new


def miss_distance(burn, wait, r, v, target):
    r, v = coast(r, v, wait)
    forward = v / np.linalg.norm(v)
    normal = np.cross(r, v)
    normal /= np.linalg.norm(normal)
    frame = np.vstack((forward, normal, np.cross(forward, normal)))
    r, v = coast(r, v + frame.T @ burn, 5000.0 - wait)
    return np.linalg.norm(r - target)


def orbit_inputs(rng):
    r = np.array([7000.0, 300.0, -200.0]) + rng.normal(0.0, 30.0, 3)
    return (
        rng.normal(0.2, 0.1, 3),
        900.0,
        r,
        np.array([-0.3, 7.4, 1.6]),
        np.array([-4000.0, -7500.0, -900.0]),
    )


# Light curve of a planet crossing a star that is darker towards its edge.


@njit(fastmath=True)
def overlap(big, small, gap):
    if gap >= big + small:
        return 0.0
    if gap <= abs(big - small):
        return pi * min(big, small) ** 2
    a = acos((gap * gap + small * small - big * big) / (2.0 * gap * small))
    b = acos((gap * gap + big * big - small * small) / (2.0 * gap * big))
    return small * small * a + big * big * b - gap * big * sin(b)


@njit
def blocked_fraction(gap, size, darkening, n_rings=4):
    hidden = whole = covered_inside = 0.0
    for ring in range(n_rings):
        inner, outer = ring / n_rings, (ring + 1) / n_rings
        edge = 1.0 - sqrt(1.0 - 0.25 * (inner + outer) ** 2)
        brightness = 1.0 - darkening[0] * edge - darkening[1] * edge**2
        covered = overlap(outer, size, gap)
        hidden += brightness * (covered - covered_inside)
        whole += brightness * pi * (outer**2 - inner**2)
        covered_inside = covered
    return hidden / whole


@njit(parallel=True)
def transit_chi2(orbit, darkening, times, band, flux):
    size, epoch, period, distance, impact = orbit[0], orbit[1], orbit[2], orbit[3], orbit[4]
    darkening = np.atleast_2d(darkening)
    chi2 = 0.0
    for i in prange(times.size):
        angle = 2.0 * pi * (times[i] - epoch) / period
        gap = sqrt((distance * sin(angle)) ** 2 + (impact * cos(angle)) ** 2)
        model = 1.0 - blocked_fraction(gap, size, darkening[band[i]]) if cos(angle) > 0.0 else 1.0
        chi2 += ((flux[i] - model) / 0.002) ** 2
    return chi2


def transit_inputs(rng):
    data = np.linspace(-0.09, 0.1, 14), np.arange(14) % 2, rng.normal(0.992, 0.004, 14)
    return np.array([0.11, 0.004, 3.2, 8.0, 0.3]), rng.uniform(0.15, 0.4, (2, 2)), *data


# Electrostatic particle-in-cell run on a ring.


@njit
def cell_and_share(x, inverse_dx, n_cells):
    left = int(floor(x * inverse_dx))
    return left % n_cells, (left + 1) % n_cells, x * inverse_dx - left


@njit
def deposit(x, charge, inverse_dx, density):
    density.fill(0.0)
    for p in range(x.shape[0]):
        left, right, share = cell_and_share(x[p], inverse_dx, density.shape[0])
        density[left] += charge * (1.0 - share) * inverse_dx
        density[right] += charge * share * inverse_dx


def field_energy(x, v, charge, n_cells, n_steps):
    dx, dt = 2.0 * pi / n_cells, 0.1
    density = np.empty(n_cells, dtype=x.dtype)
    history = np.zeros(n_steps)
    for step in range(n_steps):
        deposit(x, charge, 1.0 / dx, density)
        density -= density.mean()
        field = dx * (np.cumsum(density) - 0.5 * density)
        field -= field.mean()
        for p in range(x.shape[0]):
            left, right, share = cell_and_share(x[p], 1.0 / dx, n_cells)
            v[p] += dt * ((1.0 - share) * field[left] + share * field[right])
            x[p] += dt * v[p] / sqrt(1.0 + 0.04 * v[p] ** 2)
        history[step] = 0.5 * dx * np.sum(field**2)
    return history[n_steps // 2 :].mean()


def plasma_inputs(rng):
    return (
        rng.uniform(0.0, 2.0 * pi, 12),
        np.tile([0.8, -0.8], 6) + rng.normal(0.0, 0.1, 12),
        0.5,
        6,
        6,
    )


# Stirred square tank in vorticity form, written with whole-array slices.


@njit(fastmath=True)
def neighbours(a):
    return a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:] + a[1:-1, :-2]


@njit
def relax_stream(psi, omega, h, sweeps):
    for _ in range(sweeps):
        psi[1:-1, 1:-1] = 0.25 * (neighbours(psi) + h * h * omega[1:-1, 1:-1])


def tank_enstrophy(omega, lid, viscosity, dt, n_steps):
    h = 1.0 / (omega.shape[0] - 1)
    psi = np.zeros_like(omega)
    for _ in range(n_steps):
        relax_stream(psi, omega, h, sweeps=6)
        omega[0, :] = -2.0 * psi[1, :] / h**2
        omega[-1, 1:-1] = -2.0 * (psi[-2, 1:-1] + h * lid) / h**2
        omega[:, 0] = -2.0 * psi[:, 1] / h**2
        omega[:, -1] = -2.0 * psi[:, -2] / h**2
        u = (psi[2:, 1:-1] - psi[:-2, 1:-1]) / (2.0 * h)
        v = (psi[1:-1, :-2] - psi[1:-1, 2:]) / (2.0 * h)
        carried = u * (omega[1:-1, 2:] - omega[1:-1, :-2]) + v * (
            omega[2:, 1:-1] - omega[:-2, 1:-1]
        )
        diffused = neighbours(omega) - 4.0 * omega[1:-1, 1:-1]
        omega[1:-1, 1:-1] += dt * (viscosity * diffused / h**2 - carried / (2.0 * h))
    return 0.5 * h * h * np.sum(omega[1:-1, 1:-1] ** 2)


def tank_inputs(rng):
    return rng.normal(size=(7, 7)), rng.uniform(0.5, 1.5, 5), 0.08, 0.02, 8
