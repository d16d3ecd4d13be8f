"""Spares Numba's liveness analysis the temporaries, which it copies into every later block."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import analysis

_Names = dict[int, set[str]]
_numbas_live_map = analysis.compute_live_map


def _live_map(cfg: Any, blocks: Any, used: _Names, defined: _Names) -> _Names:
    """The answer is the same: only a variable that some block takes from another can be live."""
    shared = set[str]().union(*used.values())
    return _numbas_live_map(cfg, blocks, used, {k: names & shared for k, names in defined.items()})


@contextmanager
def quick_liveness() -> Iterator[None]:
    previous = analysis.compute_live_map
    try:
        analysis.compute_live_map = _live_map
        yield
    finally:
        analysis.compute_live_map = previous
