"""`custom_jvp` and `custom_vjp`: functions whose derivatives come from the user's rules."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from types import FunctionType
from typing import Any, TypeVar

from numba import njit, typeof, types
from numba.core.ccallback import CFunc
from numba.core.registry import CPUDispatcher
from numba.np.ufunc.dufunc import DUFunc

from ..dispatch import is_variadic, spread_arguments, stub_for
from ..frontend.custom_calls import ForwardRule, ReverseRule
from ..frontend.inference import is_kernel, is_plain_dispatcher, typer_for
from ..frontend.overrides import override_of, set_overrides
from ..frontend.values import NumbaType, Typed
from ..primal import Primal
from . import conventions
from .calls import custom_call

Code = Callable[..., Any]
Definition = tuple[Any, ...]  # The arguments of `define`.
Decorated = TypeVar("Decorated", bound=Code)


class CustomFunction(CPUDispatcher):
    """A jitted function whose body is never differentiated. Each mode prefers its own rule."""

    linear_in: frozenset[int] = frozenset()  # Then its reverse rule covers only these arguments.

    def __init__(
        self,
        f: Any,
        nondiff_argnums: Sequence[int] | int = (),
        nondiff_argnames: Sequence[str] = (),
        everywhere: bool | None = None,
    ) -> None:
        self._plain, keys = _jitted(f)
        function = self._plain.py_func
        super().__init__(function, self._plain.locals, self._plain.targetoptions)
        if is_plain_dispatcher(f) and not f._can_compile:
            for dispatcher in (self, self._plain):
                for signature in f.nopython_signatures:
                    dispatcher.compile(signature)
                dispatcher.disable_compile()
        if everywhere and not keys:
            raise TypeError("`everywhere` needs a C function or one that `njit` has decorated")
        is_c = not isinstance(f, CPUDispatcher)
        self._overridden = keys if (is_c if everywhere is None else everywhere) else []
        self._original, self._primal = f, Primal(self, function)  # Its address has to stay its own.
        self.constants = self._positions(nondiff_argnums, nondiff_argnames)
        self._definitions: dict[type, Definition] = {}

    def _positions(self, numbers: Sequence[int] | int, names: Sequence[str]) -> frozenset[int]:
        parameters = self._primal.signature.parameters
        is_open = is_variadic(self._primal.signature)
        given = [*map(operator.index, numbers if isinstance(numbers, Sequence) else [numbers])]
        names = [names] if isinstance(names, str) else names
        wrong = [k for k in given if k < 0 or not (is_open or k < len(parameters))]
        for unknown in (*wrong, *(name for name in names if name not in parameters)):
            raise TypeError(f"`{self.__name__}` has no argument {unknown!r}")
        return frozenset([*given, *map(list(parameters).index, names)])

    @property
    def c_signature(self) -> Any:
        kind = typeof(self._original)
        return kind.signature if isinstance(kind, types.FunctionType) else kind.sig

    def defjvp(self, rule: Decorated) -> Decorated:
        """`rule(*nondiff, primals, tangents)` returns the value and its tangent."""
        self.define(conventions.joint, rule)
        return rule

    def defjvps(self, *rules: Code | None) -> None:
        """For each argument, `rule(tangent, value, *args)` gives its term of the tangent."""
        self.define(conventions.by_argument, rules)

    def defvjp(self, fwd: Code, bwd: Code) -> None:
        """`fwd(*args)` returns the value and residuals.

        `bwd(*nondiff, residuals, cotangent)` returns a tuple of the other arguments' cotangents.
        """
        self.define(conventions.split, fwd, bwd)

    def define(self, make: Callable[..., ForwardRule | ReverseRule], *args: Any) -> None:
        """The rule is `make(*args, self)`."""
        rule = make(*args, self)
        entries = {(self, type(rule)): rule, **dict.fromkeys(self._overridden, self)}
        set_overrides(self.__name__, entries)
        self._definitions[type(rule)] = make, *args

    def fingerprinted(self) -> Any:
        """For the disk cache. The rules are looked up so that a new one is noticed."""
        kinds = ForwardRule, ReverseRule
        rules = [override_of((self, kind)) and self._definitions[kind] for kind in kinds]
        return self._plain, self.constants, self.linear_in, rules

    def stage(self, args: Sequence[Typed]) -> Typed:
        """Emit a call, given one value per parameter."""
        args = spread_arguments(self._primal.signature, args)
        names = [*map(self._primal.parameter_name, range(len(args)))]
        return custom_call(self, self._plain, args, names, self.constants)

    def get_call_template(self, args: Sequence[NumbaType], kws: dict[str, NumbaType]) -> Any:
        """Derivatives nearly always inline it, so it is compiled only when a caller needs that."""
        if not self._can_compile:
            return super().get_call_template(args, kws)
        return typer_for(self._plain).get_call_template(args, kws)

    def get_overload(self, args: Sequence[NumbaType]) -> Any:
        return self.compile(tuple(args)) if self._can_compile else super().get_overload(args)

    @property
    def is_compiling(self) -> bool:
        """It is how Numba tells a recursive call."""
        return bool(super().is_compiling or typer_for(self._plain).is_compiling)

    def _reduce_states(self) -> dict[str, Any]:
        """For Numba's pickling, which would otherwise drop the rules."""
        made_from = self._original, sorted(self.constants), (), bool(self._overridden)
        return {"uuid": self._uuid, "args": made_from, "rules": [*self._definitions.values()]}

    @classmethod
    def _rebuild(cls, uuid: str, args: tuple[Any, ...], rules: list[Definition]) -> Any:
        if (function := cls._memo.get(uuid)) is None:
            function = cls(*args)
            function._set_uuid(uuid)
        for definition in () if function._definitions else rules:
            function.define(*definition)
        return function


def _jitted(f: Any) -> tuple[Any, list[Hashable]]:
    """A dispatcher that does what `f` does, and the keys that calls of `f` itself are known by."""
    if inspect.isfunction(f):
        return njit(_copy_of(f)), []
    if is_kernel(f):
        return njit(_copy_of(getattr(f, "fn", None) or f.py_func)), []
    if is_plain_dispatcher(f):
        options = {k: v for k, v in f.targetoptions.items() if k != "nopython"}
        return njit(_copy_of(f.py_func), locals=f.locals, **options), [f.py_func]
    if isinstance(f, CPUDispatcher | DUFunc):
        source = getattr(f, "py_func", None) or f._dispatcher.py_func
        return _calling(f, source.__name__, inspect.signature(source)), []
    try:
        kind = typeof(f)
    except ValueError:
        kind = None
    if isinstance(f, CFunc):
        return _calling(f, f.__name__, inspect.signature(f._pyfunc)), [id(f), f.address]
    if not isinstance(kind, types.ExternalFunctionPointer):
        raise TypeError(
            f"cannot give a rule to {f!r}. Pass a Python function, one that Numba has compiled, or"
            " a ctypes or cffi function."
        )
    positional = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(f"x{k}", positional) for k in range(len(kind.sig.args))]
    name = getattr(f, "__name__", "c_function")
    return _calling(f, name, inspect.Signature(parameters)), [id(f), kind.get_pointer(f)]


def _copy_of(f: Any) -> Any:
    """A rule that is registered for all calls of `f` does not apply to this one."""
    copy = FunctionType(f.__code__, f.__globals__, f.__name__, f.__defaults__, f.__closure__)
    copy.__kwdefaults__ = f.__kwdefaults__
    copy.__module__, copy.__qualname__, copy.__doc__ = f.__module__, f.__qualname__, f.__doc__
    return copy


def _calling(callee: Any, name: str, parameters: inspect.Signature) -> Any:
    return njit(stub_for(name, parameters, callee, as_tuple=False))


def custom_jvp(f: Any = None, nondiff_argnums: Sequence[int] | int = (), **options: Any) -> Any:
    """`f`, with the derivative that `defjvp` or `defjvps` then gives it.

    The other options are `nondiff_argnames`, and `everywhere`: whether the rule also applies where
    `f` itself is called. By default it does for a C function, and not for a jitted one.
    """
    if f is None:
        return partial(custom_jvp, nondiff_argnums=nondiff_argnums, **options)
    return CustomFunction(f, nondiff_argnums, **options)


def custom_vjp(f: Any = None, nondiff_argnums: Sequence[int] | int = (), **options: Any) -> Any:
    """`f`, with the derivative that `defvjp` then gives it. The options are `custom_jvp`'s."""
    return custom_jvp(f, nondiff_argnums, **options)
