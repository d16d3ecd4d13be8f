"""Shows what the compiler makes of a derivative."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from numba import types

from .api import grad
from .compilation import compilation
from .cpu.target import vector_bits
from .dispatch import Derivative, GpuDerivative
from .explaining.caches import Cache, measured_caches
from .explaining.readable import readable_source
from .frontend.values import part_types
from .ir import ops
from .ir.core import Function, Location
from .ir.printer import to_text
from .ir.rewrite import Rewriter
from .passes import pipeline
from .passes.dead_code import remove_dead_code
from .passes.lanes.choice import verdicts_on_loops
from .passes.multiply_add import form_multiply_adds


class Loop(NamedTuple):
    location: Location | None
    verdict: str


def explain(derivative: Any, /, *args: Any, **kwargs: Any) -> Explanation:
    """For a derivative, or the gradient of a function, on these arguments. Print the result."""
    if not isinstance(derivative, Derivative):
        derivative = grad(derivative, getattr(derivative, "argnums", 0))
    if isinstance(derivative, GpuDerivative):
        raise TypeError('explain covers the CPU. Give the derivative `target="cpu"`.')
    bound = derivative._compiler.pysig.bind(*args, **kwargs)
    bound.apply_defaults()
    return Explanation(derivative, bound.arguments)


class Explanation:
    """`passes` names each pass in the order that it ran, those inside the derivative first."""

    @compilation
    def __init__(self, derivative: Derivative, arguments: dict[str, Any]) -> None:
        self._arguments, self._stages = arguments, list[tuple[str, Function]]()
        self._types = [derivative.typeof_pyval(value) for value in arguments.values()]
        self._bits = vector_bits(derivative.targetctx)
        with pipeline.observed(self._note):
            function, _ = derivative.staged(self._types)
            self._note("differentiate", function)
            pipeline.run(pipeline.for_cpu(self._bits, derivative.options["parallel"]), function)
        self.name, self.passes = derivative.__name__, [name for name, _ in self._stages]

    def _note(self, name: str, function: Function) -> None:
        self._stages.append((name, _copy(function)))

    def _after(self, stage: str | int) -> Function:
        if isinstance(stage, str) and stage not in self.passes:
            raise ValueError(
                f"no pass is called {stage!r}; there are {', '.join(dict.fromkeys(self.passes))}"
            )
        return _copy(
            dict(self._stages)[stage] if isinstance(stage, str) else self._stages[stage][1]
        )

    def ir(self, after: str | int = "differentiate") -> str:
        """The IR after the last run of the pass with this name, or after `passes[after]`."""
        return to_text(self._after(after))

    @cached_property
    def source(self) -> str:
        """The derivative as Python to read, before lanes and threads."""
        function = pipeline.run(
            [*pipeline.TO_LOOPS, form_multiply_adds, remove_dead_code], self._after("differentiate")
        )
        return readable_source(function, list(_part_names(self._arguments, self._types)))

    @cached_property
    def caches(self) -> list[Cache]:
        return measured_caches(
            self._after("differentiate"), self._types, list(self._arguments.values())
        )

    @cached_property
    def loops(self) -> list[Loop]:
        """In the order that they run, so those of the reverse sweep come last."""
        function = self._after(self.passes.index("vectorise") - 1)
        verdicts = verdicts_on_loops(function, self._bits)
        return [Loop(op.location, verdicts[op]) for op in function.body.find(ops.Loop)]

    def __repr__(self) -> str:
        caches = [
            f"  {_short(x.location)}: {x.bytes:,} bytes of {x.element}"
            + f", {x.count:,} times" * (x.count > 1)
            for x in self.caches
        ]
        loops = (f"  {_short(x.location)}: {x.verdict}" for x in self.loops)
        return "\n".join(
            [self.source, "", "Caches:", *(caches or ["  none"]), "", "Loops:", *loops]
        )


def _copy(function: Function) -> Function:
    return Rewriter().rewrite(function)


def _short(location: Location | None) -> str:
    return f"{Path(location.file).name}:{location.line}" if location else "(no line)"


def _part_names(arguments: dict[str, Any], arg_types: Sequence[types.Type]) -> Iterator[str]:
    for name, type_ in zip(arguments, arg_types):
        count = len(part_types(type_))
        yield from [name] if count == 1 else (f"{name}_{k}" for k in range(count))
