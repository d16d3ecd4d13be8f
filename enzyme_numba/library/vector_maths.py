from __future__ import annotations

from collections.abc import Callable

from ..ir.core import Value

VECTOR_MATHS: dict[str, Callable[..., Value]] = {}
