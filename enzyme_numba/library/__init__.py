"""What the functions of Python and NumPy compute, in terms that the compiler can differentiate.

Importing a module enters its models in `frontend.models`.
"""

from . import (  # noqa: F401
    c_functions,
    checkpointed,
    creation,
    decompositions,
    draws,
    elementwise,
    enums,
    indexing,
    interpolation,
    iteration,
    joining,
    kernels,
    least_squares,
    linear_algebra,
    linear_systems,
    lists,
    norms,
    records,
    reductions,
    rounding,
    scalars,
    shapes,
    sorting,
    stop_gradient,
    tuples,
    views,
)
