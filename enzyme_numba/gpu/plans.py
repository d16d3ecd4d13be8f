"""A launch's program, and all that is known about it without addresses and numbers.

Python has only microseconds for a launch, so the rest is one flat pass over its arguments.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from itertools import compress, pairwise
from typing import Any, NamedTuple

import numpy as np

from ..activities import Forward, Mode
from ..frontend.values import NumbaType, part_types
from ..ir.types import Type, holds_floats, is_reference
from ..passes.flatten import flat_types
from ..structures import leaf_types
from .arguments import feeder_for, leaves, type_of
from .arrays import DeviceArray
from .devices import Queue
from .kernel_derivatives import CONFIGURATION, KernelOptions, KernelRequest, Parameter, compiled

_MOST_THREADS = 1024
_MOST_PLANS = 1024  # They differ by the shapes of arrays, and share their programs.


class Configuration(NamedTuple):
    grid: tuple[int, ...]
    block: tuple[int, ...]
    stream: Any = 0
    shared_bytes: int = 0

    @staticmethod
    def of(given: Any) -> Configuration:
        if not (isinstance(given, tuple) and 2 <= len(given) <= 4):
            raise ValueError("a launch takes [grid, block], then perhaps a stream and shared bytes")
        found = Configuration(_extents(given[0], "grid"), _extents(given[1], "block"), *given[2:])
        if math.prod(found.block) > _MOST_THREADS:
            raise ValueError(f"a block has at most {_MOST_THREADS} threads, not {found.block}")
        if operator.index(found.shared_bytes) < 0:
            raise ValueError(f"a block cannot have {found.shared_bytes} bytes of shared memory")
        return found


def _extents(given: Any, name: str) -> tuple[int, ...]:
    extents = tuple(map(operator.index, given if isinstance(given, tuple | list) else [given]))
    if not 1 <= len(extents) <= 3 or min(extents) < 1:
        raise ValueError(f"the {name} needs one to three positive lengths, not {given}")
    return extents + (1,) * (3 - len(extents))


class Argument(NamedTuple):
    """Its arrays are on the device. An `Active` number is active and has no shadow."""

    value: Any
    shadow: Any = None
    is_active: bool = False
    is_needed: bool = True


class Plan:
    """Leaves are numbered through the values of all arguments, and then through their shadows."""

    def __init__(self, request: KernelRequest, arguments: Sequence[Argument]) -> None:
        self.request, (self.program, self.guard) = request, compiled(request)
        self.feeders: list[tuple[int, Any]] = []
        self.leaf_at: dict[int, int] = {}  # By the position of a parameter.
        self.owners: list[int] = []  # The argument of each leaf.
        given = _leaves_of(arguments)
        for is_shadow in (False, True):
            for k, (argument, parameter) in enumerate(zip(arguments, request.parameters)):
                if not (is_shadow and argument.shadow is None):
                    for type_ in leaf_types(parameter.type):
                        if parameter.same_as is None:
                            self._feed(given[len(self.owners)], type_, is_shadow)
                        self.owners.append(k)
        self.reads, self.writes = (
            sorted({self.leaf_at[at] for at in places})
            for places in (self.program.reads, self.program.writes)
        )
        self.arrays = [
            k for k in dict.fromkeys(self.leaf_at.values()) if isinstance(given[k], DeviceArray)
        ]
        self.has_gaps = any(given[k].layout.order == "A" for k in self.writes)

    def _feed(self, leaf: Any, type_: NumbaType, is_shadow: bool) -> None:
        def is_taken(part: Type) -> bool:
            has_shadow = holds_floats(part) and (self.request.mode is Forward or is_reference(part))
            return has_shadow or not is_shadow

        taken = [is_taken(part) for part in part_types(type_) for _ in flat_types([part])]
        for _ in filter(is_taken, part_types(type_)):
            self.leaf_at[CONFIGURATION + len(self.leaf_at)] = len(self.owners)
        if any(taken):
            feeder = feeder_for(leaf, type_)
            some = feeder if all(taken) else lambda *args: compress(feeder(*args), taken)
            self.feeders.append((len(self.owners), some))


def _leaves_of(arguments: Sequence[Argument]) -> list[Any]:
    values = [x.value for x in arguments] + [x.shadow for x in arguments if x.shadow is not None]
    return leaves(tuple(values))


_plans: dict[Any, Plan] = {}


class Launch(NamedTuple):
    plan: Plan
    configuration: Configuration
    leaves: list[Any]

    @staticmethod
    def of(
        options: KernelOptions,
        mode: Mode | None,
        configuration: Configuration,
        arguments: Sequence[Argument],
        check: Callable[[Sequence[Argument]], None] = lambda arguments: None,
    ) -> Launch:
        """`check` is called on the first arguments of each kind and shape."""
        grid, block = configuration[:2]
        flat_axes, twins = (False, grid[1] == 1, grid[2] == 1), tuple(_twins(arguments))
        outlines = (
            (_outline(x.value), _outline(x.shadow), x.is_active, x.is_needed) for x in arguments
        )
        key = options, mode, block, flat_axes, twins, *outlines
        if (plan := _plans.get(key)) is None:
            check(arguments)
            parameters = tuple(
                Parameter(type_of(x.value, x.shadow), x.is_active, x.is_needed, twin)
                for x, twin in zip(arguments, twins)
            )
            plan = Plan(KernelRequest(options, mode, parameters, block, flat_axes), arguments)
            if len(_plans) >= _MOST_PLANS:
                _plans.clear()
            _plans[key] = plan
        return Launch(plan, configuration, _leaves_of(arguments))

    def parts(self, queue: Queue) -> list[Any]:
        parts = [*map(np.int64, (*self.configuration.grid, self.configuration.shared_bytes))]
        for k, feed in self.plan.feeders:
            parts += feed(self.leaves[k], queue)
        return parts

    def run(self, queue: Queue) -> list[Any]:
        """Returns the parts of the gradients of the `Active` arguments."""
        plan, parts = self.plan, self.parts(queue)
        spans = sorted([self.leaves[k].span for k in plan.arrays])
        if plan.has_gaps or any(low < high for (_, high), (low, _) in pairwise(spans)):
            plan.guard(queue, parts)
        return plan.program(queue, parts)


def _outline(value: Any) -> Any:
    """What its type and its parts depend on, besides addresses and numbers."""
    kind = type(value)
    if kind is DeviceArray:
        return value.layout
    if isinstance(value, tuple):
        return kind, *([value.layout] if isinstance(value, DeviceArray) else map(_outline, value))
    is_plain = (
        value is None
        or isinstance(value, float | np.number)
        or (kind is int and abs(value) < 2**63)
    )
    return kind if is_plain else type_of(value)


def _twins(arguments: Sequence[Argument]) -> Iterator[int | None]:
    """For each, an earlier argument that is the very same array, shadow and all."""
    first_at: dict[int, int] = {}
    for k, (value, *_) in enumerate(arguments):
        earlier = first_at.setdefault(value.address, k) if isinstance(value, DeviceArray) else k
        if earlier != k:
            alike = (
                j for j, x in enumerate(arguments[:k]) if _identity(x) == _identity(arguments[k])
            )
            yield next(alike, None)
        else:
            yield None


def _identity(argument: Argument) -> Any:
    both = (x[:2] if isinstance(x, DeviceArray) else None for x in argument[:2])
    return *both, argument.is_needed
