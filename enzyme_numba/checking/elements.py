"""The floats in a Python value, as one vector with a name for each element."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numba.typed import Dict, List
from numpy.typing import NDArray

Vector = NDArray[np.float64]
Path = tuple[int | str, ...]


def _children(value: Any) -> list[int] | list[str] | None:
    if isinstance(value, tuple | list | List):
        return [*range(len(value))]
    names = getattr(getattr(value, "dtype", None), "names", None)
    return [*names] if names else None


def _is_inexact(value: Any) -> bool:
    is_numeric = isinstance(value, float | complex | np.number | np.ndarray)
    return is_numeric and np.asarray(value).dtype.kind in "fc"


def rebuilt(value: Any, leaf: Callable[[Path, Any], Any], path: Path = ()) -> Any:
    """A copy of the containers, with `leaf(path, x)` for each `x` in them that is not one."""
    if (keys := _children(value)) is None:
        return leaf(path, value)
    items = [rebuilt(value[key], leaf, (*path, key)) for key in keys]
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(items)
    whole = value.copy()
    for key, item in zip(keys, items):
        whole[key] = item
    return whole


def copied(value: Any) -> Any:
    """Of what a function can change. Arrays that are one object stay one."""
    memo: dict[int, Any] = {}

    def leaf(_: Path, x: Any) -> Any:
        if isinstance(x, Dict | set):
            return x.copy()
        is_state = isinstance(x, np.random.Generator) or getattr(x, "ndim", None) is not None
        return copy.deepcopy(x, memo) if is_state else x

    return rebuilt(value, leaf)


class _Leaf(NamedTuple):
    path: Path
    label: str
    like: NDArray[Any]
    start: int

    @property
    def size(self) -> int:
        return self.like.size * (1 + np.iscomplexobj(self.like))


class Elements:
    """Those of values with the structure of `like`. A complex number is two."""

    def __init__(self, like: Any, names: dict[int, str] | str) -> None:
        """With a dict, `like` is a tuple of which only the named members count."""
        self.like, self.size, self.leaves = like, 0, list[_Leaf]()
        roots = {(): names} if isinstance(names, str) else {(k,): x for k, x in names.items()}
        for root, name in roots.items():
            for path, label, value in self._walk(_at(like, root), root, name):
                self.leaves.append(leaf := _Leaf(path, label, np.asarray(value), self.size))
                self.size += leaf.size
        self.precision = self._each(lambda x: np.full(x.size, np.finfo(x.like.dtype).eps))

    def _walk(self, value: Any, path: Path, label: str) -> Iterator[tuple[Path, str, Any]]:
        if _is_inexact(value):
            yield path, label, value
        for key in _children(value) or ():
            fields = getattr(value, "_fields", None)
            suffix = f".{fields[key]}" if fields else f"[{key!r}]"
            yield from self._walk(value[key], (*path, key), label + suffix)

    def _each(self, part: Callable[[_Leaf], Any]) -> Vector:
        return np.concatenate([np.zeros(0), *map(part, self.leaves)])

    def vector(self, value: Any) -> Vector:
        def part(leaf: _Leaf) -> Vector:
            found = np.asarray(_at(value, leaf.path))
            if found.shape != leaf.like.shape:
                return np.full(leaf.size, np.nan)
            dtype = complex if np.iscomplexobj(leaf.like) else float
            return found.astype(dtype, order="C").ravel().view(float)

        return self._each(part)

    def value(self, vector: Vector, other: Callable[[Any], Any] = lambda x: x) -> Any:
        """With these elements, and `other(x)` for each `x` that has none."""
        leaves = {leaf.path: leaf for leaf in self.leaves}

        def filled(path: Path, old: Any) -> Any:
            if (leaf := leaves.get(path)) is None:
                return other(old)
            numbers, new = vector[leaf.start : leaf.start + leaf.size], np.empty_like(leaf.like)
            new[...] = (numbers.view(complex) if np.iscomplexobj(new) else numbers).reshape(
                new.shape
            )
            return new if isinstance(old, np.ndarray) else type(old)(new[()])

        return rebuilt(self.like, filled)

    def name(self, index: int) -> str:
        leaf = next(leaf for leaf in self.leaves if index < leaf.start + leaf.size)
        place, part = index - leaf.start, ""
        if np.iscomplexobj(leaf.like):
            place, part = place // 2, (".real", ".imag")[place % 2]
        point = ", ".join(map(str, np.unravel_index(place, leaf.like.shape)))
        return f"{leaf.label}[{point}]{part}" if point else leaf.label + part


def _at(value: Any, path: Path) -> Any:
    for key in path:
        value = value[key]
    return value
