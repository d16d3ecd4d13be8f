"""Regenerates enzyme_numba/library/coefficients.py: run `python tools/fit_polynomials.py`."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from mpmath import mp, mpf

OUTPUT = Path(__file__).parent.parent / "enzyme_numba" / "library" / "coefficients.py"
PRECISIONS = {32: 24, 64: 53}
EXPONENT_BITS = {32: 8, 64: 11}
GRID_POINTS = 600

mp.prec = 200


class Fit(NamedTuple):
    """A polynomial P for `target`. An error in P, times `weight`, is the error that counts."""

    name: str
    meaning: str
    terms: dict[int, int]
    interval: tuple[mpf, mpf]
    target: Callable[[mpf], mpf]
    weight: Callable[[mpf], mpf]


def binade(x: mpf) -> mpf:
    """The power of two above `x`, to which its ulp is proportional."""
    return mp.ldexp(1, mp.frexp(x)[1])


def log_ratio(z: mpf) -> mpf:
    return 2 * mp.atanh(mp.sqrt(z))


def log_series(z: mpf) -> mpf:
    return (log_ratio(z) / mp.sqrt(z) - 2) / z


def log_weight(z: mpf) -> mpf:
    return z**1.5 / log_ratio(z)


# The margins allow for a multiple that was chosen from a rounded quotient.
HALF_LN2 = mp.ln2 / 2 * 1.0001
ANGLE_SQUARED = (mpf(0), (mp.pi / 4 * 1.01) ** 2)
RATIO_SQUARED = (mpf(0), (3 - mp.sqrt(8)) ** 2)

FITS = [
    Fit(
        "EXP",
        "exp(r) = 1 + r P(r)",
        {32: 5, 64: 10},
        (-HALF_LN2, HALF_LN2),
        lambda r: mp.expm1(r) / r,
        lambda r: abs(r) / binade(mp.exp(r)),
    ),
    Fit(
        "EXP2",
        "2^r = 1 + r P(r)",
        {32: 5, 64: 10},
        (mpf(-0.5), mpf(0.5)),
        lambda r: (2**r - 1) / r,
        lambda r: abs(r) / binade(2**r),
    ),
    Fit(
        "EXPM1",
        "exp(r) - 1 = r + r^2 P(r)",
        {32: 5, 64: 10},
        (-HALF_LN2, HALF_LN2),
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / abs(mp.expm1(r)),
    ),
    Fit(
        "LOG",
        "log((1 + s) / (1 - s)) = 2 s + s^3 P(s^2)",
        {32: 3, 64: 7},
        RATIO_SQUARED,
        log_series,
        log_weight,
    ),
    Fit(
        "LONG_LOG",
        "As LOG, with the extra bits that pow needs",
        {32: 4, 64: 8},
        RATIO_SQUARED,
        log_series,
        log_weight,
    ),
    Fit(
        "SIN",
        "sin(r) = r (1 + r^2 P(r^2))",
        {32: 3, 64: 6},
        ANGLE_SQUARED,
        lambda z: (mp.sinc(mp.sqrt(z)) - 1) / z,
        lambda z: z / mp.sinc(mp.sqrt(z)),
    ),
    Fit(
        "COS",
        "cos(r) = 1 + r^2 P(r^2)",
        {32: 3, 64: 6},
        ANGLE_SQUARED,
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
        lambda z: z,
    ),
]


def rounded(x: mpf, precision: int, rounding: str = "n") -> mpf:
    return mp.fadd(x, 0, prec=precision, rounding=rounding)


def minimax(grid: list[mpf], values: list[mpf], weights: list[mpf], terms: int) -> list[mpf]:
    """The polynomial with the least weighted error on the grid, by Remez's exchange."""
    nodes = [(len(grid) - 1) * (2 * k + 1) // (2 * terms + 2) for k in range(terms + 1)]
    while True:
        rows = [
            [grid[i] ** power for power in range(terms)] + [(-1) ** k / weights[i]]
            for k, i in enumerate(nodes)
        ]
        *coefficients, level = mp.lu_solve(rows, [values[i] for i in nodes])
        errors = [
            (value - mp.polyval(coefficients[::-1], x)) * weight
            for x, value, weight in zip(grid, values, weights)
        ]
        if max(map(abs, errors)) <= abs(level) * 1.0001:
            return coefficients
        large = (i for i, error in enumerate(errors) if i in nodes or abs(error) > abs(level))
        runs = itertools.groupby(large, lambda i: errors[i] > 0)
        nodes = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
        while len(nodes) > terms + 1:
            nodes.pop(0 if abs(errors[nodes[0]]) < abs(errors[nodes[-1]]) else -1)


def fitted(fit: Fit, bits: int) -> tuple[list[mpf], mpf]:
    """The coefficients, lowest first, and their error in ulp.

    They are rounded one at a time, so that the later ones make up for the rounding.
    """
    low, high = fit.interval
    angles = (mp.pi * (k + 0.5) / GRID_POINTS for k in range(GRID_POINTS))
    grid = [low + (high - low) * (1 - mp.cos(angle)) / 2 for angle in angles]
    values, weights = [fit.target(x) for x in grid], [fit.weight(x) for x in grid]
    coefficients = []
    for terms in range(fit.terms[bits], 0, -1):
        lowest = rounded(minimax(grid, values, weights, terms)[0], PRECISIONS[bits])
        coefficients.append(lowest)
        values = [(value - lowest) / x for x, value in zip(grid, values)]
        weights = [weight * abs(x) for x, weight in zip(grid, weights)]
    error = max(abs(value) * weight for value, weight in zip(values, weights))
    return coefficients, mp.ldexp(error, PRECISIONS[bits])


def split(x: mpf, precisions: list[int], rounding: str) -> list[mpf]:
    """Numbers with these precisions whose sum is close to `x`."""
    parts: list[mpf] = []
    for precision in precisions:
        parts.append(rounded(x - sum(parts), precision, rounding))
    return parts


def table(name: str, comment: str, rows: dict[int, list[mpf]]) -> Iterator[str]:
    yield f"\n# {comment}"
    yield f"{name}: dict[int, tuple[float, ...]] = {{"
    for bits, numbers in rows.items():
        yield f"    {bits}: ("
        yield from (f"        {float(number)!r}," for number in numbers)
        yield "    ),"
    yield "}"


def lines() -> Iterator[str]:
    yield '"""Written by tools/fit_polynomials.py. Keyed by float width; lowest power first."""'
    for name, x in [("LN2_PARTS", mp.ln2), ("LOG10_2_PARTS", mp.log10(2))]:
        yield from table(
            name,
            "The first part is short, so that its product with any exponent is exact.",
            {bits: split(x, [p - EXPONENT_BITS[bits], p], "n") for bits, p in PRECISIONS.items()},
        )
    yield from table(
        "HALF_PI_PARTS",
        "Every part is positive, so that subtracting zero times each keeps the sign of a zero.",
        {bits: split(mp.pi / 2, [p] * 3, "d") for bits, p in PRECISIONS.items()},
    )
    for fit in FITS:
        results = {bits: fitted(fit, bits) for bits in PRECISIONS}
        errors = " and ".join(f"{float(error):.2g}" for _, error in results.values())
        rows = {bits: coefficients for bits, (coefficients, _) in results.items()}
        yield from table(fit.name, f"{fit.meaning}, to within {errors} ulp.", rows)


if __name__ == "__main__":
    OUTPUT.write_text("\n".join(lines()) + "\n")
