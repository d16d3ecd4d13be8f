"""Eight scalar float64 functions, written the way a Numba user would write them."""

from __future__ import annotations

import math
from collections import namedtuple

import numpy as np
from numba import njit

Workload = namedtuple("Workload", "function argnums inputs small large")


def epidemic(contacts, susceptibility, mobility, population, cases, incubation, recovery):
    """Poisson deviance of daily cases under an age-structured SEIR model."""
    days, groups = cases.shape
    e = 1e-4 * population
    s = population - e
    sick = np.zeros(groups)
    force = np.empty(groups)
    loss = 0.0
    for t in range(days):
        for a in range(groups):
            force[a] = 0.0
            for b in range(groups):
                force[a] += contacts[a, b] * sick[b] / population[b]
        for a in range(groups):
            infected = s[a] * (1.0 - math.exp(-mobility[t] * susceptibility[a] * force[a]))
            onset = incubation * e[a]
            s[a] += 0.003 * (population[a] - s[a]) - infected
            e[a] += infected - onset
            sick[a] += onset - recovery * sick[a]
            expected = 0.3 * onset + 0.1
            loss += expected - cases[t, a] * math.log(expected)
    return loss


def epidemic_inputs(rng, days, groups):
    return (
        rng.uniform(0, 20 / groups, (groups, groups)),
        rng.uniform(0.03, 0.07, groups),
        rng.uniform(0.8, 1.2, days),
        rng.uniform(5e4, 2e5, groups),
        rng.poisson(50, (days, groups)).astype(float),
        0.25,
        0.2,
    )


@njit
def substitution(length, frequencies, out):
    stay = math.exp(-length)
    for a in range(4):
        for b in range(4):
            out[a, b] = (1.0 - stay) * frequencies[b]
        out[a, a] += stay


def phylogeny(lengths, frequencies, children, tips):
    """Log-likelihood of an alignment by Felsenstein's pruning; inner nodes are in post-order."""
    sites, taxa = tips.shape
    nodes = 2 * taxa - 1
    p = np.empty((nodes - 1, 4, 4))
    for node in range(nodes - 1):
        substitution(lengths[node], frequencies, p[node])
    partial = np.empty((nodes, 4))
    loglik = 0.0
    for site in range(sites):
        for leaf in range(taxa):
            for a in range(4):
                partial[leaf, a] = 1.0 if tips[site, leaf] == a else 0.0
        for k in range(taxa - 1):
            left, right = children[k, 0], children[k, 1]
            for a in range(4):
                from_left = 0.0
                from_right = 0.0
                for b in range(4):
                    from_left += p[left, a, b] * partial[left, b]
                    from_right += p[right, a, b] * partial[right, b]
                partial[taxa + k, a] = from_left * from_right
        likelihood = 0.0
        for a in range(4):
            likelihood += frequencies[a] * partial[nodes - 1, a]
        loglik += math.log(likelihood)
    return loglik


def phylogeny_inputs(rng, sites, taxa):
    roots, children = list(range(taxa)), []
    for k in range(taxa - 1):
        children.append([roots.pop(rng.integers(len(roots))) for _ in range(2)])
        roots.append(taxa + k)
    lengths = rng.uniform(0.05, 0.5, 2 * taxa - 2)
    tips = rng.integers(4, size=(sites, taxa))
    return lengths, np.array([0.3, 0.2, 0.2, 0.3]), np.array(children), tips


@njit
def hll_flux(left, right, out):
    ul, ur = left[1] / left[0], right[1] / right[0]
    pl = 0.4 * (left[2] - 0.5 * left[1] * ul)
    pr = 0.4 * (right[2] - 0.5 * right[1] * ur)
    cl, cr = math.sqrt(1.4 * pl / left[0]), math.sqrt(1.4 * pr / right[0])
    sl, sr = min(ul - cl, ur - cr), max(ul + cl, ur + cr)
    fl = (left[1], left[1] * ul + pl, ul * (left[2] + pl))
    fr = (right[1], right[1] * ur + pr, ur * (right[2] + pr))
    for k in range(3):
        if sl >= 0.0:
            out[k] = fl[k]
        elif sr <= 0.0:
            out[k] = fr[k]
        else:
            out[k] = (sr * fl[k] - sl * fr[k] + sl * sr * (right[k] - left[k])) / (sr - sl)


def shock_tube(initial, density, dt_over_dx, steps):
    """Density misfit after finite-volume steps of the 1-D Euler equations, with HLL fluxes."""
    u = initial.copy()
    n = len(u)
    flux = np.empty((n - 1, 3))
    for _ in range(steps):
        for i in range(n - 1):
            hll_flux(u[i], u[i + 1], flux[i])
        for i in range(1, n - 1):
            for k in range(3):
                u[i, k] -= dt_over_dx * (flux[i, k] - flux[i - 1, k])
    misfit = 0.0
    for i in range(n):
        misfit += (u[i, 0] - density[i]) ** 2
    return misfit


def shock_tube_inputs(rng, n, steps):
    x = np.linspace(0, 1, n)
    rho = np.where(x < 0.4, 1.0, 0.125) * rng.uniform(0.98, 1.02, n)
    v = np.where(x < 0.4, 0.75, 0.0) + 0.2 * np.sin(9 * x)
    p = np.where(x < 0.4, 1.0, 0.1) + 0.05 * x
    state = np.column_stack([rho, rho * v, p / 0.4 + 0.5 * rho * v * v])
    return state, rng.uniform(0.1, 1, n), 0.2, steps


def rna_folding(pair_energy, unpaired, sequence, temperature):
    """Ensemble free energy of an RNA strand: McCaskill's recursion with base-pair energies."""
    n = len(sequence)
    z = np.ones((n + 1, n + 1))  # z[i, j] sums over the structures of sequence[i:j].
    boltzmann = np.exp(-pair_energy / temperature)
    for span in range(1, n + 1):
        for i in range(n - span + 1):
            j = i + span
            total = unpaired[j - 1] * z[i, j - 1]
            for k in range(i, j - 4):
                total += z[i, k] * boltzmann[sequence[k], sequence[j - 1]] * z[k + 1, j - 1]
            z[i, j] = total
    return -temperature * math.log(z[0, n])


def rna_folding_inputs(rng, n):
    energy = np.array([[4, 4, 4, -0.2], [4, 4, -0.5, 4], [4, -0.5, 4, 0.3], [-0.2, 4, 0.3, 4]])
    return energy, rng.uniform(0.5, 0.7, n), rng.integers(4, size=n), 0.62


@njit
def line_integral(image, x, y, dx, dy):
    """Walks a ray from cell to cell until it leaves the image."""
    ny, nx = image.shape
    col, row = int(x), int(y)
    step_x = 1 if dx > 0.0 else -1
    step_y = 1 if dy > 0.0 else -1
    next_x = (col + (1 if dx > 0.0 else 0) - x) / dx
    next_y = (row + (1 if dy > 0.0 else 0) - y) / dy
    t = 0.0
    total = 0.0
    while 0 <= col < nx and 0 <= row < ny:
        if next_x < next_y:
            total += image[row, col] * (next_x - t)
            t = next_x
            next_x += 1.0 / abs(dx)
            col += step_x
        else:
            total += image[row, col] * (next_y - t)
            t = next_y
            next_y += 1.0 / abs(dy)
            row += step_y
    return total


def tomography(image, rays, counts, source):
    """Poisson negative log-likelihood of transmission CT. A ray: x, y, dx, dy."""
    loss = 0.0
    for r in range(len(rays)):
        depth = line_integral(image, rays[r, 0], rays[r, 1], rays[r, 2], rays[r, 3])
        loss += source * math.exp(-depth) + counts[r] * depth
    return loss


def tomography_inputs(rng, n, views, detectors):
    theta = np.repeat((np.arange(views) + 0.37) * 2 * np.pi / views, detectors)
    heading = theta + np.pi + np.tile(np.linspace(-0.7, 0.7, detectors), views)
    x, y = n * (0.5 + 0.49 * np.cos(theta)), n * (0.5 + 0.49 * np.sin(theta))
    rays = np.column_stack([x, y, np.cos(heading), np.sin(heading)])
    return rng.uniform(0, 2 / n, (n, n)), rays, rng.poisson(400, len(rays)).astype(float), 1e3


def sinkhorn(x, y, a, b, epsilon, iterations):
    """Entropic optimal-transport cost between weighted points on a line, in NumPy style."""
    cost = (x.reshape(-1, 1) - y.reshape(1, -1)) ** 2
    kernel = np.exp(-cost / epsilon)
    u = np.ones(len(x))
    v = np.ones(len(y))
    for _ in range(iterations):
        u = a / (kernel @ v)
        v = b / (u @ kernel)
    return np.sum(u.reshape(-1, 1) * kernel * v * cost)


def sinkhorn_inputs(rng, n, m, iterations):
    a, b = rng.dirichlet(np.full(n, 5.0)), rng.dirichlet(np.full(m, 5.0))
    return rng.random(n), rng.random(m) ** 2, a, b, 0.05, iterations


@njit
def link_transform(theta, d, a, alpha):
    ct, st, ca, sa = math.cos(theta), math.sin(theta), math.cos(alpha), math.sin(alpha)
    m = np.zeros((4, 4))
    m[0, 0], m[0, 1], m[0, 2], m[0, 3] = ct, -st * ca, st * sa, a * ct
    m[1, 0], m[1, 1], m[1, 2], m[1, 3] = st, ct * ca, -ct * sa, a * st
    m[2, 1], m[2, 2], m[2, 3] = sa, ca, d
    m[3, 3] = 1.0
    return m


@njit
def compose(p, q):
    out = np.zeros((4, 4))
    for i in range(4):
        for j in range(4):
            for k in range(4):
                out[i, j] += p[i, k] * q[k, j]
    return out


def robot_arm(links, angles, measured):
    """Calibration error of an arm's tip. A link's Denavit-Hartenberg row: offset, d, a, alpha."""
    error = 0.0
    for s in range(len(angles)):
        pose = np.eye(4)
        for j in range(len(links)):
            link = link_transform(angles[s, j] + links[j, 0], links[j, 1], links[j, 2], links[j, 3])
            pose = compose(pose, link)
        for k in range(3):
            error += (pose[k, 3] - measured[s, k]) ** 2
    return error


def robot_arm_inputs(rng, samples, joints):
    links = rng.uniform([-0.1, 0, 0, -1.6], [0.1, 0.4, 0.5, 1.6], (joints, 4))
    return links, rng.uniform(-3, 3, (samples, joints)), 0.5 * rng.normal(size=(samples, 3))


def equaliser(sections, drive, signal, wanted):
    """Mean squared error of a cascade of biquads and a soft clipper. A row: b0, b1, b2, a1, a2."""
    state = np.zeros((len(sections), 2))
    error = 0.0
    for t in range(len(signal)):
        x = signal[t]
        for s in range(len(sections)):
            y = sections[s, 0] * x + state[s, 0]
            state[s, 0] = sections[s, 1] * x - sections[s, 3] * y + state[s, 1]
            state[s, 1] = sections[s, 2] * x - sections[s, 4] * y
            x = y
        x *= drive
        error += (x / (1.0 + abs(x)) - wanted[t]) ** 2
    return error / len(signal)


def equaliser_inputs(rng, n, count):
    pitch = np.cos(np.linspace(0.2, 2.6, count))
    zeros, poles = rng.uniform(0.7, 0.95, (2, count))
    rows = [np.ones(count), -2 * zeros * pitch, zeros**2, -2 * poles * pitch, poles**2]
    return np.column_stack(rows), 1.5, 0.3 * rng.normal(size=n), rng.uniform(-0.5, 0.5, n)


WORKLOADS = {
    workload.function.__name__: workload
    for workload in [
        Workload(epidemic, (0, 1, 2), epidemic_inputs, (260, 8), (1200, 150)),
        Workload(phylogeny, (0, 1), phylogeny_inputs, (350, 12), (60_000, 64)),
        Workload(shock_tube, (0,), shock_tube_inputs, (100, 22), (2500, 700)),
        Workload(rna_folding, (0, 1), rna_folding_inputs, (58,), (520,)),
        Workload(tomography, (0,), tomography_inputs, (32, 18, 32), (256, 256, 300)),
        Workload(sinkhorn, (0, 1), sinkhorn_inputs, (48, 56, 28), (900, 1000, 100)),
        Workload(robot_arm, (0,), robot_arm_inputs, (75, 6), (50_000, 7)),
        Workload(equaliser, (0, 1), equaliser_inputs, (6500, 4), (2_500_000, 10)),
    ]
}
