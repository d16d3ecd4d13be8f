"""Regenerates the coefficients of library/vector_maths: run `python tools/fit_polynomials.py`."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from mpmath import mp, mpf

OUTPUT = Path(__file__).parent.parent / "enzyme_numba/library/vector_maths/coefficients.py"
PRECISIONS = {32: 24, 64: 53}
EXPONENT_BITS = {32: 8, 64: 11}
GRID_POINTS = 400

mp.prec = 200


class Fit(NamedTuple):
    """The shortest polynomial P for `target` that is within `ulps`.

    An error in P, times `weight`, is the error that counts. A dict gives a value for each width.
    """

    name: str
    meaning: str
    ulps: float | dict[int, float]
    interval: tuple[mpf, mpf] | dict[int, tuple[mpf, mpf]]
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


def odd_series(name: str, function: Callable[[mpf], mpf], largest: mpf, ulps: float) -> Fit:
    """For a function that starts as `r`, up to `r = largest`."""
    return Fit(
        name,
        f"{name.lower()}(r) = r + r^3 P(r^2)",
        ulps,
        (mpf(0), largest**2),
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z**1.5 / function(mp.sqrt(z)),
    )


def erfc_ratio(u: mpf) -> mpf:
    x = 4 * (0.5 + u) / (0.5 - u)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


# The margins allow for a multiple that was chosen from a rounded quotient.
HALF_LN2 = mp.ln2 / 2 * 1.0001
ANGLE_SQUARED = (mpf(0), (mp.pi / 4 * 1.01) ** 2)
RATIO_SQUARED = (mpf(0), (3 - mp.sqrt(8)) ** 2)

FITS = [
    Fit(
        "EXP",
        "exp(r) = 1 + r P(r)",
        1.6,
        (-HALF_LN2, HALF_LN2),
        lambda r: mp.expm1(r) / r,
        lambda r: abs(r) / binade(mp.exp(r)),
    ),
    Fit(
        "EXP2",
        "2^r = 1 + r P(r)",
        1.6,
        (mpf(-0.5), mpf(0.5)),
        lambda r: (2**r - 1) / r,
        lambda r: abs(r) / binade(2**r),
    ),
    Fit(
        "EXPM1",
        "exp(r) - 1 = r + r^2 P(r)",
        0.3,
        (-HALF_LN2, HALF_LN2),
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / abs(mp.expm1(r)),
    ),
    Fit(
        "LOG",
        "log((1 + s) / (1 - s)) = 2 s + s^3 P(s^2)",
        0.1,
        RATIO_SQUARED,
        log_series,
        log_weight,
    ),
    Fit(
        "SHORT_LOG",
        "As LOG, for a result that is not scaled afterwards",
        2.5,
        RATIO_SQUARED,
        log_series,
        lambda z: z**1.5 / binade(log_ratio(z)),
    ),
    Fit(
        "LONG_LOG",
        "As LOG, with the extra bits that pow needs",
        0.001,
        RATIO_SQUARED,
        log_series,
        log_weight,
    ),
    Fit(
        "SIN",
        "sin(r) = r (1 + r^2 P(r^2))",
        0.1,
        ANGLE_SQUARED,
        lambda z: (mp.sinc(mp.sqrt(z)) - 1) / z,
        lambda z: z / mp.sinc(mp.sqrt(z)),
    ),
    Fit(
        "COS",
        "cos(r) = 1 + r^2 P(r^2)",
        0.6,
        ANGLE_SQUARED,
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
        lambda z: z,
    ),
    Fit(
        "COT",
        "r cot(r) = 1 + r^2 P(r^2)",
        0.3,
        ANGLE_SQUARED,
        lambda z: (mp.sqrt(z) * mp.cot(mp.sqrt(z)) - 1) / z,
        lambda z: z,
    ),
    Fit(
        "COTH",
        "r coth(r) = 1 + r^2 P(r^2)",
        0.3,
        (mpf(0), (HALF_LN2 / 2) ** 2),
        lambda z: (mp.sqrt(z) * mp.coth(mp.sqrt(z)) - 1) / z,
        lambda z: z,
    ),
    odd_series("ATAN", mp.atan, mpf(1), 0.5),
    odd_series("ASIN", mp.asin, mpf(0.5), 0.3),
    Fit(
        "CBRT",
        "cbrt(m) = P(m), with a third of the bits",
        {32: 2**14.5, 64: 2**33.5},
        (mp.sqrt(0.5), mp.sqrt(2)),
        mp.cbrt,
        lambda m: 1 / mp.cbrt(m),
    ),
    Fit(
        "ERF",
        "erf(x) = x + x P(x^2)",
        1.0,
        (mpf(0), mpf(1)),
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
    ),
    Fit(
        "ERF_TAIL",
        "erf(1 + t) = 1 - 2^P(t)",
        0.6,
        {32: (mpf(0), mpf(3)), 64: (mpf(0), mpf(5))},
        lambda t: mp.log(mp.erfc(1 + t), 2),
        # The second factor keeps P close where erf is nearly 1, so that it gets there.
        lambda t: mp.ln2 * mp.erfc(1 + t) * (1 + t**2 / 2),
    ),
    Fit(
        "ERFC",
        "(1 + 2 x) exp(x^2) erfc(x) = 1 + q P(q - 1/2), where q = x / (x + 4)",
        0.4,
        {32: (mpf(-0.5), mpf(0.22)), 64: (mpf(-0.5), mpf(0.373))},
        lambda u: (erfc_ratio(u) - 1) / (u + 0.5),
        lambda u: (u + 0.5) / erfc_ratio(u),
    ),
]


def rounded(x: mpf, precision: int, rounding: str = "n") -> mpf:
    return mp.fadd(x, 0, prec=precision, rounding=rounding)


def minimax(
    grid: list[mpf], values: list[mpf], weights: list[mpf], terms: int
) -> tuple[list[mpf], mpf]:
    """The polynomial with the least weighted error on the grid, and that error, by Remez."""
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
            return coefficients, abs(level)
        large = (i for i, error in enumerate(errors) if i in nodes or abs(error) > abs(level))
        runs = itertools.groupby(large, lambda i: errors[i] > 0)
        nodes = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
        while len(nodes) > terms + 1:
            nodes.pop(0 if abs(errors[nodes[0]]) < abs(errors[nodes[-1]]) else -1)


def fitted(fit: Fit, bits: int) -> tuple[list[mpf], mpf]:
    """The coefficients, lowest first, and their error in ulp.

    They are rounded one at a time, so that the later ones make up for the rounding.
    """
    ulps, (low, high) = (x[bits] if isinstance(x, dict) else x for x in (fit.ulps, fit.interval))
    angles = (mp.pi * (k + 0.5) / GRID_POINTS for k in range(GRID_POINTS))
    grid = [low + (high - low) * (1 - mp.cos(angle)) / 2 for angle in angles]
    values, weights = [fit.target(x) for x in grid], [fit.weight(x) for x in grid]
    allowed = mp.ldexp(ulps, -PRECISIONS[bits])
    count = next(n for n in itertools.count(2) if minimax(grid, values, weights, n)[1] <= allowed)
    coefficients = []
    for terms in range(count, 0, -1):
        lowest = rounded(minimax(grid, values, weights, terms)[0][0], PRECISIONS[bits])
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
            "Both parts are positive. The first times any exponent is exact.",
            {bits: split(x, [p - EXPONENT_BITS[bits], p], "d") for bits, p in PRECISIONS.items()},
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
