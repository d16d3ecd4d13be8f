"""The rule of every primitive and op, to second order, on IR that no pass has touched."""

import numpy as np
import pytest
import scipy.special
from library.harness import assert_two_orders
from native import native

from enzyme_numba.differentiate.forward import with_tangents
from enzyme_numba.differentiate.partials import PARTIALS
from enzyme_numba.differentiate.reverse import adjoint_of, with_gradient
from enzyme_numba.ir import builder as b
from enzyme_numba.ir import ops
from enzyme_numba.ir.core import number_of
from enzyme_numba.ir.parser import parse
from enzyme_numba.ir.primitives import LIBDEVICE, PRIMITIVES
from enzyme_numba.ir.types import F64
from enzyme_numba.passes import pipeline

_IN_PYTHON = {
    **{name: primitive.evaluate for name, primitive in PRIMITIVES.items()},
    **{name: getattr(scipy.special, name, None) for name in LIBDEVICE},
    "rsqrt": lambda x: x**-0.5,
    "reciprocal": lambda x: 1 / x,
    "strong_mul": lambda x, y: x * y,
}


def interpreted(function):
    """For the primitives that only a GPU has."""

    def run(*args):
        known = dict(zip(function.body.args, args))
        read = lambda values: [known.get(x, number_of(x)) for x in values]  # noqa: E731
        for op in function.body.ops:
            evaluate = np.where if isinstance(op, ops.Select) else _IN_PYTHON[op.name]
            known[op.result] = evaluate(*read(op.operands))
        return read(function.body.yields)

    return run


def check(function, args, name, runner=native):
    inputs = range(count := len(args))
    gradient = pipeline.run(pipeline.AFTER_DIFFERENTIATION, with_gradient(function, inputs))
    run = runner(with_tangents(gradient, inputs))

    def derivatives(point, u):
        value, *rest = run(*point, *u)
        return value, rest[:count], rest[count], rest[count + 1 :]

    assert_two_orders(derivatives, args, name)


@pytest.mark.parametrize("name", [name for name in PARTIALS if name not in ("graft", "known")])
def test_primitive(name):
    """Squared, so that a linear one has a Hessian too. A graft's slope is not that of its value."""
    args = (1.7,) if name == "acosh" else (0.7, 0.3, -0.4)[: PRIMITIVES[name].arity]
    function = b.function(name, [F64] * len(args), lambda *x: [(z := b.apply(name, *x)) * z])
    check(function, args, name, interpreted if name in LIBDEVICE else native)


# Each makes `%r` from a matrix `%x` and a number `%s`.
OPS = {
    "select": """
        %a = load %x, [0, 1]
        %c = lt %a, %s
        %p = select %c, %a, %s
        %q = select %c, %s, %a
        %r = div %p, %q""",
    "store": """
        %w = alloc f64, [2], zeroed=true
        %a = load %x, [1, 1]
        store %w, [0], %a
        accumulate %w, [0], %s
        %p = load %w, [0]
        %q = mul %p, %a
        store %w, [0], %q
        %r = load %w, [0]""",
    "masks": """
        %w = alloc f64, [1], zeroed=true
        %r = for [], 3 (%i: i64) {
          %c = ne %i, 1
          %a = load %x, [%i, 0], mask=%c
          %p = mul %a, %s
          %d = lt %i, 2
          store %w, [0], %p, mask=%d
          accumulate %w, [0], %s, mask=%c
          %q = load %w, [0]
          yield %q
        }""",
    "if": """
        %r = for [], 3 (%i: i64) {
          %a = load %x, [%i, 2]
          %c = eq %i, 1
          %p = if %c {
            %q = mul %a, %s
            yield %q
          } {
            yield %a
          }
          yield %p
        }""",
    "for": """
        %p, %q = for [%s], 3, descending=true (%i: i64, %level: f64) {
          %a = load %x, [%i, %i]
          %next = mul %level, %a
          yield %next, %level
        }
        %r = mul %p, %q""",
    "while": """
        %r, %n = while [%s] (%i: i64, %level: f64) {
          %a = load %x, [%i, 0]
          %next = hypot %level, %a
          %again = lt %i, 2
          yield %next, %again
        }""",
    "generic": """
        %w = alloc f64, [3], zeroed=true
        generic [3], ["parallel"] (%i: i64) {
          %a = element %x, (d0) -> (d0, d0)
          %p = mul %a, %s
          assign %w, (d0) -> (d0), %p
        }
        generic_adjoint [3, 3], ["reduction", "parallel"] (%j: i64, %k: i64) {
          %c = element %x, (d0, d1) -> (d0, d1)
          add_to %w, (d0, d1) -> (d1), %c
        }
        %r = generic [3], ["reduction"] (%l: i64) {
          %d = element %w, (d0) -> (d0)
          %q = sin %d
          yield %q
        }""",
    "matmul": """
        %w = alloc f64, [3, 3], zeroed=true
        %v = alloc f64, [3, 3], zeroed=true
        matmul %w, %x, %x, transpose_a=true
        matmul %v, %w, %x, transpose_b=true
        matmul %w, %v, %x
        %r = load %w, [1, 2]""",
    "views": """
        %flat = reshape %x, [9]
        %back = view %flat, [4], (d0) -> (-2 * d0 + 8)
        %front = view %flat, [4], (d0) -> (d0)
        %c = lt %s, 2.0
        %chosen = select %c, %back, %front
        %r = load %chosen, [1]""",
    "caches": """
        %tape = cache_alloc f64, [1]
        cache_store %tape, [0], %s
        %r = cache_load %tape, [0]""",
}


def function_of(name):
    return parse(f"func @f(%x: f64[:, ::1], %s: f64) {{{OPS[name]}\n%z = sin %r\nreturn %z\n}}")


@pytest.mark.parametrize("name", OPS)
def test_op(name):
    check(function_of(name), (np.random.default_rng(0).uniform(0.1, 0.7, (3, 3)), 0.6), name)


def test_casts():
    """Differences would drown in the rounding."""
    text = "func @f(%x: f64) {\n%y = cast %x, f32\n%p = mul %y, %y\n%z = cast %p, f64\nreturn %z\n}"
    assert native(with_tangents(with_gradient(parse(text), [0]), [0]))(1.5, 2.0) == (2.25, 3, 6, 4)


def test_no_op_with_an_adjoint_is_forgotten():
    """Those of kernels are tested with kernels, and ruled calls through the table of calls."""
    used = {type(op) for name in OPS for op in function_of(name).body.walk()} | {ops.Cast}
    for kind in adjoint_of.registry.keys() - {object}:
        elsewhere = kind.__module__ == ops.Barrier.__module__ or issubclass(kind, ops.Opaque)
        assert elsewhere or any(issubclass(x, kind) for x in used), kind
