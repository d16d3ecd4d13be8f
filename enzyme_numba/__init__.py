"""Exact, fast derivatives of unmodified Numba code."""

from .activities import Active, Const, Duplicated, DuplicatedNoNeed, Forward, Reverse
from .api import enzyme_jit, grad, jvp, value_and_grad
from .autodiff import autodiff
from .errors import UnsupportedError
from .library.stop_gradient import stop_gradient
from .tape import Tape

__all__ = [
    "Active",
    "Const",
    "Duplicated",
    "DuplicatedNoNeed",
    "Forward",
    "Reverse",
    "Tape",
    "UnsupportedError",
    "autodiff",
    "enzyme_jit",
    "grad",
    "jvp",
    "stop_gradient",
    "value_and_grad",
]
__version__ = "0.1.0"
