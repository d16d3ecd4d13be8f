"""Programs that look as if an optimisation applied to them in its usual form."""

import math

import numpy as np
import pytest
from references import assert_derivatives
from rewriting import numbers

from enzyme_numba import checkpointed, grad, vmap

BY_COLUMNS = np.asfortranarray(numbers(2, 3))


def test_global_table_in_fortran_order():
    def f(x):
        return x[0] * BY_COLUMNS[0, 1] + x[1] * BY_COLUMNS[1, 2] * BY_COLUMNS.shape[0]

    assert_derivatives(f, (numbers(2),), modes=["reverse"])


def test_additions_to_neighbours_that_wrap_round():
    def f(a, rows, k):
        total = 0.0
        for i in range(len(rows)):
            total += np.exp(a[rows[i], k - 1]) * np.sin(a[rows[i], k])
        return total

    for k in (0, 2):
        assert_derivatives(f, (numbers(8, 4), np.arange(41) * 3 % 7, k), modes=["reverse"])


def test_small_carried_array_that_a_list_shares():
    def f(p, n):
        x, path = np.ones(2), [np.ones(2)]
        for _ in range(n):
            x[0] += p[0]
            y = np.empty(2)
            y[0], y[1] = x[0] * x[1], x[0] + x[1]
            path.append(y)
            x = y
        return path[1][0] * path[2][1]

    assert_derivatives(f, (numbers(1), 3), modes=["reverse"])


def test_batch_of_checkpointed_loops_whose_snapshots_have_unknown_size():
    def f(x, n):
        p = x[:2].copy()
        for _ in checkpointed(range(n), snapshots=2):
            p = np.sin(p) + x[2:4]
        return p[1]

    rows = numbers(5, 4)
    expected = [grad(f)(row, 5) for row in rows]
    np.testing.assert_allclose(vmap(grad(f), in_axes=(0, None))(rows, 5), expected)


def test_additions_to_an_argument_precede_an_exception():
    def f(x, out, stop):
        out[0] = 0.0
        for t in range(len(x)):
            if t == stop:
                raise ValueError("stop")
            out[0] += x[t]
        return x[0]

    def in_lanes(x, out, stop):
        total = 0.0
        for t in range(len(x)):
            if t == stop:
                raise ValueError("stop")
            for i in range(400):
                h = i * 0.01 + x[t]
                for j in range(len(out)):
                    h = np.tanh(h)
                    out[j] += h
                total += h
        return total

    for plain in (f, in_lanes):
        expected, found = np.zeros((2, 3))
        for function, out in ((plain, expected), (grad(plain), found)):
            with pytest.raises(ValueError, match="stop"):
                function(numbers(9), out, 5)
        np.testing.assert_allclose(found, expected)


def test_a_quotient_of_zero_has_no_slope_in_a_tiny_divisor():
    assert grad(lambda x, y: x / y, 1)(0.0, 1e-310) == 0


def test_arrays_that_a_rewritten_loop_swaps_still_overlap_afterwards():
    def f(x, z):
        a, c, z = x.copy(), 2 * x, z.copy()
        p, q = a, c
        for i in range(1, len(z)):
            z[i] = z[i - 1] * 0.5 + z[i] * z[i]
            p, q = q, p
        for i in range(1, len(a)):
            p[i] = p[i - 1] * 0.5 + 1.0
            a[i] = a[i] * 3.0
        return p[-1] * z[-1]

    assert_derivatives(f, (numbers(9), numbers(9)))


def test_two_sums_may_share_a_term_that_its_branch_also_uses():
    def f(x, out):
        first, second = 0.0, 1.0
        for i in range(len(x)):
            term = 0.0
            if x[i] > -0.5:
                term = math.exp(x[i]) if x[i] > 0 else math.sin(x[i])
                out[i] = term + out[i - 1]
            first += term
            second += term
        return first * second

    assert_derivatives(f, (numbers(9), np.zeros(9)), modes=["reverse"])
