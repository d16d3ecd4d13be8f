"""Runs a generated program as plain Python on dual numbers."""

from typing import NamedTuple

import numpy as np

from .duals import Dual, Library, lifted

# Checks may move past each other, so any of these stands for any other.
ERRORS = (IndexError, ValueError, ZeroDivisionError)


class Expected(NamedTuple):
    numbers: dict  # The parts of the result, and the arguments as the call leaves them.
    scale: float


def expected(source, args, u, v, noise=0.0):
    """What `f(*args)` does, or None if it raises. Directions map positions to tangents."""
    namespace = {"np": Library, "math": Library, "njit": lambda helper: helper}
    exec(source, namespace)
    Dual.restart(noise)
    duals = [
        np.frompyfunc(Dual, 3, 1)(arg, u.get(k, 0.0), v.get(k, 0.0))
        if np.result_type(arg).kind == "f"
        else np.copy(arg)[()]
        for k, arg in enumerate(args)
    ]
    try:
        with np.errstate(divide="raise"):
            result = lifted(namespace["f"](*duals))
    except (*ERRORS, FloatingPointError):
        return None
    values = np.vectorize(lambda x: getattr(x, "value", x), otypes=[float])
    numbers = {name: getattr(result, name) for name in Dual.__slots__}
    return Expected(numbers | by_position(map(values, duals)), Dual.peak)


def by_position(args):
    return {f"argument {k}": arg for k, arg in enumerate(args)}
