"""Enzyme's form of differentiation, which works in the caller's own buffers."""

from __future__ import annotations

from functools import cache
from typing import Any

from .activities import Mode
from .derivatives.in_place import InPlace
from .dispatch import derivative_for
from .frontend.inference import is_kernel
from .in_jit import made_while_typing
from .options import settings_for
from .shortcuts import remembered

_CHOICES = "return_primal", "return_shadow", "atomic_add"


@made_while_typing
@remembered
def autodiff(mode: Mode, f: Any, **options: Any) -> Any:
    """The derivative of `f`, on arguments in `Duplicated`, `Active` and the other wrappers.

    Reverse mode returns the gradients of the `Active` arguments, and forward mode the tangent of
    the result. That of a `cuda.jit` kernel is launched as `derivative[grid, block](*arguments)`.
    """
    if not isinstance(mode, Mode):
        raise TypeError(f"the mode is `Forward` or `Reverse`, not {mode!r}")
    if is_kernel(f):
        return _of_kernel(mode, f, tuple(sorted(options.items())))
    choices = {name: bool(options.pop(name)) for name in _CHOICES if name in options}
    settings = settings_for(f, options)
    request = InPlace(settings.primal, mode, settings.strong_zero, **choices)
    return derivative_for(mode.value.lower(), request, settings)


@cache
def _of_kernel(mode: Mode, kernel: Any, options: tuple[tuple[str, Any], ...]) -> Any:
    from .gpu.kernel_derivatives import KernelOptions
    from .gpu.launching import KernelDerivative

    return KernelDerivative(mode, KernelOptions.of(kernel, dict(options)))
