"""The functions that users call, from Python and from `@njit`."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

from numba.core.registry import CPUDispatcher
from numba.extending import overload

from .activities import Forward, Reverse
from .compilation import compilation
from .cpu.pullbacks import Pullback
from .derivatives.batch import Batch, without_defaults
from .derivatives.evaluation import Evaluation
from .derivatives.gradient import Gradient
from .derivatives.jacobian import Jacobian
from .derivatives.pullback import SplitCall
from .derivatives.tangent import Tangent, TangentOfFirst
from .dispatch import Derivative, derivative_for, stub_for, unused_name
from .in_jit import as_attribute, constant_of, made_while_typing
from .options import Gpu, Settings, gpu_for, settings_for, tape_limit_for
from .shortcuts import remembered
from .value.caching import njit_with_our_cache
from .value.compiler import ValueCompiler

Argnums = int | Sequence[int]
_SEQUENCES = tuple, list


@made_while_typing
@remembered
def grad(f: Any, argnums: Argnums = 0, has_aux: bool = False, **options: Any) -> Derivative:
    """The gradient of `f`, which returns one float, with respect to the arguments at `argnums`.

    A tuple of `argnums` gives a tuple of gradients. With `has_aux`, `f` returns `(value, aux)` and
    the gradient function returns `(gradient, aux)`.
    """
    return _with_respect_to("grad", Gradient, settings_for(f, options), argnums, has_aux, False)


@made_while_typing
@remembered
def value_and_grad(
    f: Any, argnums: Argnums = 0, has_aux: bool = False, **options: Any
) -> Derivative:
    """Like `grad`, but the function returns `(f(...), gradient)`, from one run of `f`."""
    settings = settings_for(f, options)
    return _with_respect_to("value_and_grad", Gradient, settings, argnums, has_aux, True)


@made_while_typing
@remembered
def jacfwd(f: Any, argnums: Argnums = 0, has_aux: bool = False, **options: Any) -> Derivative:
    """The Jacobian by columns. It has the axes of the result, then those of the argument."""
    return _with_respect_to("jacfwd", Jacobian, settings_for(f, options), argnums, has_aux, Forward)


@made_while_typing
@remembered
def jacrev(f: Any, argnums: Argnums = 0, has_aux: bool = False, **options: Any) -> Derivative:
    """The Jacobian by rows."""
    return _with_respect_to("jacrev", Jacobian, settings_for(f, options), argnums, has_aux, Reverse)


@made_while_typing
@remembered
def jacobian(f: Any, argnums: Argnums = 0, has_aux: bool = False, **options: Any) -> Derivative:
    """The Jacobian by columns or by rows, whichever are fewer in each call."""
    return _with_respect_to("jacobian", Jacobian, settings_for(f, options), argnums, has_aux, None)


@made_while_typing
@remembered
def hessian(f: Any, argnums: Argnums = 0, has_aux: bool = False, **options: Any) -> Derivative:
    """The second derivatives, by forward mode over reverse."""
    return jacfwd(jacrev(f, argnums, has_aux, **options), argnums, has_aux)


@made_while_typing
@remembered
def hvp(f: Any, **options: Any) -> Derivative:
    """A function of `(x, v, *rest)` that gives the Hessian of `f(x, *rest)` in `x`, times `v`."""
    settings = settings_for(grad(f, **options), {})
    request = TangentOfFirst(Tangent(settings.primal, settings.strong_zero))
    return derivative_for("hvp", request, settings, _with_direction)


@made_while_typing
@remembered
def vmap(f: Any, in_axes: Any = 0, out_axes: Any = 0, **options: Any) -> Any:
    """`f` applied along an axis of each argument, or None for one that all items share."""
    if isinstance(f, Pullback):  # As an argument it compiles once, and its tape is not kept.
        axes = _frozen(in_axes)
        axes = (None, *axes) if isinstance(axes, tuple) else (None, axes)
        return partial(vmap(_pull, axes, out_axes, **options), f)
    settings = settings_for(f, options)
    primal = settings.primal
    request = Batch(primal.callee, primal.source, _frozen(in_axes), _frozen(out_axes))
    return derivative_for("vmap", request, settings, without_defaults)


def _pull(pullback: Any, cotangent: Any) -> Any:
    return pullback(cotangent)


def jvp(f: Any, args: Sequence[Any], tangents: Sequence[Any], **options: Any) -> tuple[Any, Any]:
    """`f(*args)` and its derivative along `tangents`, in which None marks a constant argument."""
    if not (isinstance(args, _SEQUENCES) and isinstance(tangents, _SEQUENCES)):
        raise TypeError("jvp takes a tuple of arguments and a tuple of tangents")
    return _tangent(f, **options)(tuple(args), tuple(tangents))


def vjp(
    f: Any,
    *args: Any,
    argnums: Argnums = (),
    has_aux: bool = False,
    overwritten: Sequence[int] | None = None,
    **options: Any,
) -> tuple[Any, ...]:
    """`f(*args)`, and a pullback from a cotangent of that to those of the arguments at `argnums`.

    By default those are all that hold floats. `overwritten` lists the arguments that may change
    before the pullback is called, by position or as one flag for each; the others are not copied.
    """
    exposed = None if overwritten is None else _positions(overwritten, len(args))
    return _split(f, argnums, has_aux, exposed, **options)(*args)


def _positions(overwritten: Sequence[int], count: int) -> tuple[int, ...]:
    are_flags = {*map(type, overwritten)} == {bool}
    found = [k for k, flag in enumerate(overwritten) if flag] if are_flags else overwritten
    if (are_flags and len(overwritten) != count) or not all(-count <= k < count for k in found):
        raise TypeError(f"overwritten is {overwritten}, but there are {count} arguments")
    return tuple(operator.index(k) % count for k in found)


def _frozen(numbers: Any) -> Any:
    if isinstance(numbers, Sequence) and not isinstance(numbers, str):
        return tuple(map(_frozen, numbers))
    return None if numbers is None else operator.index(numbers)


def _argnums(given: Argnums) -> int | tuple[int, ...]:
    try:
        return (
            tuple(map(operator.index, given))
            if isinstance(given, Sequence)
            else operator.index(given)
        )
    except TypeError as error:
        raise TypeError(f"argnums is {given!r}, but {error}") from None


def _with_respect_to(
    name: str, kind: Any, settings: Settings, argnums: Argnums, has_aux: bool, *rest: Any
) -> Derivative:
    request = kind(settings.primal, _argnums(argnums), bool(has_aux), settings.strong_zero, *rest)
    return derivative_for(name, request, settings)


@remembered
def _split(f: Any, argnums: Argnums, has_aux: bool, overwritten: Any, **options: Any) -> Derivative:
    settings = settings_for(f, options)
    if settings.gpu:
        raise TypeError('vjp does not take target="cuda". Use `grad` or `jvp`, or `target="cpu"`.')
    common = settings.primal, _argnums(argnums), bool(has_aux), settings.strong_zero
    request = SplitCall(*common, overwritten, settings.options)
    # An argument that is left out gets no cotangent.
    return derivative_for("vjp", request, settings, lambda _: inspect.signature(lambda *args: None))


@remembered
def _tangent(f: Any, **options: Any) -> Derivative:
    settings = settings_for(f, options)
    request = Tangent(settings.primal, settings.strong_zero)
    return derivative_for(
        "jvp", request, settings, lambda _: inspect.signature(lambda args, tangents: None)
    )


def _with_direction(own: inspect.Signature) -> inspect.Signature:
    given = list(own.parameters.values())
    if not given or given[0].kind is given[0].VAR_POSITIONAL:
        return own
    first = given[0].replace(default=given[0].empty)
    return own.replace(parameters=[first, first.replace(name=unused_name("v", own)), *given[1:]])


class Differentiable(CPUDispatcher):
    """What `enzyme_jit` returns: Numba's dispatcher, with derivatives attached."""

    argnums: Argnums = 0
    strong_zero = True
    gpu: Gpu | None = None
    tape_limit: int | None = None

    def __init__(self, py_func: Any, locals: Any, targetoptions: dict[str, Any]) -> None:
        super().__init__(py_func, locals, targetoptions, ValueCompiler)

    @compilation
    def compile(self, signature: Any) -> Any:
        return super().compile(signature)

    def _reduce_states(self) -> dict[str, Any]:
        own = {
            name: getattr(self, name) for name in ("argnums", "strong_zero", "gpu", "tape_limit")
        }
        return {**super()._reduce_states(), "own": own}

    @classmethod
    def _rebuild(cls, own: dict[str, Any], **states: Any) -> Any:
        rebuilt = super()._rebuild(**states)
        vars(rebuilt).update(own)
        return rebuilt

    @cached_property
    def grad(self) -> Derivative:
        return grad(self, self.argnums)

    @cached_property
    def value_and_grad(self) -> Derivative:
        return value_and_grad(self, self.argnums)

    @cached_property
    def hessian(self) -> Derivative:
        return hessian(self, self.argnums)


class GpuDifferentiable(Differentiable):
    """Calls from Python run on the GPU. To jitted callers it is a helper like any other."""

    @cached_property
    def _value(self) -> Derivative:
        settings = settings_for(self, {})
        return derivative_for("value", Evaluation(settings.primal), settings)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._value(*args, **kwargs)


def enzyme_jit(
    f: Any = None, *, argnums: Argnums = 0, strong_zero: bool = True, **options: Any
) -> Any:
    """`numba.njit`, with the same options, plus `.grad`, `.value_and_grad` and `.hessian`.

    With `target="cuda"`, they run as kernels, and `prange` is trusted unless `parallel` is off.
    """
    given_function = inspect.isfunction(f) or isinstance(f, CPUDispatcher)

    def decorate(function: Callable[..., Any]) -> Any:
        inherited = {
            k: v for k, v in getattr(function, "targetoptions", {}).items() if k != "nopython"
        }
        gpu = gpu_for(function, options)
        numbas = {k: v for k, v in options.items() if k not in ("target", "tape_limit")}
        numbas = {"pipeline_class": ValueCompiler} | inherited | numbas
        jit = njit_with_our_cache(None if given_function else f, **numbas)
        source = getattr(function, "py_func", function)
        if hasattr(function, "stage"):  # Its Python body does not say all that it does.
            source = stub_for(source.__name__, inspect.signature(source), function, as_tuple=False)
        dispatcher = compilation(jit)(source)  # It compiles the signatures, if there are any.
        if not isinstance(dispatcher, CPUDispatcher):  # NUMBA_DISABLE_JIT is set.
            return dispatcher
        dispatcher.__class__, dispatcher.gpu = GpuDifferentiable if gpu else Differentiable, gpu
        dispatcher.argnums, dispatcher.strong_zero = _argnums(argnums), strong_zero
        dispatcher.tape_limit = tape_limit_for(function, options)
        return dispatcher

    return decorate(f) if given_function else decorate


for _name in ("grad", "value_and_grad", "hessian"):
    as_attribute(_name)


@overload(jvp, strict=False)
def _jvp_in_jit(f, args, tangents):  # type: ignore[no-untyped-def]
    derivative = _tangent(constant_of(f))
    return lambda f, args, tangents: derivative(args, tangents)


@overload(vjp, strict=False)
def _vjp_in_jit(f, *args):  # type: ignore[no-untyped-def]
    derivative = _split(constant_of(f), (), False, None)
    return lambda f, *args: derivative(*args)
