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


def test_packed_records_can_be_read_but_not_differentiated():
    def f(scale, rows):
        return scale * rows[1].mass * rows[1].count

    rows = np.array([(1, 2.0), (3, 4.0)], PACKED)
    assert grad(f)(2.0, rows) == 12
    with pytest.raises(UnsupportedError, match="aligned records"):
        grad(f, 1)(2.0, rows)
