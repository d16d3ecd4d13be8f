import numpy as np
import pytest
from native import native
from rewriting import count, numbers, run_passes

from enzyme_numba.ir import ops
from enzyme_numba.ir.core import number_of
from enzyme_numba.ir.parser import parse
from enzyme_numba.ir.types import ArrayType
from enzyme_numba.passes.chunk_growth import grow_in_chunks
from enzyme_numba.passes.flatten import flatten


def flattened(function):
    """The result of the pass, once it is known to have only buffers with one index."""
    after = run_passes(function, flatten)
    assert not any(isinstance(value.type, ArrayType) for value in after.body.definitions())
    assert all(len(op.indices) == 1 for op in after.body.find(ops.Access))
    return after


def round_trip(axes):
    """Fills a cache from `%x`, and reads it back into `%out` in the opposite order."""
    point = ", ".join(f"%i{k}" for k in range(len(axes)))

    def nest(body, options=""):
        heads = "".join(f"for [], {n}{options} (%i{k}: i64) {{\n" for k, n in enumerate(axes))
        return heads + body + "\n}" * len(axes)

    array = ArrayType("f64", len(axes))
    fill = nest(f"%v = load %x, [{point}]\ncache_store %cache, [{point}], %v")
    read = nest(
        f"%v = cache_load %cache, [{point}]\nstore %out, [{point}], %v", ", descending=true"
    )
    return parse(f"""
        func @f(%x: {array}, %out: {array}, %m: i64, %n: i64) {{
          %cache = cache_alloc f64, [{", ".join(axes)}]
          {fill}
          {read}
        }}""")


@pytest.mark.parametrize(
    ("axes", "size"),
    [
        ([], 1),
        (["5"], 5),
        (["2", "3", "4"], 24),
        (["3", "0"], 0),
        (["%m", "%n"], None),
        (["%m", "3", "%n"], None),
        (["2", "%n", "3"], None),
    ],
    ids=["rank 0", "static 1-D", "static", "static empty", "dynamic", "mixed", "mixed middle"],
)
def test_each_iteration_has_its_own_place_in_one_buffer(axes, size):
    function = round_trip(axes)
    (buffer,) = flattened(function).body.find(ops.AllocBuffer)
    assert number_of(*buffer.shape) == size
    run = native(function)
    for m, n in [(4, 5), (5, 1), (0, 3), (3, 0), (40, 50)]:
        x = numbers(*(int({"%m": m, "%n": n}.get(axis, axis)) for axis in axes))
        out = np.full(x.shape, np.nan)
        run(x, out, m, n)
        np.testing.assert_array_equal(out, x)


def test_the_layout_is_row_major():
    after = flattened(
        parse("""
        func @f() {
          %cache = cache_alloc f64, [2, 3, 4]
          cache_store %cache, [1, 2, 1], 1.0
        }""")
    )
    (store,) = after.body.find(ops.Store)
    assert number_of(*store.indices) == 21


@pytest.mark.parametrize("n", [0, 1, 6])
def test_a_cache_of_caches_keeps_rows_of_different_lengths_alive(n):
    function = parse("""
        func @f(%x: f64[:, ::1], %out: f64[:, ::1], %n: i64) {
          %rows = cache_alloc f64[::1], [%n]
          for [], %n (%i: i64) {
            %row = cache_alloc f64, [%i]
            for [], %i (%j: i64) {
              %v = load %x, [%i, %j]
              cache_store %row, [%j], %v
            }
            cache_store %rows, [%i], %row
          }
          for [], %n, descending=true (%i: i64) {
            %row = cache_load %rows, [%i]
            %length = dim %row, 0
            for [], %length (%j: i64) {
              %v = cache_load %row, [%j]
              store %out, [%i, %j], %v
            }
          }
        }""")
    assert count(flattened(function), ops.Dim) == 0
    x, out = numbers(n, n), np.zeros((n, n))
    native(function)(x, out, n)
    np.testing.assert_array_equal(out, np.tril(x, -1))


def test_a_cached_view_keeps_its_offset_and_strides_and_shares_memory():
    run = native(
        parse("""
        func @f(%x: f64[:, ::1], %k: i64) {
          %views = cache_alloc f64[:], [2, 2]
          for [], 2 (%i: i64) {
            %column = view %x, [3], (d0) -> (-1 * d0 + 2, %i)
            cache_store %views, [1, %i], %column
          }
          %chosen = cache_load %views, [1, %k]
          store %chosen, [0], 7.0
          return %chosen
        }""")
    )
    x = numbers(3, 4)
    (column,) = run(x, 1)
    assert x[2, 1] == 7.0
    np.testing.assert_array_equal(column, x[::-1, 1])


def test_a_growing_cache_keeps_what_it_held():
    function = parse("""
        func @f(%x: f64[::1], %out: f64[::1], %last: i64) {
          %empty = cache_alloc f64, [0, 2]
          %cache, %trips = while [%empty] (%i: i64, %old: f64[:, ::1]) {
            %length = add %i, 1
            %new = cache_grow %old, %length
            %v = load %x, [%i]
            cache_store %new, [%i, 1], %v
            %more = lt %i, %last
            yield %new, %more
          }
          for [], %trips (%i: i64) {
            %v = cache_load %cache, [%i, 1]
            store %out, [%i], %v
          }
        }""")
    function = run_passes(function, grow_in_chunks)
    assert count(flattened(function), ops.CacheGrow) == 0
    run = native(function)
    for n in (1, 15, 16, 17, 48, 49, 300):
        x, out = numbers(n), np.zeros(n)
        run(x, out, n - 1)
        np.testing.assert_array_equal(out, x)


def test_a_selected_array_brings_its_own_shape_and_strides():
    run = native(
        parse("""
        func @f(%first: bool, %a: f64[::1], %b: f64[:]) {
          %chosen = select %first, %a, %b
          return %chosen
        }""")
    )
    a, b = numbers(3), numbers(10)[::-2]
    np.testing.assert_array_equal(*run(True, a, b), a)
    np.testing.assert_array_equal(*run(False, a, b), b)


def test_arrays_that_share_memory_are_never_called_disjoint():
    run = native(
        parse("func @f(%a: f64[:, :], %b: f64[:, :]) {\n%d = disjoint %a, %b\nreturn %d\n}")
    )
    base = numbers(6, 6)
    cuts = [slice(None), slice(3), slice(3, None), slice(None, None, -2), slice(2, 4), slice(0)]
    views = [base[rows, columns] for rows in cuts for columns in cuts]
    views += [view.T for view in views]
    assert not any(run(a, b)[0] and np.shares_memory(a, b) for a in views for b in views)
    assert run(base[:3], base[3:]) == run(base[:, :3], base[:, 3:]) == (True,)
