"""What the functions of Python and NumPy compute, in terms that the compiler can differentiate.

Importing a module enters its models in `frontend.models`.
"""

from . import (  # noqa: F401
    creation,
    elementwise,
    indexing,
    iteration,
    linear_algebra,
    reductions,
    scalars,
    shapes,
    stop_gradient,
    tuples,
)
