"""Inside `@njit`, a derivative is chosen while typing, and is then a constant."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from numba import types
from numba.core.errors import TypingError
from numba.core.imputils import lower_builtin
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import models, overload_attribute, register_model, typeof_impl

from .activities import Mode
from .frontend.models import Call, model
from .frontend.values import NumbaType, Typed

Maker = TypeVar("Maker", bound=Callable[..., Any])


class _ModeType(types.Dummy):
    def __init__(self, mode: Mode) -> None:
        super().__init__(mode.value)
        self.mode = mode


register_model(_ModeType)(models.OpaqueModel)
typeof_impl.register(Mode)(lambda mode, context: _ModeType(mode))


def constant_of(type_: NumbaType) -> Any:
    if isinstance(type_, types.BaseTuple):
        return tuple(map(constant_of, type_))
    if isinstance(type_, types.Literal | types.Omitted):
        return type_.literal_value if isinstance(type_, types.Literal) else type_.value
    if isinstance(type_, types.Dispatcher):
        return type_.dispatcher
    if isinstance(type_, _ModeType):
        return type_.mode
    if type_ == types.none:
        return None
    raise TypingError("inside @njit, derivatives need a jitted function and constant options")


def made_while_typing(make: Maker) -> Maker:
    """Lets jitted code call a function that makes a derivative, with any constant arguments."""

    class Template(AbstractTemplate):
        key, prefer_literal = make, True

        def generic(self, args: Any, kws: dict[str, Any]) -> Any:
            made = make(*map(constant_of, args), **{k: constant_of(x) for k, x in kws.items()})
            kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
            names = [*(f"_{k}" for k in range(len(args))), *kws]
            parameters = inspect.Signature([inspect.Parameter(name, kind) for name in names])
            return signature(types.Dispatcher(made), *args, *kws.values()).replace(pysig=parameters)

    infer_global(make, types.Function(Template))

    @lower_builtin(make, types.VarArg(types.Any))
    def lower(context: Any, builder: Any, called: Any, args: Any) -> Any:
        made = called.return_type
        return context.get_constant_generic(builder, made, made.dispatcher)

    @model(make)
    def when_differentiated(call: Call, /, *args: Typed, **kwargs: Typed) -> Typed:
        return Typed(call.result)

    return make


def as_attribute(name: str) -> None:
    @overload_attribute(types.Dispatcher, name)
    def attribute(f):  # type: ignore[no-untyped-def]
        derivative = getattr(f.dispatcher, name, None)
        return derivative and (lambda f: derivative)
