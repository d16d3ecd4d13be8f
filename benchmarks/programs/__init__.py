"""Twenty-eight programs in the style of real users' code, each with small and with large inputs.

`large(rng, scale)` takes Numba at least 10 ms at scale 1, and its work is proportional to `scale`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import njit

from . import earth, engineering, finance, physics, statistics


class Program(NamedTuple):
    function: Callable
    argnums: tuple
    small: Callable
    large: Callable

    @property
    def name(self):
        return self.function.__name__


def changed(small, **makers):
    """Large inputs: the small ones, with argument k made by `makers["_k"](rng, scale)`."""

    def large(rng, scale):
        args = enumerate(small(rng))
        return tuple(makers[f"_{k}"](rng, scale) if f"_{k}" in makers else x for k, x in args)

    return large


def times(count):
    return lambda rng, scale: count * scale


def uniform(low, high, rows, *rest):
    return lambda rng, scale: rng.uniform(low, high, (rows * scale, *rest))


def fixed(low, high, *shape):
    return lambda rng, scale: rng.uniform(low, high, shape)


def river(rng, scale):
    reaches = np.zeros(200, earth.REACH)
    reaches["length"], reaches["slope"] = rng.uniform(3e3, 6e3, 200), rng.uniform(1e-3, 4e-3, 200)
    reaches["drains_to"] = [*range(1, 200), -1]
    return (
        rng.uniform(0.03, 0.06, 200),
        0.15,
        reaches,
        rng.uniform(1, 7, (1200 * scale, 200)),
        1800.0,
    )


def basin(rng, scale):
    n = 500 * scale
    stations = np.column_stack([np.linspace(-500, 8500, n), rng.uniform(2, 30, n)])
    depths, edges = rng.uniform(300, 1200, 400), np.linspace(0, 8000, 401)
    return depths, -420.0, edges, stations, rng.normal(-9, 2, n)


def sounding(rng, scale):
    n, model = 10_000 * scale, (rng.uniform(0.8, 2.6, 40), rng.uniform(20, 90, 39))
    return *model, np.logspace(-3, 1, n), rng.uniform(20, 200, n), rng.uniform(0.5, 1, n)


def traveltimes(rng, scale):
    _, *rest = earth.traveltime_inputs(rng)
    return np.full((1000 * scale, 400), 0.5), *rest  # So the number of sweeps does not grow.


def trusses(rng, scale):
    bays = round(130 * scale ** (1 / 3))  # The factorisation is cubic.
    joints = np.indices((bays + 1, 2)).reshape(2, -1).T + rng.normal(0, 0.05, (2 * bays + 2, 2))
    bay = np.array([[0, 2], [1, 3], [0, 3], [1, 2], [2, 3]])
    bars = np.concatenate([bay + 2 * k for k in range(bays)])
    load = np.zeros_like(joints)
    load[-1] = 1.0, -5.0
    return rng.uniform(0.5, 1.5, len(bars)), np.ascontiguousarray(joints), bars, load, 2


def reactor(rng, scale):
    kinetics, coolant, _, start = engineering.reactor_inputs(rng)
    return kinetics * [1, 1e-3, 1, 1e-3], coolant + 4.5e5 * scale, 1.5e5 * scale, start


def photograph(rng, scale):
    side = round(400 * scale**0.5)
    return *engineering.render_inputs(rng)[:3], rng.uniform(0, 0.6, (side, side, 3))


def wall(rng, scale):
    outside = 25 + 12 * np.sin(np.arange(900 * scale) / 3)
    cells = rng.uniform(0.5, 2, 1000), 0.8, rng.uniform(15, 20, 1000)
    return *cells, outside, rng.uniform(18, 24, 300 * scale), 3


def antennas(rng, scale):
    layout = rng.uniform(0.4, 0.6, 99), rng.uniform(0.5, 1, 100), rng.normal(0, 1, 100)
    return *layout, 10.0, 4000 * scale


def smile(rng, scale):
    params, forward, *_ = finance.smile_inputs(rng)
    return (
        params,
        forward,
        np.linspace(80, 125, 70_000 * scale),
        rng.uniform(0.18, 0.26, 70_000 * scale),
        0.9,
    )


def bond(rng, scale):
    return 0.02 + 1e-4 * rng.random(60), 0.012, 4.5, 50.0, 6000 * scale


def returns(rng, scale):
    n = 500_000 * scale
    return *finance.volatility_inputs(rng)[:3], rng.standard_t(6, n), np.empty(n)


def households(rng, scale):
    *rest, small = finance.consumption_inputs(rng)
    return *rest, finance.Economy(np.linspace(0, 2.5, 2000) ** 2, small.transition, 80 * scale)


def molecules(rng, scale):
    lattice = 1.1 * np.indices((4, 4, 4)).reshape(3, -1).T + rng.normal(0, 0.04, (64, 3))
    state = np.ascontiguousarray(lattice), rng.normal(0, 0.3, (64, 3))
    return *state, np.array([1.0, 2.0, 1.15]), 4.6, 0.001, 60 * scale


def transits(rng, scale):
    n = 150_000 * scale
    data = np.linspace(-0.09, 0.1, n), np.arange(n) % 2, rng.normal(0.992, 0.004, n)
    return *physics.transit_inputs(rng)[:2], *data


def plasma(rng, scale):
    return rng.uniform(0, 2 * np.pi, 20_000), rng.normal(0, 0.8, 20_000), 1e-4, 64, 50 * scale


def series(rng, scale):
    n = 200 * scale
    return rng.normal(size=(200, 2)), 0.7, rng.normal(size=(n, 200, 2)), np.full(n, 199)


def transducer(rng, scale):
    frames = 800 * scale
    return rng.normal(size=frames * 50 * 40), rng.integers(1, 40, 49, np.int32), frames, 40


def survival(rng, scale):
    n = 100_000 * scale
    people = rng.normal(size=(n, 3)), rng.exponential(2, n), rng.random(n) < 0.7, np.arange(n) % 4
    return rng.normal(0, 0.5, 3), *people, 0.3


def repeated(function, count):
    """For a program with nothing to scale: the sum of `count` calls on nearby inputs."""
    one = njit(function)

    def many(burn, wait, r, v, target, calls=1):
        total = 0.0
        for k in range(calls):
            total += one(burn, wait + 1e-3 * k, r, v, target)
        return total

    many.__name__ = function.__name__
    return many, lambda rng, scale: (*physics.orbit_inputs(rng), count * scale)


_orbits, _orbit_inputs = repeated(physics.miss_distance, 10_000)
_days = uniform(0.5, 9, 400_000)

PROGRAMS = [
    Program(
        earth.runoff_efficiency,
        (0, 1),
        earth.runoff_inputs,
        changed(earth.runoff_inputs, _1=_days, _2=uniform(-7, 9, 400_000), _3=_days),
    ),
    Program(earth.routed_peak, (0, 1), earth.routing_inputs, river),
    Program(earth.basin_misfit, (0, 1), earth.basin_inputs, basin),
    Program(earth.sounding_misfit, (0, 1), earth.sounding_inputs, sounding),
    Program(
        earth.waveform_misfit,
        (0, 1),
        earth.waveform_inputs,
        changed(
            earth.waveform_inputs, _0=fixed(1.5, 2.5, 200, 200), _2=uniform(-0.1, 0.1, 600, 100)
        ),
    ),
    Program(earth.traveltime_misfit, (0,), earth.traveltime_inputs, traveltimes),
    Program(engineering.truss_compliance, (0, 1), engineering.truss_inputs, trusses),
    Program(engineering.reactor_yield, (0, 1, 2, 3), engineering.reactor_inputs, reactor),
    Program(engineering.render_error, (0, 1, 2), engineering.render_inputs, photograph),
    Program(engineering.wall_misfit, (0, 1, 2), engineering.wall_inputs, wall),
    Program(engineering.side_lobe_ratio, (0, 1, 2), engineering.antenna_inputs, antennas),
    Program(
        finance.american_option,
        (0, 1, 2, 3),
        finance.american_inputs,
        changed(finance.american_inputs, _6=lambda rng, scale: round(2000 * scale**0.5)),
    ),
    Program(
        finance.asian_monte_carlo,
        (0, 1),
        finance.asian_inputs,
        changed(finance.asian_inputs, _3=times(3000), _4=lambda *_: 100),
    ),
    Program(finance.smile_error, (0, 1), finance.smile_inputs, smile),
    Program(finance.bond_value, (0, 1, 2), finance.bond_inputs, bond),
    Program(finance.volatility_likelihood, (0, 1, 2), finance.volatility_inputs, returns),
    Program(finance.mean_consumption, (0, 1, 2, 3), finance.consumption_inputs, households),
    Program(physics.final_potential, (0, 1, 2), physics.dynamics_inputs, molecules),
    Program(
        physics.channel_throughput,
        (0, 1, 2),
        physics.channel_inputs,
        changed(physics.channel_inputs, _0=fixed(0.05, 0.5, 64, 64), _3=times(80)),
    ),
    Program(_orbits, (0, 1, 2, 3), physics.orbit_inputs, _orbit_inputs),
    Program(physics.transit_chi2, (0, 1), physics.transit_inputs, transits),
    Program(physics.field_energy, (0, 1, 2), physics.plasma_inputs, plasma),
    Program(
        physics.tank_enstrophy,
        (0, 1, 2),
        physics.tank_inputs,
        changed(
            physics.tank_inputs,
            _0=fixed(-1, 1, 100, 100),
            _1=fixed(0.5, 1.5, 98),
            _3=lambda *_: 1e-4,
            _4=times(80),
        ),
    ),
    Program(statistics.template_loss, (0, 1), statistics.template_inputs, series),
    Program(statistics.transducer_loss, (0,), statistics.transducer_inputs, transducer),
    Program(
        statistics.kalman_likelihood,
        (0, 1, 2, 3),
        statistics.kalman_inputs,
        changed(statistics.kalman_inputs, _4=uniform(-1, 1, 5000, 2)),
    ),
    Program(
        statistics.extended_likelihood,
        (0, 1, 2, 3, 4, 5),
        statistics.peak_inputs,
        changed(statistics.peak_inputs, _6=uniform(1.8, 4.7, 500_000)),
    ),
    Program(statistics.partial_likelihood, (0, 1), statistics.survival_inputs, survival),
]
