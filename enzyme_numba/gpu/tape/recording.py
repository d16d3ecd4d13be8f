"""What a tape notes about each launch, and how it plays them backwards."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from ...activities import Active, Reverse
from ...errors import refusal
from ..arguments import OnDevice, leaves
from ..arrays import DeviceArray, Mirror
from ..devices import Queue
from ..launching import gradient_like
from ..plans import Argument, Launch, Plan
from .footprints import footprints
from .memory_map import MemoryMap, key_of
from .versions import Version, Versions, copy_of


def _holds_floats(leaf: Any) -> bool:
    return isinstance(leaf, DeviceArray) and _has_float_field(leaf.layout.dtype)


@cache
def _has_float_field(dtype: Any) -> bool:
    fields = [dtype[name].base for name in dtype.names] if dtype.names else [dtype]
    return any(field.kind in "fc" for field in fields)


class _Step(NamedTuple):
    """Each of the `shadowed` leaves stands in for its own shadow for now."""

    backward: Launch
    shadowed: list[int]
    numbers: list[Active]
    written: list[DeviceArray]
    versions: list[tuple[int, Version]]


class Recording:
    """An array is varied once a source may have had an effect on it."""

    def __init__(self, sources: Sequence[DeviceArray]) -> None:
        self.varied: MemoryMap[bool] = MemoryMap()
        self.versions = Versions()
        self.steps: list[_Step] = []
        self.plans: dict[Any, Plan] = {}
        for array in sources:
            self.varied[array] = True

    def concerns(self, values: Sequence[Any]) -> bool:
        return any(isinstance(x, DeviceArray) and x in self.varied for x in leaves(tuple(values)))

    def note(self, plain: Launch, given: Sequence[Any], on_device: OnDevice, queue: Queue) -> None:
        """Call it before the launch runs."""
        plan, arrays = plain.plan, plain.leaves
        written = [arrays[k] for k in plan.writes if _holds_floats(arrays[k])]
        numbers = [arg for arg in given if isinstance(arg, Active)]
        if numbers or any(arrays[k] in self.varied for k in plan.reads):
            if on_device.host and any(id(array) in on_device.origins for array in written):
                primal = plan.request.options.primal
                reason = f"`{primal.name}` writes to a host array, which a tape cannot follow."
                raise refusal(primal.location, reason, "Pass it through `cuda.to_device` first.")
            for array in written:
                self.varied.add(array, True)
        if not (written := [array for array in written if array in self.varied]):
            return
        varied = {k for k, x in zip(plan.owners, arrays) if _holds_floats(x) and x in self.varied}
        shadowed = [at for at, k in enumerate(plan.owners) if k in varied]
        for array in filter(_holds_floats, map(arrays.__getitem__, shadowed)):
            self.varied.add(array, True)
        backward = Launch(
            self._backward_plan(plain, given, on_device, varied),
            plain.configuration,
            [*arrays, *map(arrays.__getitem__, shadowed)],
        )
        needed = (
            pair for pair in footprints(backward, queue, writing=False) if pair[0] < len(arrays)
        )
        versions = [(k, self.versions.needed(arrays[k], footprint)) for k, footprint in needed]
        self.steps.append(_Step(backward, shadowed, numbers, written, versions))

    def _backward_plan(
        self, plain: Launch, given: Sequence[Any], on_device: OnDevice, varied: set[int]
    ) -> Plan:
        roles = [(k in varied, isinstance(arg, Active)) for k, arg in enumerate(given)]
        if (key := (plain.plan, *roles)) not in self.plans:
            arguments = [
                Argument(value, value if is_varied else None, is_varied or is_number, False)
                for value, (is_varied, is_number) in zip(on_device.values, roles)
            ]
            options = plain.plan.request.options
            self.plans[key] = Launch.of(options, Reverse, plain.configuration, arguments).plan
        return self.plans[key]

    def play(
        self, targets: Sequence[DeviceArray], shadows: Mirror, queue: Queue
    ) -> Iterator[tuple[Active, Any]]:
        """Update the shadows, and yield each launch's share of the gradient of each number."""
        useful: MemoryMap[bool] = MemoryMap()
        known: dict[Any, DeviceArray] = {}
        for array in targets:
            useful[array] = True

        def shadow_of(leaf: Any) -> Any:
            if not _holds_floats(leaf):
                return leaf
            if (key := key_of(leaf)) not in known:
                useful.add(leaf, True)
                known[key] = shadows[leaf]
            return known[key]

        for step in reversed(self.steps):
            if any(array in useful for array in step.written):
                own = _as_they_were(step, queue)
                own += [shadow_of(step.backward.leaves[k]) for k in step.shadowed]
                parts = iter(step.backward._replace(leaves=own).run(queue))
                yield from ((number, gradient_like(number.value, parts)) for number in step.numbers)


def _as_they_were(step: _Step, queue: Queue) -> list[Any]:
    """The launch gets a copy of any array that it has to write to again."""
    found = step.backward.leaves[: len(step.backward.leaves) - len(step.shadowed)]
    for k, version in step.versions:
        found[k] = version.contents()
    for k in step.backward.plan.writes:
        if k < len(found):
            found[k] = copy_of(found[k], queue)
    return found
