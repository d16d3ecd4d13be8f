"""Runs a NumPy function, or a derivative of one, on the GPU."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from inspect import Signature
from typing import Any, NamedTuple

from ..compilation import compilation
from ..errors import refusal
from ..frontend.values import NumbaType, is_singleton, part_types
from ..ir.core import Function, Location
from ..options import Gpu
from ..structures import leaf_types
from .arguments import OnDevice, Record, leaves, map_leaves, parts_of, type_of
from .arrays import DeviceArray, to_host
from .cpu_calls import leave_the_rest_to_the_cpu
from .devices import Queue, queue_class
from .program import Program
from .results import can_cross, value_from

Stager = Callable[[Sequence[NumbaType]], tuple[Function, NumbaType]]
_PLAIN = "{} numbers, arrays, or tuples of them."


class _Compiled(NamedTuple):
    program: Program
    result_type: NumbaType
    written: list[int]  # Places among the leaves of the arguments.


class GpuFunction:
    """Compiles once for each set of argument types."""

    def __init__(self, staged: Stager, parameters: Signature, location: Location, gpu: Gpu) -> None:
        self.staged, self.parameters, self.gpu = staged, parameters, gpu
        self.location = location
        self.compiled: dict[tuple[NumbaType, ...], _Compiled] = {}
        given = parameters.parameters.values()
        is_plain = all(p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in given)
        self.arity = len(given) if is_plain else None

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if kwargs or len(args) != self.arity:
            bound = self.parameters.bind(*args, **kwargs)
            bound.apply_defaults()
            args = tuple(bound.arguments.values())
        queue = queue_class()()
        on_device = OnDevice(args, queue)
        arg_types = tuple([type_of(value, exact=True) for value in on_device.values])
        program, result_type, written = self.compiled.get(arg_types) or self._compile(arg_types)
        parts = [x for pair in zip(on_device.values, arg_types) for x in parts_of(*pair, queue)]
        given = leaves(tuple(on_device.values)) if written else []
        changed = [given[k] for k in written if not given[k].readonly]
        on_device.announce(changed)
        result = value_from(iter(program(queue, parts)), result_type, queue)
        on_device.copy_back(changed)
        return map_leaves(lambda x: _for_user(x, on_device.was_given_any, queue), result)

    @compilation
    def _compile(self, arg_types: tuple[NumbaType, ...]) -> _Compiled:
        given = [leaf for type_ in arg_types for leaf in leaf_types(type_)]
        for type_ in given:
            if not (can_cross(type_) or is_singleton(type_)):
                reason = f"an argument on the GPU cannot be {type_}."
                raise refusal(self.location, reason, _PLAIN.format("Pass"))
        function, result_type = self.staged(arg_types)
        if not can_cross(result_type):
            reason = f"a result on the GPU cannot be {result_type}."
            raise refusal(self.location, reason, _PLAIN.format("Return"))
        program = Program(leave_the_rest_to_the_cpu(function), *self.gpu)
        owners = [k for k, type_ in enumerate(given) for _ in part_types(type_)]
        written = sorted({owners[at] for at in program.writes})
        return self.compiled.setdefault(arg_types, _Compiled(program, result_type, written))


def _for_user(value: Any, stays: bool, queue: Queue) -> Any:
    if isinstance(value, Record):
        return to_host(value, queue)[()]
    if isinstance(value, DeviceArray):
        return value.for_user(queue) if stays else to_host(value, queue)
    return value
