import heapq
import math

import numba
import numpy as np
import pytest
from numba.typed import List
from references import assert_derivatives

from enzyme_numba import UnsupportedError, grad, jvp

X = np.linspace(0.3, 1.4, 6)


def appends_overwrites_and_pops(x):
    items = [1.0]
    for value in x:
        items.append(items[-1] * value + 0.1)
    items[2] *= items[1]
    total = items.pop()
    for item in items:
        total += item * item
    return total


def comprehensions(x):
    filtered = [value * value for value in x if value > 0.5]
    return np.array([math.sin(value) * value for value in x]).sum() + sum(filtered)


def arrays_that_are_written_through_the_list(x):
    states = [x.copy()]
    for _ in range(3):
        states.append(np.sin(states[-1]) * x)
    states[1][0] *= 2
    return (states[1] * states[3]).sum()


def typed_lists(x):
    squares, plain = List(), List.empty_list(numba.float64)
    for value in x:
        squares.append(value * value)
        plain.append(value)
    arrays = List([x * 2, x * x])
    return squares[1] * plain[2] + squares[-1] + arrays[1][3] * arrays[0][1]


def methods_and_operators(x):
    squares = [value * value for value in x]
    items = squares[1:4] + [x[0]] * 2
    items.reverse()
    items.insert(1, x[3])
    items.extend(squares)
    items.sort()
    taken = items.pop(2)
    return taken * items[-1] + np.array(items) @ np.arange(len(items) * 1.0) if items else 0.0


def tuples_and_nested_literals(x):
    pairs = [(value, value * value) for value in x]
    total = np.array([[x[0], x[1]], [x[2], x[3]]])[1, 0] ** 2
    for k, (first, second) in enumerate(pairs):
        total += first * second * k
    return total + np.array(pairs)[2, 1]


def lists_of_lists(x):
    rows = [[x[k]] for k in range(3)]
    for k in range(3):
        rows[k].append(rows[k - 1][0] * x[k + 3])
    return (np.array(rows) ** 2).sum() + rows[1][1]


def a_heap_of_floats_and_integers(x):
    heap, total = [(x[0], 0)], 0.0
    for k in range(1, len(x)):
        heapq.heappush(heap, (math.sin(5 * x[k]), -k))
    while heap:
        value, k = heapq.heappop(heap)
        total = 0.5 * total + value * x[k]
    return total


def tuples_of_numbers_and_arrays(x):
    history = [(k > 0, x[k] ** 2, x[k:] * 2, x.reshape(2, 3)[:, ::2]) for k in range(3)]
    history[1][2][0] *= x[5]
    total = 0.0
    for counts, weight, vector, matrix in history:
        total += counts * weight * vector[0] * matrix[1, 1]
    return total


def deletions_and_slices(x):
    items = [value * value for value in x]
    del items[1]
    del items[2:4]
    items[1:2] = [x[0], x[1], items[0]]
    items.remove(x[1])
    return items[1] * items[2] * items[-1] * items.count(items[0])


def grows_while_a_loop_runs_over_it(x):
    queue, total = [x[0]], 0.0
    for k, value in enumerate(queue):
        total += value
        if k < 4:
            queue.append(value * x[k])
    return total


def a_member_of_each_tuple(x):
    pairs, member = [(value, value * value) for value in x], len(x) % 5
    return sum([pair[member] for pair in pairs])


@pytest.mark.parametrize(
    "f",
    [
        appends_overwrites_and_pops,
        comprehensions,
        arrays_that_are_written_through_the_list,
        typed_lists,
        methods_and_operators,
        tuples_and_nested_literals,
        lists_of_lists,
        a_heap_of_floats_and_integers,
        tuples_of_numbers_and_arrays,
        deletions_and_slices,
        grows_while_a_loop_runs_over_it,
        a_member_of_each_tuple,
    ],
)
def test_local_lists(f):
    assert_derivatives(f, (X,))


@pytest.mark.filterwarnings("ignore:.*reflected list")
def test_the_gradient_of_a_list_is_a_list():
    def f(scales, layers):
        return scales[0] * scales[1] + (layers[0] @ layers[1]).sum()

    layers = List([np.ones((2, 3)), np.full((3, 2), 2.0)])
    scales, (first, second) = grad(f, (0, 1))([1.0, 5.0], layers)
    assert scales == [5.0, 1.0]
    assert np.array_equal(first, np.full((2, 3), 4.0))
    assert np.array_equal(second, np.full((3, 2), 2.0))


def test_the_gradient_of_a_list_of_tuples():
    def f(terms):
        return sum([weight * vector[0] for weight, vector in terms])

    (first, second), _ = grad(f)(List([(2.0, np.array([3.0, 4.0])), (5.0, np.ones(1))]))
    assert (first, list(second)) == (3.0, [2.0, 0.0])


def test_a_list_result_has_a_list_of_tangents():
    value, tangent = jvp(lambda x: [v * v for v in x], (X,), (np.ones(6),))
    assert np.allclose(value, X**2)
    assert np.allclose(tangent, 2 * X)


def test_a_list_that_only_records_values_is_filled_as_usual():
    def f(x, log):
        log.append(x * x)
        return 3 * x

    log = List([0.0])
    assert grad(f)(2.0, log) == 3
    assert list(log) == [0.0, 4.0]


def test_a_written_argument_that_is_also_in_a_list_is_refused():
    def f(x, rows):
        x *= x
        return rows[1][0] * x[1]

    x = X.copy()
    assert grad(f)(x, List([X, X]))[1] == pytest.approx(2 * X[0] * X[1])
    with pytest.raises(UnsupportedError, match="`x` and `rows` share memory"):
        grad(f)(x, List([X, x]))


def test_a_written_list_that_shares_an_array_with_another_is_refused():
    def f(rows, others):
        others[0][0] = 0.0
        return np.sum(rows[0] ** 2)

    x = np.ones(2)
    assert grad(f)(List([x]), List([np.ones(2)]))[0].tolist() == [2.0, 2.0]
    with pytest.raises(UnsupportedError, match="`rows` and `others` share memory"):
        grad(f)(List([x]), List([x]))


def test_changing_a_differentiated_list_is_refused():
    def f(items):
        items[0] *= 2
        return items[0]

    with pytest.raises(UnsupportedError, match="changes the list `items`"):
        grad(f)(List([1.0, 2.0]))
