"""Where repeated work goes into a table, and where it must not."""

import math

import numpy as np
import pytest
from references import assert_derivatives
from rewriting import changed_by, numbers

from enzyme_numba import grad, value_and_grad


@pytest.mark.parametrize("changes", [False, True])
def test_work_that_time_steps_repeat_is_done_once_unless_they_change_its_input(changes):
    def f(rates, steps):
        rates, state = rates.copy(), np.ones(len(rates))
        for t in range(steps):
            for i in range(1, len(state)):
                state[i] = state[i] * math.exp(rates[i - 1] * rates[i]) + 0.1 * t
            if changes:
                rates[1] += 0.1
        return np.sum(state)

    assert ("tabulate_repeats" in changed_by(f, numbers(11), 3)) != changes


def test_no_table_holds_all_pairs():
    def f(x, steps):
        total = 0.0
        for t in range(steps):
            for i in range(len(x)):
                for j in range(len(x)):
                    total += t * math.sin(x[i] - x[j] * 2)
        return total

    assert "tabulate_repeats" not in changed_by(f, numbers(5), 3)


def test_a_table_keeps_errors_and_strong_zeros():
    def f(weights, x, n):
        total = 0.0
        for t in range(len(weights)):
            for i in range(n):
                total += math.exp(x[i]) * weights[t, i]
        return 0.0 * math.tanh(total)

    gradient, weights = grad(f), np.ones((2, 9))
    np.testing.assert_array_equal(gradient(weights, np.full(9, 800.0), 9), 0 * weights)
    assert gradient(weights[:0], np.zeros(0), 10**12).size == 0
    with pytest.raises(IndexError):
        gradient(weights, np.zeros(3), 9)


def by_group(parameters, group, data):
    total = 0.0
    for i in range(len(group)):
        row = parameters[group[i]]
        total += data[i] * math.sin(row[0]) * (math.log(row[1]) * math.cos(row[0]))
    return total


def test_work_on_a_row_that_data_picks_is_done_once_if_rows_are_few():
    many, few = ((numbers(4, 2) + 2, np.arange(n) % 4 - 1, numbers(n)) for n in (21, 3))
    assert "tabulate_repeats" in changed_by(by_group, *many)
    assert_derivatives(by_group, few, modes=["reverse"])


def test_a_row_that_nothing_picks_cannot_poison_the_gradient():
    parameters = np.array([[0.5, 2.0], [np.inf, 0.0]])
    args = parameters, np.zeros(9, int), np.ones(9)
    value, gradient = value_and_grad(by_group, strong_zero=False)(*args)
    assert value == pytest.approx(by_group(*args))
    expected = [[9 * math.cos(1.0) * math.log(2.0), 9 * math.sin(1.0) / 4], [0, 0]]
    np.testing.assert_allclose(gradient, expected)


def test_a_value_that_a_branch_leaves_unused_cannot_poison_the_gradient():
    def f(x, weights):
        total = 0.0
        for i in range(len(weights)):
            for j in range(len(x)):
                item = x[j]
                for k in range(weights.shape[1]):
                    if item > 0:
                        total += math.log(item) * weights[i, k]
        return total

    gradient = grad(f, strong_zero=False)(np.array([1.0, 2.0, 0.0]), np.ones((2, 3)))
    np.testing.assert_allclose(gradient, [6, 3, 0])


def test_no_table_is_made_for_each_time_step_or_for_a_branch():
    def f(x, group):
        total = 0.0
        for t in range(len(x)):
            for i in range(len(x)):
                for j in range(len(x)):
                    total += math.sin(x[j] * t) * i
            if x[t] > 0.5:
                total += math.sin(x[group[t]]) * math.log(2 + math.exp(x[group[t]]))
        return total

    assert "tabulate_repeats" not in changed_by(f, numbers(5), np.zeros(5, int))
