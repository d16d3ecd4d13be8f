"""Finds a derivative again from the words that asked for it, so `grad(f)(x)` is cheap in a loop."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from types import FunctionType
from typing import Any, TypeVar, cast

from numba.core.registry import CPUDispatcher

from .options import frozen_by

Maker = TypeVar("Maker", bound=Callable[..., Any])


def remembered(make: Maker) -> Maker:
    """For a function whose result depends only on its arguments, and on what its `f` refers to."""
    place = list(inspect.signature(make).parameters).index("f")
    made: dict[tuple[Any, ...], tuple[Any, Any]] = {}

    @wraps(make)
    def find(*args: Any, **options: Any) -> Any:
        f, used = args[place] if len(args) > place else None, None
        key = (*args, *map(type, args))  # 1, 1.0 and True are equal, but are not all allowed.
        if options:
            key += (*options.items(), *map(type, options.values()))
        if type(f) is FunctionType:
            used = frozen_by(f)
            key += (*map(id, used),)
        try:
            return made[key][0]
        except KeyError:
            is_kept = isinstance(f, FunctionType | CPUDispatcher)  # A pullback owns a tape.
        except TypeError:  # There is a list in the key.
            is_kept = False
        derivative = make(*args, **options)
        if is_kept:
            made[key] = derivative, used  # While those live, no other object has their ids.
        return derivative

    return cast(Maker, find)
