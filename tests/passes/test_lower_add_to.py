import numpy as np
import pytest
from native import native
from rewriting import count, numbers, run_passes

from enzyme_numba.ir import ops
from enzyme_numba.ir.parser import parse
from enzyme_numba.passes.lower_add_to import lower_add_to


def lowered(text):
    """The function as machine code, once it is known that each `add_to` became one update."""
    before = parse(text)
    after = run_passes(before, lower_add_to)
    assert count(after, ops.AddTo) == 0
    assert count(after, ops.Load) == count(after, ops.Store) == count(before, ops.AddTo)
    return native(after)


@pytest.mark.parametrize(
    ("map_", "place"),
    [
        ("d0, d1", lambda i, j: (i, j)),
        ("d1, d0", lambda i, j: (j, i)),
        ("d0, 0", lambda i, j: (i, 0)),
        ("d0 + d1, 2 * d1 + 1", lambda i, j: (i + j, 2 * j + 1)),
        ("-1 * d0 + 7, %step * d1", lambda i, j: (7 - i, 2 * j)),
    ],
    ids=["identity", "transposed", "broadcast", "skewed", "run-time step"],
)
def test_the_target_is_indexed_through_its_own_map(map_, place):
    run = lowered(f"""
        func @f(%g: f64[:, ::1], %shadow: f64[:, :], %step: i64) {{
          generic_adjoint [3, 4], ["reduction", "reduction"] (%i: i64, %j: i64) {{
            %amount = element %g, (d0, d1) -> (d0, d1)
            add_to %shadow, (d0, d1) -> ({map_}), %amount
          }}
        }}""")
    g, shadow, expected = numbers(3, 4), numbers(8, 8), numbers(8, 8)
    run(g, shadow, 2)
    for point in np.ndindex(g.shape):
        expected[place(*point)] += g[point]
    np.testing.assert_array_equal(shadow, expected)


def test_the_adjoint_of_a_matrix_product_adds_to_two_operands_with_different_maps():
    run = lowered(
        """
        func @f(%a: f64[:, :], %b: f64[:, :], %g: f64[:, :], %da: f64[:, :], %db: f64[:, :]) {
          generic_adjoint [2, 3, 4], KINDS (%i: i64, %j: i64, %k: i64) {
            %x = element %a, (i, j, k) -> (i, k)
            %y = element %b, (i, j, k) -> (k, j)
            %dz = element %g, (i, j, k) -> (i, j)
            %dx = mul %dz, %y
            %dy = mul %dz, %x
            add_to %da, (i, j, k) -> (i, k), %dx
            add_to %db, (i, j, k) -> (k, j), %dy
          }
        }""".replace("KINDS", '["reduction", "reduction", "parallel"]')
    )
    a, b, g, da, db = numbers(2, 4), numbers(4, 3), numbers(2, 3), np.ones((2, 4)), np.ones((4, 3))
    run(a, b, g, da, db)
    np.testing.assert_allclose(da, 1 + g @ b.T)
    np.testing.assert_allclose(db, 1 + a.T @ g)


@pytest.mark.parametrize("n", [0, 1, 5])
def test_updates_that_meet_in_one_element_all_count(n):
    run = lowered("""
        func @f(%shadow: f64[::1], %n: i64) {
          generic_adjoint [%n], ["reduction"] (%i: i64) {
            add_to %shadow, (d0) -> (d0), 1.0
            add_to %shadow, (d0) -> (d0), 10.0
            add_to %shadow, (d0) -> (d0 + 1), 100.0
            add_to %shadow, (d0) -> (0), 1000.0
          }
        }""")
    shadow, expected = np.zeros(n + 1), np.zeros(n + 1)
    run(shadow, n)
    expected[:-1] += 11
    expected[1:] += 100
    expected[0] += 1000 * n
    np.testing.assert_array_equal(shadow, expected)


def test_an_update_inside_a_branch_and_a_nested_generic_uses_the_nearest_indices():
    run = lowered("""
        func @f(%rows: f64[::1], %columns: f64[::1], %total: f64[]) {
          generic [3], ["reduction"] (%i: i64) {
            generic [4], ["reduction"] (%j: i64) {
              %below = lt %j, %i
              if %below {
                add_to %columns, (d0) -> (d0), 1.0
              } {
                add_to %total, (d0) -> (), 1.0
              }
            }
            add_to %rows, (d0) -> (d0), 1.0
          }
        }""")
    rows, columns, total = np.zeros(3), np.zeros(4), np.zeros(())
    run(rows, columns, total)
    assert (rows.tolist(), columns.tolist(), total) == ([1, 1, 1], [2, 1, 0, 0], 9)


@pytest.mark.parametrize(
    ("kind", "expected"), [("generic", [1, 2, 3, 4]), ("generic_adjoint", [1, 2, 2, 2])]
)
def test_a_sequential_adjoint_runs_backwards(kind, expected):
    run = lowered(f"""
        func @f(%a: f64[::1]) {{
          {kind} [3], ["sequential"] (%i: i64) {{
            %x = element %a, (d0) -> (d0)
            add_to %a, (d0) -> (d0 + 1), %x
          }}
        }}""")
    a = np.ones(4)
    run(a)
    assert a.tolist() == expected
