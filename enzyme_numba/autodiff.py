"""Enzyme's form of differentiation, which works in the caller's own buffers."""

from __future__ import annotations

from functools import cache
from typing import Any

from .activities import Mode


def autodiff(mode: Mode, f: Any, **options: Any) -> Any:
    """The derivative of a `cuda.jit` kernel, launched as `derivative[grid, block](*arguments)`.

    Wrap each argument in `Duplicated`, `DuplicatedNoNeed`, `Active` or `Const`; a bare one is
    constant. The launch returns a tuple with the gradient of each `Active` argument.
    """
    if not isinstance(mode, Mode):
        raise TypeError(f"the mode is `Forward` or `Reverse`, not {mode!r}")
    return _of_kernel(mode, f, tuple(sorted(options.items())))


@cache
def _of_kernel(mode: Mode, kernel: Any, options: tuple[tuple[str, Any], ...]) -> Any:
    from .gpu.kernel_derivatives import KernelOptions
    from .gpu.launching import KernelDerivative

    return KernelDerivative(mode, KernelOptions.of(kernel, dict(options)))
