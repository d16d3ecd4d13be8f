"""A digest of all the code and data that a request can reach, the same in every process."""

from __future__ import annotations

import dataclasses
import hashlib
import inspect
import weakref
from enum import Enum
from functools import partial
from random import Random
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from numba import types
from numba.core.extending import _Intrinsic
from numba.core.registry import CPUDispatcher
from numba.np.ufunc.dufunc import DUFunc

from ..frontend.overrides import override_of
from .bindings import LARGEST_ARRAY, bindings_of, closure_of, is_as_frozen, names_in
from .extensions import Extensions
from .origins import is_library, is_users

_SCALARS = bool, int, float, complex, str, bytes, range, type(None), type(...)
_COMPILED = BuiltinFunctionType, np.ufunc, type(np.sum), type(np.random.seed)
# The key of any other type may hold an address, or leave out code that the type brings with it.
_TOLD_BY_KEY = (
    *(types.Number, types.Boolean, types.NoneType, types.Optional, types.EnumMember),
    *(types.Array, types.Record, types.BaseTuple, types.List, types.Set, types.ListType),
    *(types.DictType, types.UnicodeType, types.UnicodeCharSeq, types.CharSeq, types.SliceType),
    *(types.NumberClass, types.DType, types.Dispatcher, types.NumPyRandomGeneratorType),
)
_CODE_FIELDS = (
    *("co_name", "co_filename", "co_firstlineno", "co_linetable"),  # Messages have these in them.
    *("co_code", "co_consts", "co_names", "co_varnames", "co_freevars", "co_cellvars"),
    *("co_argcount", "co_posonlyargcount", "co_kwonlyargcount", "co_flags", "co_exceptiontable"),
)
_DERIVATIVE_OPTIONS = "argnums", "strong_zero", "tape_limit", "gpu"  # For `f.grad` in jitted code.


class _Unknown(Exception):
    """There is no telling whether a value is the same in another process."""


class Unhashed:
    """Code that says where an entry goes and whether it is saved, but is not part of its key."""

    def __init__(self, value: Any) -> None:
        self.value = value


class Fingerprint:
    """`objects` are those with an identity, in an order that is the same for equal digests.

    One of our own can say what it stands for with a method `fingerprinted`.
    """

    def __init__(self, root: Any) -> None:
        self.objects: list[Any] = []
        self.numbers: dict[int, int] = {}
        self.functions: list[FunctionType] = []  # The user's.
        self._hash, self._extensions = hashlib.sha256(), Extensions()
        self._add((root, self._extensions.of_operators))
        for found in self.objects:  # It grows meanwhile.
            self._add((self._parts(found), self._extensions.of_callable.get(id(found))))
        self.digest = self._hash.hexdigest()

    @staticmethod
    def of(*root: Any) -> Fingerprint | None:
        try:
            return Fingerprint(root)
        except (_Unknown, RecursionError):  # A list may hold itself.
            return None

    def home(self) -> FunctionType | None:
        """The nearest function that is not a stub."""
        return next((x for x in self.functions if not is_library(str(x.__module__))), None)

    @property
    def is_as_frozen(self) -> bool:
        return all(map(is_as_frozen, self.functions))

    def _add(self, value: Any) -> None:
        kind = type(value)
        if kind in _SCALARS:
            self._write(
                kind, np.array(value).tobytes() if kind in (float, complex) else repr(value)
            )
        elif isinstance(value, np.ndarray | np.generic):
            if value.nbytes > LARGEST_ARRAY or value.dtype.hasobject:
                raise _Unknown
            self._write(kind, (value.dtype, value.shape, value.strides, value.flags.aligned))
            self._hash.update(value.tobytes())
        elif isinstance(value, tuple) or kind in (list, dict, set, frozenset):
            self._write(kind, len(value))
            items = sorted(value, key=repr) if kind in (set, frozenset) else value
            for item in (kind,) * hasattr(kind, "_fields") + tuple(items):
                self._add((item, value[item]) if kind is dict else item)
        else:
            if id(value) not in self.numbers:
                self.numbers[id(value)] = len(self.objects)
                self.objects.append(value)
            self._write(kind, self.numbers[id(value)])

    def _write(self, kind: type, text: Any) -> None:
        self._hash.update(repr((kind.__qualname__, text)).encode())

    def _parts(self, value: Any) -> Any:
        kind = type(value)
        if isinstance(value, type):
            return _parts_of_class(value)
        if isinstance(value, Enum):
            return kind, value.name
        if not (is_library(kind.__module__) or isinstance(value, _COMPILED)):
            raise _Unknown
        if hasattr(kind, "fingerprinted"):
            if (parts := value.fingerprinted()) is None:
                raise _Unknown
            return parts
        match value:
            case FunctionType():
                return self._parts_of_function(value)
            case CodeType():
                return [getattr(value, name) for name in _CODE_FIELDS]
            case CPUDispatcher():
                fixed = None if value._can_compile else [*map(_types, value.nopython_signatures)]
                options = value.targetoptions, value.locals, value._compiler.pipeline_class
                ours = [getattr(value, name, None) for name in _DERIVATIVE_OPTIONS]
                return value.py_func, override_of(value.py_func), options, fixed, ours
            case DUFunc():
                inner, fixed = value._dispatcher, value.types if value._frozen else None
                options = inner.targetoptions, inner.locals, value.identity
                return inner.py_func, override_of(inner.py_func), options, fixed
            case Unhashed():
                self.functions += Fingerprint(value.value).functions
                return None
            case _Intrinsic():
                return value._defn
            case types.Literal():
                return value.literal_value
            case types.Omitted():
                return value.value
            case types.Type() if isinstance(value, _TOLD_BY_KEY):
                return value.key
            case weakref.ref():
                return value()
            case np.dtype():
                return repr(value)
            case ModuleType() if is_library(value.__name__):
                return value.__name__
            case partial():
                return value.func, value.args, value.keywords
            case inspect.Signature():
                return [(p.name, int(p.kind), p.default) for p in value.parameters.values()]
            case MethodType() if not _is_generator(value.__self__):
                return value.__func__, value.__self__
            case _ if isinstance(value, (MethodType, *_COMPILED)):
                owner = getattr(value, "__self__", None)
                is_global = isinstance(owner, ModuleType) or _is_generator(owner)
                module = getattr(value, "__module__", None)
                return module, value.__name__, None if is_global else owner
            case _ if dataclasses.is_dataclass(value):
                return kind, [getattr(value, field.name) for field in dataclasses.fields(value)]
        raise _Unknown

    def _parts_of_function(self, function: FunctionType) -> Any:
        if not is_users(function):
            closure = [binding.value for binding in closure_of(function).values()]
            line = function.__code__.co_firstlineno
            return function.__globals__["__name__"], function.__code__.co_name, line, closure
        self.functions.append(function)
        names = names_in(function.__code__)
        if not all(map(is_library, names.imports)):
            raise _Unknown
        return (
            function.__code__,
            function.__defaults__,
            function.__kwdefaults__,
            [binding.value for binding in bindings_of(function)],
            [self._extensions.of_attribute.get(name) for name in names.attributes],
        )


def _types(signature: Any) -> tuple[Any, ...]:
    return signature.return_type, *signature.args


def _is_generator(owner: Any) -> bool:
    """Jitted code has a random state of its own."""
    return isinstance(owner, Random | np.random.RandomState)


def _parts_of_class(kind: Any) -> Any:
    name = kind.__module__, kind.__qualname__
    if issubclass(kind, Enum):
        return name, kind.__bases__, {key: x.value for key, x in kind.__members__.items()}
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return name, kind._fields, kind.__new__.__defaults__
    if is_library(kind.__module__) or issubclass(kind, BaseException):
        return name
    raise _Unknown
