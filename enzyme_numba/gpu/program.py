"""A function with launches in it, ready to be called from Python."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..analysis.aliasing import Aliases
from ..frontend.statements import NumbaCode
from ..ir import ops
from ..ir.core import Function
from ..passes import pipeline
from ..passes.gpu.pipeline import for_cuda
from .arguments import OnDevice, map_leaves, parts_of
from .devices import Launcher, Queue, queue_class
from .source import KernelSource, host_source
from .vocabulary.in_python import WORDS

_SHARE_FOR_TAPES = 8  # By default, one launch takes at most this part of the device's memory.


class Program:
    """`reads` and `writes` are the positions of the parameters whose memory it uses."""

    def __init__(self, function: Function, fastmath: bool, tape_limit: int | None) -> None:
        aliases, body = Aliases(function), function.body
        self.reads, self.writes = (
            {k for k, arg in enumerate(body.args) if any(arg in roots(op) for op in body.ops)}
            for roots in (aliases.read_by, aliases.written_by)
        )
        self.function, self.fastmath, self.tape_limit = function, fastmath, tape_limit

    @cached_property
    def _host(self) -> Any:
        limit = self.tape_limit or queue_class().total_bytes() // _SHARE_FOR_TAPES
        source = host_source(pipeline.run(for_cuda(limit), self.function))
        namespace = WORDS | {name: self._loaded(thing) for name, thing in source.objects.items()}
        exec(compile(source.text, "<host>", "exec"), namespace)
        return namespace["host"]

    def _loaded(self, thing: Any) -> Any:
        if isinstance(thing, KernelSource):
            return _Kernel(thing, self.fastmath)
        return _Constant(thing) if isinstance(thing, ops.Global) else thing

    def __call__(self, queue: Queue, parts: Sequence[Any]) -> list[Any]:
        with np.errstate(all="ignore"):
            return self._host(queue, *parts)


class _Kernel:
    """Loaded when it is first launched, since most fallbacks never are."""

    def __init__(self, source: KernelSource, fastmath: bool) -> None:
        self.source, self.fastmath = source, fastmath

    @cached_property
    def launch(self) -> Launcher:
        return queue_class().load(self.source, self.fastmath)


class _Constant:
    """A global array, frozen when it is compiled as in Numba, and copied to the device once."""

    def __init__(self, op: ops.Global) -> None:
        assert isinstance(op.code, NumbaCode)
        self.type = op.code.result_type
        self.value = map_leaves(
            lambda x: np.copy(x) if isinstance(x, np.ndarray) else x, op.code.statement.value.value
        )
        self.copies: dict[Any, Any] = {}

    def __call__(self, queue: Queue) -> list[Any]:
        device = getattr(queue, "device", None)
        if device not in self.copies:
            (self.copies[device],) = OnDevice([self.value], queue).values
            queue.finish()
        return list(parts_of(self.copies[device], self.type, queue))
