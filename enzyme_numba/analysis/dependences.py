"""Whether the iterations of a loop can touch the same memory."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from ..ir import builder as b
from ..ir import ops
from ..ir.core import Value
from ..ir.rewrite import Rewriter
from ..ir.types import is_reference
from .aliasing import Aliases
from .escapes import base_of
from .polynomials import Polynomial, Polynomials, is_flag
from .ranges import Ranges


@dataclass
class Conditions:
    """What has to be checked at run time for the iterations to be independent."""

    disjoint: list[tuple[Value, Value]] = field(default_factory=list)
    distances: list[Polynomial] = field(default_factory=list)  # Each zero, or beyond the count.
    unstretched: list[Value] = field(default_factory=list)  # Steps of broadcasts, each to be 1.

    @staticmethod
    def for_accesses(
        loop: ops.For, accesses: Iterable[ops.Access], polynomials: Polynomials
    ) -> Conditions:
        slopes = (
            index.split(loop.index)[0] for op in accesses for index in polynomials.indices(op)
        )
        atoms = {atom for slope in slopes for atom in slope.atoms if not loop.encloses(atom)}
        return Conditions(unstretched=sorted(filter(is_flag, atoms), key=hash))

    def require_disjoint(self, first: Value, second: Value) -> None:
        if (first, second) not in self.disjoint and (second, first) not in self.disjoint:
            self.disjoint.append((first, second))

    def emit(self, values: Rewriter, count: Value) -> Value:
        tests = [b.one(ops.Disjoint(*values.all(pair))) for pair in self.disjoint]
        distances = [distance.emit(values.__getitem__) for distance in self.distances]
        tests += [distance.equals(0) | (abs(distance) >= count) for distance in distances]
        return b.all_of([*tests, *(values[step].equals(1) for step in self.unstretched)])

    def assuming(self, step: Polynomial) -> Polynomial:
        """A step, simplified by expecting that no broadcast in it stretches an axis."""
        for atom in self.unstretched:
            while atom in step.atoms:
                slope, rest = step.split(atom)
                step = slope + rest
        return step


def conditions_for_independence(
    loop: ops.For, aliases: Aliases, polynomials: Polynomials
) -> Conditions | None:
    """None if iterations may depend on each other. Accumulations never depend on each other."""
    accesses = [op for op in loop.body.find(ops.Access) if not loop.encloses(op.array)]
    found = Conditions.for_accesses(loop, accesses, polynomials)
    if loop.independent:
        return found
    ranges = Ranges()
    for write in (op for op in accesses if isinstance(op, ops.Write)):
        for other in accesses:
            both_add = isinstance(write, ops.Accumulate) and isinstance(other, ops.Accumulate)
            if both_add or not aliases.may_alias_now(write.array, other.array):
                continue
            if write.array is not other.array:
                if base_of(write.array) is base_of(other.array):
                    return None
                found.require_disjoint(write.array, other.array)
            elif not (
                meet_only_within_iterations(
                    loop, polynomials.indices(write), polynomials.indices(other), found
                )
                or never_meet(loop, write, other, ranges)
            ):
                return None
    return found


def works_on_elements(loop: ops.For) -> bool:
    """Whether it only computes, checks, branches and loops, and names no array but a new one."""
    for op in loop.body.walk():
        is_plain = op.pure or isinstance(op, ops.Access | ops.If | ops.Loop) or ops.is_check(op)
        has_arrays = any(is_reference(x.type) for x in op.results)
        if not (isinstance(op, ops.Alloc) or (is_plain and not has_arrays)):
            return False
    return not any(is_reference(x.type) for x in loop.carried)


def has_free_order(loop: ops.For, aliases: Aliases) -> bool:
    """Whether it only works on elements, in iterations that are sure to be independent."""
    if loop.carried or ops.launch_around(loop) or not works_on_elements(loop):
        return False
    if any(op.snapshots for op in loop.body.find(ops.For)):
        return False
    if any(aliases.may_repeat(op.array) for op in loop.body.find(ops.Write)):
        return False
    return conditions_for_independence(loop, aliases, Polynomials()) == Conditions()


def never_meet(loop: ops.For, first: ops.Access, second: ops.Access, ranges: Ranges) -> bool:
    """Whether on some axis one stays put, and the other keeps to one side of it."""
    for fixed, moving in ((first, second), (second, first)):
        for x, y in zip(*map(ranges.polynomials.indices, (fixed, moving))):
            gaps = () if any(map(loop.encloses, x.atoms)) else (x - y, y - x)
            if any(ranges.nonnegative(gap - 1, moving.parent) for gap in gaps):
                return True
    return False


def meet_only_within_iterations(
    loop: ops.For, first: list[Polynomial], second: list[Polynomial], conditions: Conditions
) -> bool:
    distances, apart = [], set()
    for x, y in zip(first, second):
        (x_slope, x_rest), (y_slope, y_rest) = x.split(loop.index), y.split(loop.index)
        slope, gap = conditions.assuming(x_slope).number, x_rest - y_rest
        if slope is None or slope != conditions.assuming(y_slope).number:
            continue
        if any(map(loop.encloses, x_rest.atoms + y_rest.atoms)):
            continue
        if gap.number is not None:
            if (gap.number == 0 or gap.number % slope) if slope else gap.number:
                return True
            # Two axes may each let the accesses meet, but not in the same pair of iterations.
            apart |= {gap.number // slope} if slope else set()
            if len(apart) > 1:
                return True
        elif abs(slope) == 1:
            distances.append(gap)
    conditions.distances += [gap for gap in distances[:1] if gap not in conditions.distances]
    return bool(distances)
