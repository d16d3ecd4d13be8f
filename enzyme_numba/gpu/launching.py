"""Launches the derivative of a kernel, as `kernel[grid, block](...)` launches the kernel."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..activities import Active, BatchDuplicated, Const, Duplicated, DuplicatedNoNeed, Forward, Mode
from ..frontend.values import is_number, part_types
from ..ir.types import holds_floats, is_reference
from .arguments import OnDevice, map_leaves, type_of
from .arrays import DeviceArray
from .devices import queue_class
from .frontend.stand_ins import source_of
from .kernel_derivatives import KernelOptions
from .plans import Argument, Configuration, Launch

_THREADS_FOR_ALL = 256


class KernelDerivative:
    """What `autodiff` returns for a kernel. Index it with the launch configuration."""

    def __init__(self, mode: Mode, options: KernelOptions) -> None:
        self.mode, self.options = mode, options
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
        queue = queue_class()(configuration.stream)
        annotated = [self._unwrapped(k, arg) for k, arg in enumerate(given)]
        on_device = OnDevice([x for argument in annotated for x in argument[:2]], queue)
        both = on_device.values
        arguments = [
            Argument(both[2 * k], both[2 * k + 1], x[2], x[3]) for k, x in enumerate(annotated)
        ]
        launch = Launch.of(self.options, self.mode, configuration, arguments, self._check)
        written = [launch.leaves[k] for k in launch.plan.writes]
        if any(array.readonly for array in written):
            raise ValueError(f"`{self.__name__}` would write to a read-only array")
        on_device.announce(written)
        gradients = iter(launch.run(queue))
        on_device.copy_back(written)
        return tuple(
            gradient_like(arg.value, gradients) for arg in given if isinstance(arg, Active)
        )

    def _check(self, arguments: Sequence[Argument]) -> None:
        try:
            self.options.primal.signature.bind(*arguments)
        except TypeError as error:
            raise TypeError(f"`{self.__name__}`: {error}") from None
        for k, argument in enumerate(arguments):
            if argument.is_active:
                self._require_pair(k, argument)

    def _unwrapped(self, position: int, arg: Any) -> tuple[Any, Any, bool, bool]:
        """The fields of an `Argument`."""
        kind = type(arg)
        if kind is Duplicated or kind is DuplicatedNoNeed:
            return arg.value, arg.shadow, True, kind is Duplicated
        if kind is BatchDuplicated or (kind is Active and self.mode is Forward):
            name, mode = self._name(position), self.mode.value.lower()
            raise TypeError(
                f"to a kernel in {mode} mode, give `{name}` as `Duplicated(value, shadow)`"
            )
        return arg.value if kind is Active or kind is Const else arg, None, kind is Active, True

    def _name(self, position: int) -> str:
        return self.options.primal.parameter_name(position)

    def _require_pair(self, position: int, argument: Argument) -> None:
        value, shadow = argument[:2]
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
