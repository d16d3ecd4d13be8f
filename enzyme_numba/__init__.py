"""Exact, fast derivatives of unmodified Numba code."""

from .api import grad, jvp, value_and_grad
from .errors import UnsupportedError

__all__ = ["UnsupportedError", "grad", "jvp", "value_and_grad"]
__version__ = "0.1.0"
