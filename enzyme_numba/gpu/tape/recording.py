"""What a tape notes about each launch, and how it plays them backwards."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ...activities import Active, Reverse
from ...errors import refusal
from ..arguments import OnDevice, leaves, map_leaves
from ..arrays import DeviceArray, Mirror
from ..devices import Queue
from ..kernel_derivatives import KernelOptions
from ..launching import Argument, Configuration, Launch, gradient_like
from .footprints import footprints
from .memory_map import MemoryMap, key_of
from .versions import Version, Versions, copy_of


def arrays_in(value: Any) -> list[DeviceArray]:
    return [leaf for leaf in leaves(value) if isinstance(leaf, DeviceArray)]


def _holds_floats(array: DeviceArray) -> bool:
    dtype = array.layout.dtype
    fields = [dtype[name].base for name in dtype.names] if dtype.names else [dtype]
    return any(field.kind in "fc" for field in fields)


class _Step(NamedTuple):
    """The arguments that have shadows are their own for now."""

    options: KernelOptions
    configuration: Configuration
    arguments: list[Argument]
    numbers: list[Active]
    written: list[DeviceArray]
    versions: dict[Any, Version]
    scratch: set[Any]  # The arrays that the backward launch has to write to again.


class Recording:
    """An array is varied once a source may have had an effect on it."""

    def __init__(self, sources: Sequence[DeviceArray]) -> None:
        self.varied: MemoryMap[bool] = MemoryMap()
        self.versions = Versions()
        self.steps: list[_Step] = []
        for array in sources:
            self.varied[array] = True

    def concerns(self, values: Sequence[Any]) -> bool:
        return any(array in self.varied for array in arrays_in(tuple(values)))

    def note(self, plain: Launch, given: Sequence[Any], on_device: OnDevice, queue: Queue) -> None:
        """Call it before the launch runs."""
        options, program = plain.request.options, plain.program
        written = list(filter(_holds_floats, plain.arrays_at(program.writes)))
        numbers = [arg for arg in given if isinstance(arg, Active)]
        if numbers or any(array in self.varied for array in plain.arrays_at(program.reads)):
            if on_device.host and any(id(array) in on_device.origins for array in written):
                reason = (
                    f"`{options.primal.name}` writes to a host array, which a tape cannot follow."
                )
                raise refusal(
                    options.primal.location, reason, "Pass it through `cuda.to_device` first."
                )
            for array in written:
                self.varied[array] = True
        if not (written := [array for array in written if array in self.varied]):
            return
        arguments = [
            self._argument(argument.value, isinstance(arg, Active))
            for argument, arg in zip(plain.arguments, given)
        ]
        backward = Launch(options, Reverse, plain.configuration, arguments)
        versions = {
            key_of(array): self.versions.needed(array, footprint)
            for array, footprint in footprints(backward, queue, writing=False)
        }
        scratch = {key_of(array) for array, _ in footprints(backward, queue, writing=True)}
        self.steps.append(
            _Step(options, plain.configuration, arguments, numbers, written, versions, scratch)
        )

    def _argument(self, value: Any, is_active: bool) -> Argument:
        arrays = arrays_in(value)
        if is_active or not any(array in self.varied for array in arrays):
            return Argument(value, None, is_active, is_needed=False)
        for array in filter(_holds_floats, arrays):
            self.varied[array] = True
        return Argument(value, value, is_active=True, is_needed=False)

    def play(
        self, targets: Sequence[DeviceArray], shadows: Mirror, queue: Queue
    ) -> Iterator[tuple[Active, Any]]:
        """Update the shadows, and yield each launch's share of the gradient of each number."""
        useful: MemoryMap[bool] = MemoryMap()
        for array in targets:
            useful[array] = True
        for step in reversed(self.steps):
            if any(array in useful for array in step.written):
                for array in arrays_in(tuple(argument.shadow for argument in step.arguments)):
                    useful[array] = True
                parts = iter(_backward(step, shadows, queue).run(queue))
                yield from ((number, gradient_like(number.value, parts)) for number in step.numbers)


def _backward(step: _Step, shadows: Mirror, queue: Queue) -> Launch:
    contents = {key: version.array for key, version in step.versions.items()}

    def as_it_was(leaf: Any) -> Any:
        if not isinstance(leaf, DeviceArray):
            return leaf
        if (key := key_of(leaf)) in to_copy:
            to_copy.remove(key)
            contents[key] = copy_of(contents.get(key, leaf), queue)
        return contents.get(key, leaf)

    def shadow_of(leaf: Any) -> Any:
        return shadows[leaf] if isinstance(leaf, DeviceArray) and _holds_floats(leaf) else leaf

    to_copy = set(step.scratch)
    arguments = [
        x._replace(value=map_leaves(as_it_was, x.value), shadow=map_leaves(shadow_of, x.shadow))
        for x in step.arguments
    ]
    return Launch(step.options, Reverse, step.configuration, arguments)
