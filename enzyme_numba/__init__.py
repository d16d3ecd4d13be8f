"""Exact, fast derivatives of unmodified Numba code."""

from .api import enzyme_jit, grad, jvp, value_and_grad
from .errors import UnsupportedError
from .library.stop_gradient import stop_gradient

__all__ = ["UnsupportedError", "enzyme_jit", "grad", "jvp", "stop_gradient", "value_and_grad"]
__version__ = "0.1.0"
