"""The functions that users call, from Python and from `@njit`."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any

from numba import njit, types
from numba.core.errors import TypingError
from numba.core.registry import CPUDispatcher
from numba.extending import overload, overload_attribute

from .derivatives.evaluation import Evaluation
from .derivatives.gradient import Gradient
from .derivatives.tangent import Tangent
from .dispatch import Derivative, GpuDerivative, Request
from .frontend.models import Call, model
from .frontend.values import NumbaType, Typed
from .options import Gpu, Settings, gpu_for, settings_for

Argnums = int | Sequence[int]


def grad(f: Any, argnums: Argnums = 0, has_aux: bool = False, **options: Any) -> Derivative:
    """The gradient of `f`, which returns one float, with respect to the arguments at `argnums`.

    A tuple of `argnums` gives a tuple of gradients. With `has_aux`, `f` returns `(value, aux)` and
    the gradient function returns `(gradient, aux)`.
    """
    return _gradient(settings_for(f, options), _normalised(argnums), False, bool(has_aux))


def value_and_grad(
    f: Any, argnums: Argnums = 0, has_aux: bool = False, **options: Any
) -> Derivative:
    """Like `grad`, but the function returns `(f(...), gradient)`, from one run of `f`."""
    return _gradient(settings_for(f, options), _normalised(argnums), True, bool(has_aux))


def jvp(f: Any, args: Sequence[Any], tangents: Sequence[Any], **options: Any) -> tuple[Any, Any]:
    """`f(*args)` and its derivative along `tangents`, in which None marks a constant argument."""
    if not (isinstance(args, tuple | list) and isinstance(tangents, tuple | list)):
        raise TypeError("jvp takes a tuple of arguments and a tuple of tangents")
    return _tangent(settings_for(f, options))(tuple(args), tuple(tangents))


def _normalised(argnums: Any) -> int | tuple[int, ...]:
    many = isinstance(argnums, Sequence)
    return tuple(map(operator.index, argnums)) if many else operator.index(argnums)


@cache
def _gradient(
    settings: Settings, argnums: int | tuple[int, ...], with_value: bool, has_aux: bool
) -> Derivative:
    primal = settings.primal
    request = Gradient(primal, argnums, with_value, has_aux, settings.strong_zero)
    name = f"{'value_and_grad' if with_value else 'grad'}_{primal.name}"
    return _callable(request, name, primal.signature, settings)


@cache
def _tangent(settings: Settings) -> Derivative:
    request, name = Tangent(settings.primal, settings.strong_zero), f"jvp_{settings.primal.name}"
    return _callable(request, name, inspect.signature(lambda args, tangents: None), settings)


def _callable(
    request: Request, name: str, parameters: inspect.Signature, settings: Settings
) -> Derivative:
    common = request, name, parameters, dict(settings.options)
    if settings.gpu:
        return GpuDerivative(*common, settings.gpu, settings.primal.location)
    return Derivative(*common)


class Differentiable(CPUDispatcher):
    """What `enzyme_jit` returns: Numba's dispatcher, with derivatives attached."""

    argnums: Argnums = 0
    strong_zero = True

    @cached_property
    def grad(self) -> Derivative:
        return grad(self, self.argnums)

    @cached_property
    def value_and_grad(self) -> Derivative:
        return value_and_grad(self, self.argnums)


class GpuDifferentiable(Differentiable):
    """Calls from Python run on the GPU. To jitted callers it is a helper like any other."""

    gpu: Gpu

    @cached_property
    def _value(self) -> Derivative:
        settings = settings_for(self, {})
        primal = settings.primal
        return _callable(Evaluation(primal), primal.name, primal.signature, settings)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._value(*args, **kwargs)


def enzyme_jit(
    f: Any = None, *, argnums: Argnums = 0, strong_zero: bool = True, **options: Any
) -> Any:
    """`numba.njit`, with the same signatures and options, plus `.grad` and `.value_and_grad`.

    With `target="cuda"`, all three run as kernels, and `prange` is trusted unless `parallel` is off.
    """
    given_function = inspect.isfunction(f) or isinstance(f, CPUDispatcher)

    def decorate(function: Callable[..., Any]) -> Differentiable:
        inherited = {
            k: v for k, v in getattr(function, "targetoptions", {}).items() if k != "nopython"
        }
        gpu = gpu_for(function, options)
        numbas = {k: v for k, v in options.items() if k not in ("target", "tape_limit")}
        jit = njit(None if given_function else f, **inherited | numbas)
        dispatcher = jit(getattr(function, "py_func", function))
        dispatcher.__class__, dispatcher.gpu = GpuDifferentiable if gpu else Differentiable, gpu
        dispatcher.argnums, dispatcher.strong_zero = _normalised(argnums), strong_zero
        return dispatcher

    return decorate(f) if given_function else decorate


# Inside `@njit`, a derivative is chosen while typing, and is then a constant.


def _literal(type_: NumbaType) -> Any:
    if isinstance(type_, types.BaseTuple):
        return tuple(map(_literal, type_))
    if isinstance(type_, types.Literal | types.Omitted):
        return type_.literal_value if isinstance(type_, types.Literal) else type_.value
    if isinstance(type_, types.Dispatcher):
        return type_.dispatcher
    if isinstance(type_, types.Type):
        raise TypingError("inside @njit, derivatives need a jitted function and constant options")
    return type_


def _overload_gradient(make: Callable[..., Derivative]) -> None:
    @overload(make, prefer_literal=True)
    def in_jit(f, argnums=0, has_aux=False):  # type: ignore[no-untyped-def]
        derivative = make(*map(_literal, (f, argnums, has_aux)))
        return lambda f, argnums=0, has_aux=False: derivative

    @overload_attribute(types.Dispatcher, make.__name__)
    def as_attribute(f):  # type: ignore[no-untyped-def]
        derivative = getattr(f.dispatcher, make.__name__, None)
        return derivative and (lambda f: derivative)

    @model(make)
    def when_differentiated(call: Call, *args: Typed, **kwargs: Typed) -> Typed:
        return Typed(call.result)


_overload_gradient(grad)
_overload_gradient(value_and_grad)


@overload(jvp, strict=False)
def _jvp_in_jit(f, args, tangents):  # type: ignore[no-untyped-def]
    derivative = _tangent(settings_for(_literal(f), {}))
    return lambda f, args, tangents: derivative(args, tangents)
