from functools import partial

import numpy as np
import pytest
from native import native
from rewriting import assert_same_behaviour, count, numbers, run_passes

from enzyme_numba.differentiate.reverse import with_gradient
from enzyme_numba.ir import ops
from enzyme_numba.ir.parser import parse
from enzyme_numba.passes.extremes import isolate_extremes

isolate = partial(isolate_extremes, inputs=[0, 1])


def least_square(extra=""):
    return parse(f"""
        func @f(%x: f64[::1], %start: f64) {{
          %n = dim %x, 0
          %least = for [%start], %n (%i: i64, %best: f64) {{
            %v = load %x, [%i]
            %square = mul %v, %v
            %better = lt %square, %best
            %next = select %better, %square, %best
            {extra}
            yield %next
          }}
          return %least
        }}""")


def test_only_the_first_winner_is_differentiated_and_without_a_tape():
    function = run_passes(least_square(), isolate, partial(with_gradient, inputs=[0, 1]))
    assert (count(function, ops.For), count(function, ops.CacheStore)) == (1, 0)
    run = native(function)
    np.testing.assert_equal(run(np.array([3.0, -2.0, 2.0]), 9.0), (4.0, [0.0, -4.0, 0.0], 0.0))
    np.testing.assert_equal(run(np.array([3.0, np.nan]), 9.0), (9.0, [0.0, 0.0], 1.0))
    np.testing.assert_equal(run(np.zeros(0), 9.0), (9.0, [], 1.0))


@pytest.mark.parametrize(
    "extra",
    ["store %x, [0], %square", "%low = lt %best, 0.0\nraise %low, ValueError"],
    ids=["writes", "reads the best so far"],
)
def test_a_search_whose_iterations_cannot_be_repeated_stays_as_it_is(extra):
    before = least_square(extra)
    after = run_passes(before, isolate)
    assert count(after, "detach") == 0
    assert_same_behaviour(before, after, (numbers(6), 1.0))
