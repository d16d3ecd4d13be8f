import numpy as np
import pytest
from numba import njit
from references import assert_derivatives

from enzyme_numba import UnsupportedError, grad, jvp

BODY = np.dtype([("mass", "f8"), ("count", "i8"), ("velocity", "f8", (2,))])
PACKED = np.dtype([("count", "i4"), ("mass", "f8")])


def bodies():
    return np.array([(1.0, 1, (1.0, 2.0)), (2.0, 2, (3.0, 4.0)), (3.0, 3, (5.0, 6.0))], BODY)


@njit
def energy(bodies):
    total = 0.0
    for body in bodies:
        total += 0.5 * body.count * body.mass * (body.velocity[0] ** 2 + body["velocity"][1] ** 2)
    return total


def test_the_gradient_of_a_structured_array_has_its_fields():
    given = bodies()
    found = grad(energy)(given)
    assert found.dtype == BODY
    assert np.allclose(found["mass"], 0.5 * given["count"] * (given["velocity"] ** 2).sum(axis=1))
    assert np.allclose(
        found["velocity"], (given["count"] * given["mass"])[:, None] * given["velocity"]
    )
    assert not found["count"].any()


def test_the_gradient_of_a_record():
    found = grad(lambda body: body.mass * body.velocity[1])(bodies()[1])
    assert (found["mass"], list(found["velocity"])) == (4.0, [0.0, 2.0])


def test_a_structured_result_has_a_structured_tangent():
    value, tangent = jvp(lambda given: given[::-2], (bodies(),), (bodies(),))
    assert np.array_equal(value, bodies()[::-2])
    assert np.array_equal(tangent["velocity"], bodies()["velocity"][::-2])


def test_structured_arrays_made_and_changed_inside():
    @njit
    def f(x):
        made = np.zeros(3, BODY)
        for k in range(len(made)):
            made[k].mass, made[k].count = x[k] ** 2, k + 1
            made[k]["velocity"][0] = x[k + 3]
        made["velocity"][:, 1] = x[:3]
        copy = made.copy()
        copy[0] = made[2]
        made[1].mass *= 3
        return energy(copy) + energy(made[np.array([1, 1])]) + made[1:].mass[0]

    assert_derivatives(lambda x: f(x), (np.linspace(0.3, 1.4, 6),))


def test_packed_records_can_be_read_and_differentiated():
    def f(scale, rows):
        return scale * rows[1].mass * rows[1].count + np.sum(rows[:2].mass ** 2)

    rows = np.array([(1, 2.0), (3, 4.0), (5, 6.0)], PACKED)
    found = grad(f, 1)(2.0, rows[::-1])
    assert (found.dtype, found.tolist()) == (PACKED, [(0, 12.0), (0, 14.0), (0, 0.0)])
    assert jvp(f, (2.0, rows), (None, rows)) == (44.0, 64.0)


def test_packed_records_with_arrays_as_fields():
    dtype = np.dtype([("count", "i2"), ("mass", "f8"), ("velocity", "f8", (2,))])
    given = np.array([(1, 1.0, (1.0, 2.0)), (2, 2.0, (3.0, 4.0))], dtype)
    found = grad(energy)(given)
    assert found["mass"].tolist() == [2.5, 25.0]
    assert found["velocity"].tolist() == [[1.0, 2.0], [12.0, 16.0]]


def test_a_write_to_packed_records_that_are_differentiated_is_refused():
    def f(rows, same):
        same[0].mass = 1.0
        return rows[0].mass ** 2

    rows = np.array([(1, 2.0), (3, 4.0)], PACKED)
    for argnums in (0, 1):
        with pytest.raises(UnsupportedError, match="align=True"):
            grad(f, argnums)(rows, rows)


def test_packed_records_that_a_padded_copy_cannot_replace_are_refused():
    def f(rows):
        mine = np.zeros(1, PACKED)
        mine[0] = rows[1]
        return mine[0].mass

    with pytest.raises(UnsupportedError, match="align=True"):
        grad(f)(np.zeros(2, PACKED))
