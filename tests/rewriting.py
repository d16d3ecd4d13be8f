"""What the tests of passes share: running one on IR, and comparing before with after."""

import copy

import numba
import numpy as np
from fuzz.coverage import passes_that_fire
from native import native
from references import assert_derivatives

from enzyme_numba import grad
from enzyme_numba.ir import ops
from enzyme_numba.ir.parser import parse
from enzyme_numba.ir.printer import to_text
from enzyme_numba.passes import pipeline
from enzyme_numba.passes.flatten import flatten


def run_passes(function, *passes):
    """The verified result. Some passes work in place, so they are given a copy."""
    return pipeline.run(passes, parse(to_text(function)))


def count(function, kind):
    """The number of ops of a class, or of uses of the primitive with this name."""
    if isinstance(kind, str):
        return sum(op.name == kind for op in function.body.find(ops.Apply))
    return len(function.body.find(kind))


def depth(op):
    """The number of loops around an op."""
    return sum(isinstance(outer, ops.Loop | ops.Generic) for outer in op.ancestors())


def numbers(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(-1.0, 1.0, shape)


def optimised(f, *args):
    """The gradient's IR just before flattening, once the gradient is known to be right."""
    assert_derivatives(f, args, modes=["reverse"])
    function, _ = grad(f).staged([numba.typeof(arg) for arg in args])
    passes = pipeline.for_cpu(256)
    return pipeline.run(passes[: passes.index(flatten)], function)


def runs_in_lanes(function, name):
    return any(op.name == name and op.result.lanes > 1 for op in function.body.find(ops.Apply))


def changed_by(f, *args):
    """The names of the passes that change the gradient, once it is known to be right."""
    with passes_that_fire() as fired:
        assert_derivatives(f, args, modes=["reverse"])
    return {name for name, has_fired in fired.items() if has_fired}


def _outcome(compiled, args):
    args = copy.deepcopy(args)
    try:
        return None, [*compiled(*args), *args]
    except (IndexError, ValueError) as error:
        return type(error), []


def assert_same_behaviour(before, after, *argument_lists):
    """The same results and the same writes to arguments, or else the same exception."""
    first, second = native(before), native(after)
    for args in argument_lists:
        (expected_error, expected), (error, found) = _outcome(first, args), _outcome(second, args)
        assert error == expected_error
        for x, y in zip(found, expected, strict=True):
            np.testing.assert_allclose(x, y, rtol=1e-12, atol=1e-13, strict=True)
