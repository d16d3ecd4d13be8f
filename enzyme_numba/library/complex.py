"""Functions of complex numbers, under NumPy's names, in terms of real and imaginary parts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

COMPLEX: dict[str, Callable[..., Any]] = {}
