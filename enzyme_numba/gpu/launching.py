"""Launches the derivative of a kernel, as `kernel[grid, block](...)` launches the kernel."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numba import types

from ..activities import Active, BatchDuplicated, Const, Duplicated, DuplicatedNoNeed, Forward, Mode
from ..frontend.values import NumbaType, is_number, part_types
from ..ir.types import holds_floats, is_reference
from ..passes.flatten import flat_types
from .arguments import OnDevice, leaves, map_leaves, parts_of, type_of
from .arrays import DeviceArray
from .devices import Queue, queue_class
from .frontend.stand_ins import source_of
from .kernel_derivatives import CONFIGURATION, KernelOptions, KernelRequest, Parameter, compiled

_MOST_THREADS = 1024
_THREADS_FOR_ALL = 256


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


class Launch:
    """A request, and the arguments to run its program on."""

    def __init__(
        self,
        options: KernelOptions,
        mode: Mode | None,
        configuration: Configuration,
        arguments: Sequence[Argument],
    ) -> None:
        self.configuration, self.arguments, self.mode = configuration, arguments, mode
        self.parameters = tuple(_parameters(arguments))
        flat_axes = (False, *(length == 1 for length in configuration.grid[1:]))
        self.request = KernelRequest(options, mode, self.parameters, configuration.block, flat_axes)
        self.program = compiled(self.request)
        self.own = [(x, p.type) for x, p in zip(arguments, self.parameters) if p.same_as is None]

    def arrays_at(self, positions: set[int]) -> list[DeviceArray]:
        """The arrays, shadows included, behind some of the program's parameters."""
        found = [leaf for x, _ in self.own for leaf in leaves(x.value)]
        found += [leaf for x, _ in self.own if x.shadow is not None for leaf in leaves(x.shadow)]
        places = _leaf_of_each_part(self.parameters, self.mode)
        return [found[k] for k in sorted({places[at - CONFIGURATION] for at in positions})]

    def run(self, queue: Queue) -> list[Any]:
        """Returns the parts of the gradients of the `Active` arguments."""
        return self.program(queue, self.parts(queue))

    def parts(self, queue: Queue) -> list[Any]:
        grid, _, _, shared_bytes = self.configuration
        parts = [*map(np.int64, (*grid, shared_bytes))]
        for argument, type_ in self.own:
            parts += parts_of(argument.value, type_, queue)
        for argument, type_ in self.own:
            if argument.shadow is not None:
                found = parts_of(argument.shadow, type_, queue)
                parts += (found[at] for at in _shadowed(type_, self.mode))
        return parts


def _parameters(arguments: Sequence[Argument]) -> Iterator[Parameter]:
    first_seen: dict[Any, int] = {}
    for k, (value, shadow, is_active, is_needed) in enumerate(arguments):
        earlier = k
        if isinstance(value, DeviceArray):
            key = value[:2], shadow and shadow[:2], is_needed
            earlier = first_seen.setdefault(key, k)
        yield Parameter(
            type_of(value, shadow), is_active, is_needed, None if earlier == k else earlier
        )


def _has_shadow(part: Any, mode: Mode | None) -> bool:
    return holds_floats(part) and (mode is Forward or is_reference(part))


@cache
def _shadowed(type_: NumbaType, mode: Mode | None) -> list[int]:
    """Which of a shadow's flattened parts the program takes."""
    taken = (_has_shadow(part, mode) for part in part_types(type_) for _ in flat_types([part]))
    return [at for at, is_taken in enumerate(taken) if is_taken]


def _leaf_types(type_: NumbaType) -> list[NumbaType]:
    if isinstance(type_, types.BaseTuple):
        return [leaf for member in type_ for leaf in _leaf_types(member)]
    return [type_]


@cache
def _leaf_of_each_part(parameters: tuple[Parameter, ...], mode: Mode | None) -> list[int]:
    own = [parameter for parameter in parameters if parameter.same_as is None]
    primal = [leaf for parameter in own for leaf in _leaf_types(parameter.type)]
    shadowed = [
        leaf
        for parameter in own
        if parameter.is_active
        and (mode is Forward or any(map(is_reference, part_types(parameter.type))))
        for leaf in _leaf_types(parameter.type)
    ]
    return [k for k, leaf in enumerate(primal) for _ in part_types(leaf)] + [
        k
        for k, leaf in enumerate(shadowed, len(primal))
        for part in part_types(leaf)
        if _has_shadow(part, mode)
    ]


class KernelDerivative:
    """What `autodiff` returns for a kernel. Index it with the launch configuration."""

    def __init__(self, mode: Mode, options: KernelOptions) -> None:
        self.mode, self.options = mode, options
        self.counts_seen: set[int] = set()
        self.__name__ = f"{mode.value.lower()}_{source_of(options.kernel).__name__}"

    def __getitem__(self, configuration: Any) -> Callable[..., tuple[Any, ...]]:
        return partial(self._launch, Configuration.of(configuration))

    def forall(
        self, ntasks: int, tpb: int = 0, stream: Any = 0, sharedmem: int = 0
    ) -> Callable[..., tuple[Any, ...]]:
        """A launch with at least `ntasks` threads, as in Numba."""
        threads = tpb or _THREADS_FOR_ALL
        return self[max(-(-ntasks // threads), 1), threads, stream, sharedmem]

    def __call__(self, *args: Any) -> None:
        raise ValueError(
            f"`{self.__name__}` needs a launch configuration: `{self.__name__}[grid, block](...)`"
        )

    def _launch(self, configuration: Configuration, *given: Any) -> tuple[Any, ...]:
        if len(given) not in self.counts_seen:
            self._require_count(len(given))
        queue = queue_class()(configuration.stream)
        pairs = [self._unwrapped(k, arg) for k, arg in enumerate(given)]
        on_device = OnDevice(pairs, queue)
        arguments = [
            Argument(
                value,
                shadow,
                isinstance(arg, Active | Duplicated | DuplicatedNoNeed),
                not isinstance(arg, DuplicatedNoNeed),
            )
            for arg, (value, shadow) in zip(given, on_device.values)
        ]
        for k, argument in enumerate(arguments):
            if argument.is_active:
                self._require_pair(k, argument)
        launch = Launch(self.options, self.mode, configuration, arguments)
        written = launch.arrays_at(launch.program.writes)
        if any(array.readonly for array in written):
            raise ValueError(f"`{self.__name__}` would write to a read-only array")
        gradients = iter(launch.run(queue))
        on_device.copy_back(written)
        return tuple(
            gradient_like(arg.value, gradients) for arg in given if isinstance(arg, Active)
        )

    def _require_count(self, count: int) -> None:
        try:
            self.options.primal.signature.bind(*range(count))
        except TypeError as error:
            raise TypeError(f"`{self.__name__}`: {error}") from None
        self.counts_seen.add(count)

    def _unwrapped(self, position: int, arg: Any) -> tuple[Any, Any]:
        if isinstance(arg, BatchDuplicated):
            name = self._name(position)
            raise TypeError(f"a kernel takes one shadow at a time: give `{name}` as `Duplicated`")
        if isinstance(arg, Duplicated | DuplicatedNoNeed):
            return arg.value, arg.shadow
        if isinstance(arg, Active) and self.mode is Forward:
            raise TypeError(
                f"in forward mode, give `{self._name(position)}` as `Duplicated(value, tangent)`"
            )
        return arg.value if isinstance(arg, Active | Const) else arg, None

    def _name(self, position: int) -> str:
        return self.options.primal.parameter_name(position)

    def _require_pair(self, position: int, argument: Argument) -> None:
        value, shadow = argument[:2]
        if isinstance(value, DeviceArray) and isinstance(shadow, DeviceArray):
            own, other = value.layout, shadow.layout
            if (own.shape, own.dtype) == (other.shape, other.dtype) and own.dtype.kind in "fc":
                return
        name, type_ = self._name(position), type_of(value)
        self.options.primal.require_differentiable(position, type_)
        parts = [part for part in part_types(type_) if holds_floats(part)]
        if shadow is None and any(map(is_reference, part_types(type_))):
            raise TypeError(f"`{name}` holds an array, so give it as `Duplicated(value, shadow)`")
        if shadow is not None and self.mode is not Forward and not all(map(is_reference, parts)):
            raise TypeError(f"in reverse mode, give the numbers in `{name}` as `Active(value)`")
        if shadow is not None and _outline(value) != _outline(shadow):
            raise TypeError(
                f"the shadow of `{name}` is {_outline(shadow)}, but it is {_outline(value)}"
            )


def _outline(value: Any) -> str:
    if isinstance(value, DeviceArray):
        return f"an array of {value.layout.dtype} with shape {value.layout.shape}"
    if isinstance(value, tuple):
        return f"({', '.join(map(_outline, value))})"
    return "a number" if is_number(type_of(value)) else type(value).__name__


def gradient_like(value: Any, parts: Iterator[Any]) -> Any:
    """The gradient of some numbers, from its parts. What has none gives None."""

    def leaf(number: Any) -> Any:
        if isinstance(number, complex | np.complexfloating):
            return type(number)(complex(next(parts), next(parts)))
        return type(number)(next(parts)) if isinstance(number, float | np.floating) else None

    return map_leaves(leaf, value)
