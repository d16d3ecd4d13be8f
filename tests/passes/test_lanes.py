from functools import partial

import numpy as np
import pytest
from native import native
from rewriting import assert_same_behaviour, numbers, run_passes

from enzyme_numba.ir import ops
from enzyme_numba.ir.parser import parse
from enzyme_numba.passes.lanes import vectorise

LENGTHS = [0, 1, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 45, 70]


def program(body):
    """The arrays have a few elements more than `%n`, and `%where` holds indices below 3."""
    return parse(f"""
        func @f(%x: f64[::1], %y: f64[::1], %a: f64[:, ::1], %where: i64[::1], %n: i64) {{
          {body}
        }}""")


def arguments(n):
    where = np.random.default_rng(n).integers(0, 3, n + 4)
    return numbers(n + 4), numbers(n + 4, seed=1), numbers(n + 4, n + 4), where, n


def in_lanes(function, bits=256):
    return run_passes(function, partial(vectorise, vector_bits=bits))


def widest(function):
    return max(value.lanes for value in function.body.definitions())


def each(body, options=""):
    """A loop over `%i`, in which `%v` is `x[i]` and `%e` its exponential."""
    return f"""for [], %n{options} (%i: i64) {{
        %v = load %x, [%i]
        %e = exp %v
        {body}
    }}"""


def search(test):
    """Rounding makes ties, which must go to the first."""
    return f"""%best, %at = for [1.0, -1], %n (%i: i64, %so_far: f64, %place: i64) {{
        %v = load %x, [%i]
        %e = exp %v
        %candidate = floor %e
        %better = lt {test}
        %value = select %better, %candidate, %so_far
        %index = select %better, %i, %place
        yield %value, %index
    }}
    return %best, %at"""


INDEPENDENT = {
    "map": each("store %y, [%i], %e"),
    "in place, descending": each("store %x, [%i], %e", ", descending=true"),
    "reversed target": each("%j = sub %n, %i\nstore %y, [%j], %e"),
    "column": each("store %a, [%i, 2], %e"),
    "gather": each(
        "%j = load %where, [%i]\n%w = load %y, [%j]\n%z = mul %w, %e\nstore %x, [%i], %z"
    ),
    "sums": "%s, %t, %u = " + each("yield %e, %i, 0.5") + "\nreturn %s, %t, %u",
    "masked store": each("%c = lt %v, 0.0\nif %c {\nstore %y, [%i], %e\n} {\n}"),
    "nested masks": each("""
        %c = lt %v, 0.5
        %r = if %c {
          %d = lt -0.5, %v
          if %d {
            store %a, [1, %i], %e
          } {
            store %a, [2, %i], %v
          }
          yield %e
        } {
          yield 2.0
        }
        store %y, [%i], %r"""),
    "masked load that would be out of bounds": each("""
        %c = lt %v, 0.0
        %j = select %c, %i, 1000000000000
        if %c {
          %k = check_index %j, %n
          %w = load %y, [%k]
          store %x, [%i], %w
        } {
          store %x, [%i], %e
        }"""),
    "around a recurrence": each("""
        %r = for [%e], %n (%j: i64, %state: f64) {
          %w = load %a, [%i, %j]
          %sum = add %state, %w
          %next = sin %sum
          yield %next
        }
        store %y, [%i], %r"""),
    "masked read that an inner loop repeats": each("""
        %r = for [%e], %n (%pass: i64, %outer: f64) {
          %q = for [%outer], %n (%j: i64, %state: f64) {
            %wanted = lt %j, %pass
            %w = load %a, [%i, %j], mask=%wanted
            %sum = add %state, %w
            %next = sin %sum
            yield %next
          }
          yield %q
        }
        store %y, [%i], %r"""),
    "inside a recurrence": "for [], 3 (%t: i64) {\n" + each("%s = sin %e\nstore %x, [%i], %s\n}"),
    "divergent for": each("""
        %trips = load %where, [%i]
        %r, %s = for [%e], %trips, descending=true (%j: i64, %state: f64) {
          %w = load %a, [%j, %i]
          %sum = add %state, %w
          %next = sin %sum
          yield %next, 1.0
        }
        store %y, [%i], %r
        store %x, [%i], %s"""),
    "divergent while": each("""
        %r, %trips = while [%e] (%j: i64, %state: f64) {
          %next = tanh %state
          accumulate %x, [%i], %next
          %more = lt 0.5, %next
          yield %next, %more
        }
        store %y, [%i], %r
        store %where, [%i], %trips"""),
    "private scratch": each("""
        %scratch = alloc f64, [3], zeroed=true
        %j = load %where, [%i]
        store %scratch, [%j], %e
        %c = lt %v, 0.0
        if %c {
          store %scratch, [1], %v
        } {
          accumulate %scratch, [1], 2.0
        }
        %r = load %scratch, [1]
        store %y, [%i], %r"""),
    "colliding scatter": each("%j = load %where, [%i]\naccumulate %y, [%j], %e"),
    "all into one element": each("%c = lt %v, 0.0\nif %c {\naccumulate %y, [0], %e\n} {\n}"),
    "overlapping accumulations": each(
        "%j = add %i, 1\naccumulate %y, [%i], %e\naccumulate %y, [%j], %v"
    ),
    "least": search("%candidate, %so_far"),
    "greatest": search("%so_far, %candidate"),
}
DEPENDENT = {
    "reads the last write": each("%j = add %i, 1\n%s = sin %e\nstore %x, [%j], %s"),
    "writes one element": each("store %y, [0], %e"),
    "scattered store": each("%j = load %where, [%i]\nstore %y, [%j], %e"),
    "reads what it accumulates": each("%s = sin %e\naccumulate %x, [2], %s"),
    "transposed": each("%w = load %a, [%i, 1]\n%z = mul %w, %e\nstore %a, [2, %i], %z"),
    "raises after visible writes": each(
        "%c = lt 0.9, %v\nraise %c, ValueError\nstore %y, [%i], %e"
    ),
    "carries a value": """%r = for [0.0], %n (%i: i64, %state: f64) {
        %v = load %x, [%i]
        %sum = add %state, %v
        %next = sin %sum
        yield %next
    }
    return %r""",
}


@pytest.mark.parametrize("name", INDEPENDENT)
def test_independent_iterations_run_in_lanes(name):
    before = program(INDEPENDENT[name])
    after = in_lanes(before)
    assert widest(after) >= 4
    assert_same_behaviour(before, after, *map(arguments, LENGTHS))


@pytest.mark.parametrize("name", DEPENDENT)
def test_dependent_iterations_do_not(name):
    assert widest(in_lanes(program(DEPENDENT[name]))) == 1


@pytest.mark.parametrize("bits", [128, 512])
def test_the_number_of_lanes_follows_the_target(bits):
    before = program(INDEPENDENT["nested masks"])
    after = in_lanes(before, bits)
    assert min(op.lanes for op in after.body.find(ops.Store) if op.lanes > 1) == bits // 64
    assert_same_behaviour(before, after, *map(arguments, LENGTHS))


def test_a_distance_that_is_known_only_at_run_time_is_checked_then():
    loop = each("%j = add %i, %lag\n%s = sin %e\nstore %x, [%j], %s")
    before = parse(f"func @f(%x: f64[::1], %n: i64, %lag: i64) {{\n{loop}\n}}")
    after = in_lanes(before)
    assert widest(after) > 1
    assert_same_behaviour(before, after, *((numbers(90), 40, lag) for lag in (0, 1, 3, 39, 40)))


def test_views_that_may_overlap_are_checked_at_run_time():
    loop = each("%s = sin %e\nstore %y, [%i], %s")
    before = parse(f"""
        func @f(%x: f64[::1], %n: i64, %lag: i64) {{
          %shifted = view %x, [%n], (d0) -> (d0 + %lag)
          %other = alloc f64, [%n]
          %moved = lt 0, %lag
          %y = select %moved, %shifted, %other
          {loop}
        }}""")
    after = in_lanes(before)
    assert widest(after) > 1
    assert_same_behaviour(before, after, *((numbers(90), 40, lag) for lag in (0, 1, 5)))


def test_an_index_that_is_out_of_bounds_in_one_lane_raises():
    gather = each("""
        %j = load %where, [%i]
        %k = check_index %j, %n
        %w = load %x, [%k]
        %z = mul %w, %e
        store %y, [%i], %z""")
    after = in_lanes(program(gather))
    assert widest(after) > 1
    x, y, a, where, n = arguments(32)
    where[13] = n
    with pytest.raises(IndexError):
        native(after)(x, y, a, where, n)
