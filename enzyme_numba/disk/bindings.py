"""The variables that a function reads, and what they held when Numba froze them.

Numba keeps a helper as it first compiled it. Once one of its variables has changed, code made from
that helper is not what a new process would make, and must not be saved.
"""

from __future__ import annotations

import builtins
import dis
from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import suppress
from functools import cache
from itertools import takewhile
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
from numba.core import event

from .origins import is_users

LARGEST_ARRAY = 10**6  # In bytes. Numba refers to a larger one by its address.
_LOADS = "LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF"
_ATTRIBUTES = "LOAD_ATTR", "LOAD_METHOD"


class Binding(NamedTuple):
    place: Hashable
    value: Any


class Names(NamedTuple):
    """What some code mentions, with that of the functions inside it."""

    paths: list[tuple[str, ...]]  # The op that loads a variable, its name, and any attributes.
    attributes: list[str]
    imports: list[str]


@cache
def names_in(code: CodeType) -> Names:
    steps = [x for x in dis.get_instructions(code) if x.opname != "EXTENDED_ARG"]
    found = Names([], [], [])
    for k, step in enumerate(steps):
        if step.opname in _LOADS:
            following = takewhile(lambda x: x.opname in _ATTRIBUTES, steps[k + 1 :])
            found.paths.append((step.opname, step.argval, *(x.argval for x in following)))
        elif step.opname in _ATTRIBUTES:
            found.attributes.append(step.argval)
        elif step.opname == "IMPORT_NAME":
            found.imports.append(step.argval)
    for inner in (names_in(x) for x in code.co_consts if isinstance(x, CodeType)):
        found.paths.extend(inner.paths)
        found.attributes.extend(inner.attributes)
        found.imports.extend(inner.imports)
    return found


def closure_of(function: FunctionType) -> dict[str, Binding]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with suppress(ValueError):  # It has not been assigned.
            found[name] = Binding((id(function.__code__), id(cell)), cell.cell_contents)
    return found


def bindings_of(function: FunctionType) -> Iterator[Binding]:
    """Its globals and closure variables, followed through the attributes of modules."""
    closure, namespace = closure_of(function), function.__globals__
    for op, name, *attributes in dict.fromkeys(names_in(function.__code__).paths):
        if op != "LOAD_DEREF":
            value = namespace.get(name, vars(builtins).get(name))
            binding = Binding((id(namespace), name), value)
        elif name in closure:
            binding = closure[name]
        else:
            continue
        for attribute in attributes:
            if isinstance(module := binding.value, ModuleType):
                yield Binding(binding.place, module.__name__)
                binding = Binding((id(vars(module)), attribute), getattr(module, attribute, None))
        yield binding


def _state(value: Any) -> Hashable:
    if isinstance(value, tuple):
        return type(value), *map(_state, value)
    if isinstance(value, np.ndarray | np.generic) and value.nbytes <= LARGEST_ARRAY:
        return value.dtype, value.shape, hash(value.tobytes())
    return repr(value) if isinstance(value, int | float | complex | str | bytes) else id(value)


_frozen: dict[Hashable, set[Hashable]] = defaultdict(set)


def note_frozen(function: Any) -> None:
    if isinstance(function, FunctionType) and is_users(function):
        for place, value in bindings_of(function):
            _frozen[place].add(_state(value))


def is_as_frozen(function: FunctionType) -> bool:
    return all(_frozen[place] <= {_state(value)} for place, value in bindings_of(function))


class _Listener(event.Listener):
    def on_start(self, started: Any) -> None:
        note_frozen(getattr(started.data["dispatcher"], "py_func", None))

    def on_end(self, ended: Any) -> None:
        """All has been noted at the start."""


event.register("numba:compile", _Listener())
