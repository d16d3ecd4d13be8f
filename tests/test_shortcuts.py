"""How much Python stands between a call and its compiled code."""

import cProfile

import pytest

from enzyme_numba import Active, Reverse, autodiff, enzyme_jit, grad, jvp, vjp


@enzyme_jit
def square(x):
    return x * x


@pytest.mark.parametrize(
    ("call", "most"),
    [
        (lambda: square.grad(3.0), 1),
        (lambda: grad(square)(3.0), 2),
        (lambda: grad(square.py_func, argnums=0)(3.0), 3),
        (lambda: jvp(square, (3.0,), (1.0,)), 3),
        (lambda: vjp(square, 3.0)[1](1.0), 6),
        (lambda: autodiff(Reverse, square)(Active(3.0)), 3),
    ],
    ids=["attribute", "grad", "plain", "jvp", "vjp", "autodiff"],
)
def test_a_repeated_call_enters_few_functions(call, most):
    call()
    profile = cProfile.Profile(builtins=False)
    profile.runcall(call)
    entered = [x for x in profile.getstats() if x.code is not call.__code__]
    assert sum(entry.callcount for entry in entered) <= most


def test_equal_arguments_of_other_types_are_checked_again():
    assert grad(square, [0]) is grad(square, (0,)) is not grad(square, 0)
    grad(square, tape_limit=1)
    with pytest.raises(ValueError, match="tape_limit"):
        grad(square, tape_limit=True)
    with pytest.raises(TypeError):
        grad(square, 0.0)
