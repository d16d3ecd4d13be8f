"""Whole programs, as users write them."""

import copy

import numba
import numpy as np
import pytest
from programs import PROGRAMS

from enzyme_numba import jvp, value_and_grad


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.name)
def test_both_modes_match_differences_of_numbas_value(program):
    rng, function = np.random.default_rng(0), program.function
    args, plain = program.small(rng), numba.njit(getattr(function, "py_func", function))
    along = {k: args[k] * rng.normal(size=np.shape(args[k])) for k in program.argnums}

    def value(step):
        return plain(
            *(x + step * along[k] if k in along else x for k, x in enumerate(copy.deepcopy(args)))
        )

    slope = (value(1e-6) - value(-1e-6)) / 2e-6
    found, gradients = value_and_grad(function, program.argnums)(*copy.deepcopy(args))
    _, tangent = jvp(function, copy.deepcopy(args), [along.get(k) for k in range(len(args))])
    assert found == pytest.approx(value(0.0), rel=1e-9)
    assert tangent == pytest.approx(slope, rel=1e-5)
    assert sum(map(np.vdot, gradients, along.values())) == pytest.approx(tangent, rel=1e-9)
