"""Hydrology and geophysics: calibration and inversion objectives."""

import math

import numpy as np
from numba import njit, prange

# Rainfall-runoff model scored against a gauge record with gaps.

WARM_UP_DAYS = 5


@njit
def snow_step(pack, rain, temp, melt_rate):
    if temp < 0.0:
        return pack + rain, 0.0
    melt = min(pack, melt_rate * temp)
    return pack - melt, rain + melt


@njit
def lag_weights(base):
    n = int(np.ceil(base))
    w = np.empty(n)
    for k in range(n):
        w[k] = min(1.0, (k + 1) / base) ** 2 - (k / base) ** 2
    return w


def runoff_efficiency(params, rain, temp, gauge):
    melt_rate, capacity, shape, recession, base = params
    w = lag_weights(base)
    in_transit = np.zeros(len(w))
    flow = np.zeros(len(rain))
    pack, soil, aquifer = 0.0, 0.6 * capacity, 8.0
    for t in range(len(rain)):
        pack, water = snow_step(pack, rain[t], temp[t], melt_rate)
        recharge = water * (soil / capacity) ** shape
        soil += water - recharge - 0.2 * max(temp[t], 0.0) * soil / capacity
        if soil > capacity:
            recharge += soil - capacity
            soil = capacity
        aquifer += recharge
        released = recession * aquifer
        aquifer -= released
        for k in range(len(w) - 1):
            in_transit[k] = in_transit[k + 1] + w[k] * released
        in_transit[-1] = w[-1] * released
        flow[t] = in_transit[0]
    sim, obs = flow[WARM_UP_DAYS:], gauge[WARM_UP_DAYS:]
    ok = ~np.isnan(obs)
    return 1.0 - np.sum((sim[ok] - obs[ok]) ** 2) / np.sum((obs[ok] - obs[ok].mean()) ** 2)


def runoff_inputs(rng):
    gauge = rng.uniform(1.0, 5.0, 40)
    gauge[[9, 22, 23]] = np.nan
    params = np.array([2.5, 60.0, 1.8, 0.15, 3.4]) * rng.uniform(0.95, 1.05, 5)
    temp = np.linspace(-7.0, 9.0, 40) + rng.normal(0.0, 2.5, 40)
    return params, rng.uniform(0.5, 9.0, 40), temp, gauge


# Flood routing down a river network whose reaches are listed upstream first.

REACH = np.dtype([("length", "f8"), ("slope", "f8"), ("drains_to", "i8")])


@njit
def storage_coefficients(travel, weight, dt):
    denominator = 2.0 * travel * (1.0 - weight) + dt
    now = (dt - 2.0 * travel * weight) / denominator
    before = (dt + 2.0 * travel * weight) / denominator
    return now, before, 1.0 - now - before


def routed_peak(roughness, weight, reaches, lateral, dt):
    if not 0.0 <= weight <= 0.5:
        raise ValueError("weight must lie between 0 and 0.5")
    n_steps, n = lateral.shape
    outflow = np.ones(n)
    last_inflow = np.ones(n)
    peak = -np.inf
    for t in range(n_steps):
        inflow = lateral[t].copy()
        for r in range(n):
            reach = reaches[r]
            speed = outflow[r] ** 0.4 * reach["slope"] ** 0.3 / roughness[r] ** 0.6
            a, b, c = storage_coefficients(reach["length"] / speed, weight, dt)
            outflow[r] = a * inflow[r] + b * last_inflow[r] + c * outflow[r]
            if reach.drains_to >= 0:
                inflow[reach.drains_to] += outflow[r]
        last_inflow = inflow
        if outflow[-1] > peak:
            peak = outflow[-1]
    return peak


def routing_inputs(rng):
    reaches = np.zeros(6, dtype=REACH)
    reaches["length"] = rng.uniform(3000.0, 6000.0, 6)
    reaches["slope"] = rng.uniform(0.001, 0.004, 6)
    reaches["drains_to"] = [2, 2, 4, 4, 5, -1]
    storm = 1.0 + 6.0 * np.exp(-(((np.arange(24) - 7.0) / 3.0) ** 2))
    return (
        rng.uniform(0.03, 0.06, 6),
        0.15,
        reaches,
        np.outer(storm, rng.uniform(0.5, 1.5, 6)),
        1800.0,
    )


# Basin depth from a gravity profile, with the basin cut into vertical strips.

TWO_G_IN_MGAL = 2.0 * 6.674e-11 * 1e5


@njit
def corner_term(dx, dz):
    if dx == 0.0:
        return 0.0
    return 0.5 * dx * np.log(dx * dx + dz * dz) + dz * np.arctan2(dx, dz)


@njit
def over_corners(term, left, right, top, bottom):
    total = 0.0
    for i, dx in enumerate((right, left)):
        for j, dz in enumerate((bottom, top)):
            total += (-1) ** (i + j) * term(dx, dz)
    return total


@njit(parallel=True)
def basin_misfit(depth, contrast, edges, stations, measured):
    predicted = np.zeros(stations.shape[0])
    for s in prange(stations.shape[0]):
        x, height = stations[s, 0], stations[s, 1]
        for k in range(depth.size):
            strip = over_corners(
                corner_term, edges[k] - x, edges[k + 1] - x, height, height + depth[k]
            )
            predicted[s] += TWO_G_IN_MGAL * contrast * strip
    roughness = np.sum((depth[1:] - depth[:-1]) ** 2)
    return np.sum((predicted - measured) ** 2) + 1e-5 * roughness


def basin_inputs(rng):
    stations = np.column_stack([np.linspace(-500.0, 8500.0, 19), rng.uniform(2.0, 30.0, 19)])
    return (
        rng.uniform(300.0, 1200.0, 8),
        -420.0,
        np.linspace(0.0, 8000.0, 9),
        stations,
        rng.normal(-9.0, 2.0, 19),
    )


# Magnetotelluric sounding of a layered half-space.

MU_0 = 4e-7 * np.pi


@njit(fastmath=True, nogil=True)
def surface_impedance(resistivity, thickness, omega):
    z = np.sqrt(1j * omega * MU_0 * resistivity[-1])
    for layer in range(thickness.size - 1, -1, -1):
        intrinsic = np.sqrt(1j * omega * MU_0 * resistivity[layer])
        echo = (intrinsic - z) / (intrinsic + z)
        echo *= np.exp(-2.0 * thickness[layer] * intrinsic / resistivity[layer])
        z = intrinsic * (1.0 - echo) / (1.0 + echo)
    return z


def sounding_misfit(log_resistivity, thickness, periods, apparent, phase):
    assert log_resistivity.size == thickness.size + 1
    resistivity = 10.0**log_resistivity
    chi2 = 0.0
    for k, period in enumerate(periods):
        omega = 2.0 * np.pi / period
        z = surface_impedance(resistivity, thickness, omega)
        chi2 += np.log10(abs(z) ** 2 / (omega * MU_0) / apparent[k]) ** 2
        chi2 += (math.atan2(z.imag, z.real) - phase[k]) ** 2
    return chi2 / len(periods)


def sounding_inputs(rng):
    model = rng.uniform(0.8, 2.6, 5), rng.uniform(200.0, 900.0, 4)
    return *model, np.logspace(-3, 1, 12), rng.uniform(20.0, 200.0, 12), rng.uniform(0.5, 1.0, 12)


# Waveform misfit of a two-dimensional acoustic shot.


@njit("float64(float64, float64)")
def wavelet(t, frequency):
    a = (np.pi * (frequency * t - 1.0)) ** 2
    return (1.0 - 2.0 * a) * np.exp(-a)


@njit(fastmath=True)
def advance_wavefield(new, now, old, courant2):
    for i in range(1, now.shape[0] - 1):
        for j in range(1, now.shape[1] - 1):
            laplacian = (
                now[i - 1, j] + now[i + 1, j] + now[i, j - 1] + now[i, j + 1] - 4.0 * now[i, j]
            )
            new[i, j] = 2.0 * now[i, j] - old[i, j] + courant2[i - 1, j - 1] * laplacian


def waveform_misfit(velocity, frequency, recorded, source, dt, dx):
    nz, nx = velocity.shape
    courant2 = (velocity * dt / dx) ** 2
    old = np.zeros((nz + 2, nx + 2))
    now = np.zeros_like(old)
    new = np.zeros_like(old)
    misfit = 0.0
    for step in range(recorded.shape[0]):
        advance_wavefield(new, now, old, courant2)
        new[source] += wavelet(step * dt, frequency)
        residual = new[1, 1:-1:2] - recorded[step]
        misfit += 0.5 * np.dot(residual, residual)
        old, now, new = now, new, old
    return misfit


def waveform_inputs(rng):
    return rng.uniform(1.5, 2.5, (6, 8)), 12.0, rng.normal(0.0, 0.1, (50, 4)), (4, 3), 0.004, 0.02


# First-arrival times by sweeping until nothing changes.

FAR = 1e10


@njit
def upwind_time(a, b, cost):
    if abs(a - b) >= cost:
        return min(a, b) + cost
    return 0.5 * (a + b + math.sqrt(2.0 * cost * cost - (a - b) ** 2))


def traveltime_misfit(slowness, receivers, picks, spacing):
    nz, nx = slowness.shape
    time = np.full((nz + 2, nx + 2), FAR)
    time[3, 2] = 0.0
    changed = True
    while changed:
        changed = False
        for down, right in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
            for i in range(1 if down > 0 else nz, nz + 1 if down > 0 else 0, down):
                for j in range(1 if right > 0 else nx, nx + 1 if right > 0 else 0, right):
                    a = min(time[i - 1, j], time[i + 1, j])
                    b = min(time[i, j - 1], time[i, j + 1])
                    if a >= FAR and b >= FAR:
                        continue
                    candidate = upwind_time(a, b, spacing * slowness[i - 1, j - 1])
                    if candidate < time[i, j]:
                        time[i, j] = candidate
                        changed = True
    misfit = 0.0
    for k in range(len(picks)):
        i, j = receivers[k]
        misfit += (time[i, j] - picks[k]) ** 2
    return misfit


def traveltime_inputs(rng):
    receivers = np.array([[1, 7], [3, 7], [6, 7], [6, 4], [6, 1], [1, 4]])
    return rng.uniform(0.4, 0.7, (6, 7)), receivers, rng.uniform(1.0, 3.0, 6), 1.0
