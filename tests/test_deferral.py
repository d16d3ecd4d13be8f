"""Overloads are only typed for a derivative, and still work for whoever needs their code."""

import numpy as np
import pytest
from numba import literally, njit, types
from numba.core import event
from numba.extending import overload, register_jitable

from enzyme_numba import grad


def test_no_overload_is_compiled_for_calls_that_are_modelled_or_inlined():
    twice = register_jitable(lambda x: 2 * x)
    derivative = grad(lambda x: twice(np.sum(x * np.ones((2, 3), np.float32), axis=0)[1]))
    with event.install_recorder("numba:compile") as compiled:
        assert derivative(1.0) == 4
    assert {x.data["dispatcher"] for _, x in compiled.buffer} == {derivative}


@pytest.mark.parametrize("error_model", ["python", "numpy"])
def test_numba_compiles_it_later_with_the_options_of_its_caller(error_model):
    inverse = register_jitable(lambda x: 1 / x)
    f = njit(lambda x: inverse(x), error_model=error_model)
    assert grad(f)(2.0) == -0.25 and f(2.0) == 0.5
    if error_model == "numpy":
        assert f(0.0) == np.inf
    else:
        with pytest.raises(ZeroDivisionError):
            f(0.0)


def test_an_overload_may_ask_for_a_literal():
    def power(x, n): ...

    @overload(power)
    def _(x, n):
        if not isinstance(n, types.Literal):
            return lambda x, n: literally(n)
        exponent = n.literal_value
        return lambda x, n: x**exponent

    assert grad(lambda x: power(x, 3))(2.0) == 12
