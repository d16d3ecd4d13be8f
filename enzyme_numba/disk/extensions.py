"""What users have taught Numba, with `@overload` and the like. No function's globals lead to it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from types import FunctionType
from typing import Any

from numba import types
from numba.core import entrypoints, imputils
from numba.core.typing import templates

from .bindings import bindings_of, closure_of
from .origins import is_library, is_users


class Extensions:
    """Implementations and their options, by what they implement.

    Code that makes a type of a user's own has no fingerprint. So what a package adds to `len`, `+`
    or `.sum` for such a type is left out, or importing it would turn the cache off.
    """

    def __init__(self) -> None:
        entrypoints.init_all()
        self.of_callable: dict[int, list[Any]] = defaultdict(list)
        self.of_attribute: dict[str, list[Any]] = defaultdict(list)
        self.of_operators: list[Any] = []
        for key, type_ in templates.builtin_registry.globals:
            for template in getattr(type_, "templates", ()):
                code = getattr(template, "_overload_func", getattr(template, "generic", None))
                self._add(key, code, getattr(template, "_jit_options", None), ())
        for code, key, arg_types in imputils.builtin_registry.functions:
            self._add(key, code, None, arg_types)
        for template in templates.builtin_registry.attributes:
            code = getattr(template, "_overload_func", None)
            if _leads_to_users(code) and not _is_users_type(template.key):
                self.of_attribute[template._attr].append((str(template.key), code))

    def _add(self, key: Any, code: Any, options: Any, arg_types: Sequence[Any]) -> None:
        if not _leads_to_users(code):
            return
        module = str(getattr(key, "__module__", "numpy"))  # Ufuncs may not say.
        mentioned = *arg_types, *(binding.value for binding in bindings_of(code))
        if is_library(module) and any(map(_is_users_type, mentioned)):
            code = code.__code__
        found = self.of_operators if module == "_operator" else self.of_callable[id(key)]
        found.append((code, options))


def _is_users_type(value: Any) -> bool:
    kind = value if isinstance(value, type) else type(value)
    return issubclass(kind, types.Type) and not is_library(kind.__module__)


def _leads_to_users(code: Any) -> bool:
    """`register_jitable` and `type_callable` wrap the user's function in one of Numba's."""
    if not isinstance(code, FunctionType):
        return False
    held = (binding.value for binding in closure_of(code).values())
    return any(isinstance(x, FunctionType) and is_users(x) for x in (code, *held))
