"""Says how to make a derivative again, for code that Numba has cached as part of a caller.

Functions go by name, so whoever follows a recipe has to check the fingerprint of what comes out.
"""

from __future__ import annotations

import io
import pickle
from contextlib import suppress
from pkgutil import resolve_name
from types import FunctionType
from typing import Any

from numba.core.registry import CPUDispatcher
from numba.np.ufunc.dufunc import DUFunc

from ..options import settings_for


def recipe_for(value: Any) -> bytes | None:
    """None if something in it has no name."""
    stream = io.BytesIO()
    with suppress(pickle.PicklingError, AttributeError, TypeError):
        _ByName(stream).dump(value)
        return stream.getvalue()
    return None


def follow(recipe: bytes) -> Any:
    """None if a name has gone."""
    with suppress(ImportError, AttributeError, TypeError, ValueError):
        return pickle.loads(recipe)
    return None


class _ByName(pickle.Pickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.owners: dict[FunctionType, Any] = {}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, FunctionType) and value in self.owners:
            return _source_of, (self.owners[value],)
        if not isinstance(value, CPUDispatcher | DUFunc):
            return NotImplemented
        source = _source_of(value)
        self.owners[source] = value
        if hasattr(value, "made_from"):
            return type(value), *value.made_from()
        return _callee_named, (f"{source.__module__}:{source.__qualname__}",)


def _source_of(callee: Any) -> Any:
    return settings_for(callee, {}).primal.source


def _callee_named(name: str) -> Any:
    return settings_for(resolve_name(name), {}).primal.callee
