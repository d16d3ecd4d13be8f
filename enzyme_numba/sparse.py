"""Jacobians with a known pattern, from one sweep for each colour of its columns or rows."""

from __future__ import annotations

import inspect
import operator
from functools import cache
from typing import Any

import numpy as np
from numba import njit

from .activities import Forward, Mode, Reverse
from .derivatives.compressed import Compressed
from .dispatch import derivative_for, unused_name
from .options import settings_for

_SLACK = 1e4  # In units of rounding.


def sparse_jacobian(f: Any, pattern: Any, argnums: int = 0, **options: Any) -> SparseJacobian:
    """A function that gives the Jacobian of `f` as a `scipy.sparse.csr_array`.

    `pattern` is a matrix, sparse or not, that is nonzero wherever the Jacobian may be. Its rows and
    columns are the elements of the result and of the argument, in row-major order.
    """
    return SparseJacobian(f, pattern, operator.index(argnums), options)


@njit
def _colours(starts: Any, rows: Any, row_starts: Any, columns: Any) -> Any:
    """The first colour for each column in turn that no column with a row in common has."""
    count = len(starts) - 1
    colours, ruled_out_by = np.full(count, -1), np.full(count + 1, -1)
    for column in range(count):
        for row in rows[starts[column] : starts[column + 1]]:
            for other in columns[row_starts[row] : row_starts[row + 1]]:
                ruled_out_by[colours[other]] = column
        colours[column] = 0
        while ruled_out_by[colours[column]] == column:
            colours[column] += 1
    return colours


class _Colouring:
    """Of columns in forward mode, and of rows in reverse. A last, random seed is for checking."""

    def __init__(self, pattern: Any, mode: Mode) -> None:
        by_rows = pattern if mode is Forward else pattern.T.tocsr()
        by_columns = by_rows.tocsc()
        colours = _colours(by_columns.indptr, by_columns.indices, by_rows.indptr, by_rows.indices)
        self.count = int(colours.max(initial=-1)) + 1
        self.seeds = np.zeros((len(colours), self.count + 1))
        self.seeds[np.arange(len(colours)), colours] = 1
        self.seeds[:, -1] = np.random.default_rng(0).uniform(1, 2, len(colours)).astype(np.float32)
        entries = pattern.tocoo()
        own, seeded = (entries.row, entries.col)[:: 1 if mode is Forward else -1]
        self.places = own.astype(np.intp) * (self.count + 1) + colours[seeded]


class SparseJacobian:
    def __init__(self, f: Any, pattern: Any, argnum: int, options: dict[str, Any]) -> None:
        from scipy.sparse import csr_array, issparse

        self.pattern = csr_array(
            pattern if issparse(pattern) else np.asarray(pattern) != 0, copy=True
        )
        self.pattern.sum_duplicates()
        self._settings, self._argnum = settings_for(f, options), argnum
        self._colouring = cache(lambda mode: _Colouring(self.pattern, mode))
        longest_row = np.diff(self.pattern.indptr).max(initial=0)
        longest_column = np.bincount(self.pattern.indices).max(initial=0)
        self._mode = Forward if longest_row <= longest_column else Reverse

    @property
    def colours(self) -> int:
        return self._colouring(self._mode).count

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        mode, settings, pattern = self._mode, self._settings, self.pattern
        request = Compressed(settings.primal, self._argnum, False, settings.strong_zero, mode)
        compress = derivative_for("compressed", request, settings, _after_seeds)
        colouring = self._colouring(mode)
        found = compress(colouring.seeds, pattern.shape, *args, **kwargs)
        if not found.shape[1]:
            self._mode = Reverse
            return self(*args, **kwargs)
        parts = found.ravel()[colouring.places], pattern.indices.copy(), pattern.indptr.copy()
        jacobian = type(pattern)(parts, pattern.shape)
        _require_complete(
            jacobian if mode is Forward else jacobian.T, colouring.seeds[:, -1], found, mode
        )
        return jacobian


def _require_complete(jacobian: Any, probe: Any, found: Any, mode: Mode) -> None:
    """An entry that the pattern lacks would be added to another of the same colour."""
    with np.errstate(invalid="ignore"):
        scale = np.abs(found[np.isfinite(found)]).max(initial=0)
        wrong = np.abs(jacobian @ probe - found[:, -1]) > _SLACK * np.finfo(found.dtype).eps * scale
    if wrong.any():
        where = f"{'row' if mode is Forward else 'column'} {np.argmax(wrong)}"
        raise ValueError(f"the Jacobian has an entry in {where} that its pattern lacks")


def _after_seeds(own: inspect.Signature) -> inspect.Signature:
    names = (unused_name(name, own) for name in ("seeds", "shape"))
    first = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names]
    return own.replace(parameters=[*first, *own.parameters.values()])
