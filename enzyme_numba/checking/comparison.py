"""`check_grad`, which finds the element at which a derivative is wrong."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..api import Argnums
from ..errors import UnsupportedError
from .differences import Estimate, slope_at_zero
from .elements import Vector
from .runs import VectorFunction, same_random_numbers

_MODES = ("reverse", "forward")
_ONE_BY_ONE = 128  # Elements, above which they are checked in groups.
_GROUPS = 16
_SUMS = 2
_LONGEST_STEP = 2.0**-5


def check_grad(
    f: Any,
    *args: Any,
    argnums: Argnums | None = None,
    modes: Sequence[str] | str | None = None,
    rtol: float | None = None,
    atol: float = 0.0,
    **options: Any,
) -> None:
    """Raises `AssertionError` if a derivative of `f(*args)` disagrees with finite differences.

    By default it checks every argument that holds floats, in each of the modes "reverse" and
    "forward" that `f` allows. A gap counts if it exceeds the estimated error of the differences
    by more than `atol`, plus `rtol` of the derivative: 1e-6, or 1e-3 with float32.
    """
    chosen = [modes] if isinstance(modes, str) else _MODES if modes is None else modes
    if not chosen or not {*chosen} <= {*_MODES}:
        raise ValueError(f'the modes are "reverse" and "forward", not {modes!r}')
    with same_random_numbers() as rewind, np.errstate(all="ignore"):
        function = VectorFunction(f, args, argnums, options, rewind)
        check = _Check(function, rtol, atol)
        refusals = [*filter(None, map(check.add_mode, chosen))]
        if refusals and (modes is not None or not check.modes):
            raise refusals[0]
        check.run()


class _Gap(NamedTuple):
    """Along one direction, for one output or for a weighted sum of them."""

    excess: float  # Over what is allowed, as a ratio.
    found: float
    expected: float
    error: float
    output: int | None


class _Check:
    def __init__(self, function: VectorFunction, rtol: float | None, atol: float) -> None:
        self.function, self.atol, self.modes = function, atol, list[str]()
        self.precision = max(
            x.precision.max(initial=0) for x in (function.inputs, function.outputs)
        )
        self.rtol = (1e-3 if self.precision > 1e-10 else 1e-6) if rtol is None else rtol
        self.random = np.random.default_rng(0)
        self.unsure: set[int] = set()

    def add_mode(self, mode: str) -> UnsupportedError | None:
        """Returns the refusal, if there is one."""
        function = self.function
        try:
            if mode == "forward":
                function.push_forward(np.zeros(function.inputs.size))
            else:
                self.gradients = [(x, function.pull_back(x)) for x in self._weights()]
        except UnsupportedError as refusal:
            return refusal
        self.modes.append(mode)
        return None

    def _weights(self) -> list[Vector]:
        """One output at a time if they are few, and otherwise random sums."""
        centre = self.function.centre
        if len(centre) <= _ONE_BY_ONE:
            return list(np.eye(len(centre)))
        counts = np.isfinite(centre)
        sizes = np.where(counts, abs(centre), 0)
        sizes += sizes.mean() or 1
        return [counts * self._signs(len(centre)) / sizes for _ in range(_SUMS)]

    def _signs(self, count: int) -> Vector:
        return self.random.choice([-1.0, 1.0], count) * self.random.uniform(0.5, 1, count)

    def run(self) -> None:
        function, failures = self.function, []
        for leaf in function.inputs.leaves:
            indices = np.arange(leaf.start, leaf.start + leaf.size)
            indices = indices[np.isfinite(function.point[indices])]
            count = len(indices) if len(indices) <= _ONE_BY_ONE else _GROUPS
            groups = np.array_split(indices, count) if count else []
            gaps = [*map(self.gaps, groups)]
            for mode in self.modes:
                wrong = [(x[mode], group) for x, group in zip(gaps, groups) if x[mode].excess > 1]
                if wrong:
                    worst = max(wrong, key=lambda pair: _size(pair[0]))
                    failures.append(self.report(mode, *worst, len(wrong), groups))
        if failures:
            heading = (
                f"the derivative of `{function.primal.name}` disagrees with finite differences"
            )
            raise AssertionError("\n  ".join([heading, *failures]))
        if self.unsure:
            warnings.warn(
                f"`{function.primal.name}` has a kink, a jump or too much rounding error at"
                f" `{function.inputs.name(min(self.unsure))}`, so the check there is weak",
                RuntimeWarning,
                stacklevel=3,
            )

    def report(self, mode: str, gap: _Gap, group: Any, wrong: int, groups: list[Any]) -> str:
        """Narrows a group down to one element, for as long as the gap still shows."""
        while len(group) > 1:
            halves = [(self.gaps(half)[mode], half) for half in np.array_split(group, 2)]
            if not (halves := [pair for pair in halves if pair[0].excess > 1]):
                break
            gap, group = max(halves, key=lambda pair: _size(pair[0]))
        inputs, outputs = self.function.inputs, self.function.outputs
        place = f"`{inputs.name(group[0])}`"
        if len(group) > 1:
            place = f"a random direction over {place} to `{inputs.name(group[-1])}`"
        if outputs.size > 1:
            output = "a sum over the result" if gap.output is None else outputs.name(gap.output)
            place += f" for `{output}`"
        size = abs(gap.found - gap.expected)
        unit = "elements" if len(groups[0]) == 1 else "groups of elements"
        return (
            f"{mode} mode, at {place}: {gap.found:.10g}, but finite differences give"
            f" {gap.expected:.10g} (+/- {gap.error:.1g}). The gap is {size:.3g}, or"
            f" {np.divide(size, abs(gap.expected)):.3g} of that."
            + f" {wrong} of {len(groups)} {unit} disagree."
            * (len(groups) > 1)
        )

    def gaps(self, indices: Any) -> dict[str, _Gap]:
        """The worst in each mode, along one element or in a random direction among several."""
        direction, estimate = self.differences(indices)
        found = {}
        if "forward" in self.modes:
            tangent = self.function.push_forward(direction)
            found["forward"] = self.worst(tangent, estimate, np.max(abs(tangent)), direction)
        if "reverse" in self.modes:
            terms = np.array([gradient[indices] for _, gradient in self.gradients])
            terms *= direction[indices]
            if is_summed := len(self.gradients) < self.function.outputs.size:
                weights = np.array([weights for weights, _ in self.gradients])
                value, *bounds = (np.where(weights != 0, weights * x, 0) for x in estimate)
                estimate = Estimate(value.sum(axis=1), *(abs(x).sum(axis=1) for x in bounds))
            gap = self.worst(terms.sum(axis=1), estimate, abs(terms).sum(axis=1), direction)
            found["reverse"] = gap._replace(output=None) if is_summed else gap
        return found

    def worst(self, found: Vector, estimate: Estimate, terms: Any, direction: Vector) -> _Gap:
        """`terms` is the size of what went into the derivative, which has rounding errors too."""
        value, error, _ = estimate
        rounding = 8 * self.precision * np.nan_to_num(terms, posinf=0)
        allowed = error + self.atol * abs(direction).max() + self.rtol * abs(value) + rounding
        gap = np.nan_to_num(abs(found - value), nan=np.inf, posinf=np.inf)
        excess = np.where(np.isfinite(error) & (gap > 0), gap / allowed, 0)
        k = int(np.argmax(np.where(excess > 1, gap, excess - 1)))
        return _Gap(excess[k], found[k], value[k], error[k], k)

    def differences(self, indices: Any) -> tuple[Vector, Estimate]:
        function, point = self.function, self.function.point
        sizes, direction = abs(point[indices]), np.zeros(len(point))
        precision = function.inputs.precision[indices[0]]
        if len(indices) == 1:
            # A small number may vary on its own scale, or be an offset that happens to be small.
            direction[indices], size = 1, sizes[0]
            longest, own = max(size, 1), np.clip(size, 1e-30, None) if size else 1
        else:
            scales = np.maximum(sizes, np.median(sizes)) if np.median(sizes) else sizes + 1
            direction[indices] = self._signs(len(indices)) * scales
            longest, own = max(1 / scales.max(), 1), 1
        steps = _LONGEST_STEP * longest, own * precision**0.8

        def moved(step: float) -> Vector:
            return function(point + step * direction)

        estimate = slope_at_zero(moved, function.centre, function.outputs.precision, steps)
        value, error, floor = estimate
        is_vague = ~(error <= 0.01 * abs(value) + 100 * floor) | np.isnan(value)
        if np.any(is_vague & np.isfinite(function.centre)):
            self.unsure.add(indices[0])
        return direction, estimate


def _size(gap: _Gap) -> float:
    return np.nan_to_num(abs(gap.found - gap.expected), nan=np.inf)
