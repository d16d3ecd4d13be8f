"""Exact, fast derivatives of unmodified Numba code."""

from .activities import (
    Active,
    BatchDuplicated,
    Const,
    Duplicated,
    DuplicatedNoNeed,
    Forward,
    Reverse,
)
from .api import (
    enzyme_jit,
    grad,
    hessian,
    hvp,
    jacfwd,
    jacobian,
    jacrev,
    jvp,
    value_and_grad,
    vjp,
    vmap,
)
from .autodiff import autodiff
from .checking.comparison import check_grad
from .custom.functions import custom_jvp, custom_vjp
from .custom.roots import implicit
from .errors import UnsupportedError
from .explain import explain
from .library.checkpointed import checkpointed
from .library.stop_gradient import stop_gradient
from .sparse import sparse_jacobian
from .tape import Tape

__all__ = [
    "Active",
    "BatchDuplicated",
    "Const",
    "Duplicated",
    "DuplicatedNoNeed",
    "Forward",
    "Reverse",
    "Tape",
    "UnsupportedError",
    "autodiff",
    "check_grad",
    "checkpointed",
    "custom_jvp",
    "custom_vjp",
    "enzyme_jit",
    "explain",
    "grad",
    "hessian",
    "hvp",
    "implicit",
    "jacfwd",
    "jacobian",
    "jacrev",
    "jvp",
    "sparse_jacobian",
    "stop_gradient",
    "value_and_grad",
    "vjp",
    "vmap",
]
__version__ = "0.1.0"
