"""The inline elementary functions against mpmath, and against themselves at other lane counts."""

import itertools
import math
from functools import cache

import numpy as np
import pytest
from mpmath import mp, mpf
from native import native

from enzyme_numba.ir import builder as b
from enzyme_numba.ir import ops
from enzyme_numba.ir.core import ONE, constant
from enzyme_numba.ir.primitives import ELEMENTARY, PRIMITIVES
from enzyme_numba.ir.types import F64, ArrayType, ScalarType
from enzyme_numba.library.vector_maths import VECTOR_MATHS

ULP_LIMIT = 4
LANE_COUNTS = (1, 16)
SAMPLES = 300
REFERENCES = {
    "exp2": lambda x: 2**x,
    "log2": lambda x: mp.log(x, 2),
    "pow": mp.power,
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
    "erfc": lambda x: mp.erfc(max(-40, min(x, 40))),  # mpmath overflows on large operands.
    "fmod": lambda x, y: mpf(math.fmod(x, y)),
}
IN_C = {"pow": np.power, "erf": np.vectorize(math.erf), "erfc": np.vectorize(math.erfc)}

each_name = pytest.mark.parametrize("name", VECTOR_MATHS)
each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@pytest.fixture(autouse=True)
def long_and_quiet_arithmetic():
    with mp.workprec(120), np.errstate(all="ignore"):
        yield


@cache
def compiled(name, dtype, lanes_by_row):
    """Each row of the output takes the operands with its own numbers of lanes."""

    def fill(out, arrays, operand_lanes):
        lanes = max(operand_lanes)

        def spread(count):
            return {"steps": (ONE,), "lanes": count} if count > 1 else {}

        def step(k):
            at = (k * lanes,)
            args = [b.one(ops.Load(x, at, **spread(n))) for x, n in zip(arrays, operand_lanes)]
            b.emit(ops.Store(out, at, b.apply(name, *args), **spread(lanes)))

        b.for_loop(b.shape_of(out)[0] // lanes, step)

    def body(*arrays):
        for out, operand_lanes in zip(arrays, lanes_by_row):
            fill(out, arrays[len(lanes_by_row) :], operand_lanes)

    vector = ArrayType(ScalarType("f", np.finfo(dtype).bits), 1)
    return native(b.function(name, [vector] * (len(lanes_by_row) + PRIMITIVES[name].arity), body))


def evaluate(name, *args, lanes_by_row=None):
    """The results, which must have the same bits in every row."""
    lanes_by_row = lanes_by_row or tuple((lanes,) * len(args) for lanes in LANE_COUNTS)
    size, dtype = len(args[0]), args[0].dtype
    padded = [np.resize(arg, size + max(LANE_COUNTS)) for arg in args]
    rows = np.empty((len(lanes_by_row), len(padded[0])), dtype)
    compiled(name, dtype, lanes_by_row)(*rows, *padded)
    bits = np.where(np.isnan(rows), np.nan, rows)[:, :size].view(f"u{dtype.itemsize}")
    assert (bits == bits[0]).all()
    return rows[0, :size]


def ulp_error(name, result, *args):
    info = np.finfo(result.dtype)
    exact = (REFERENCES.get(name) or getattr(mp, name))(*(mpf(float(arg)) for arg in args))
    if np.isnan(result):
        return np.inf
    # Infinity counts as the number after the largest.
    overflow = mp.ldexp(1, info.maxexp)
    exact, found = (max(-overflow, min(x, overflow)) for x in (exact, mpf(float(result))))
    exponent = mp.frexp(max(abs(exact), float(info.tiny)))[1]
    return float(mp.ldexp(abs(found - exact), info.nmant + 1 - min(exponent, info.maxexp)))


def assert_accurate(name, *args):
    cases = zip(evaluate(name, *args), *args)
    error, *case = max((ulp_error(name, *case), *case) for case in cases)
    assert error <= ULP_LIMIT, case


def sample(name, dtype, count=SAMPLES):
    """Operands over the whole domain, shuffled so that rare and usual ones share vectors."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    lowest, highest = info.minexp - info.nmant, info.maxexp - 1e-3

    def uniform(low, high):
        return rng.uniform(low, high, count)

    def either_sign(low, high):
        return 2 ** uniform(low, high) * rng.choice([-1, 1], count)

    def shuffled(*parts):
        return rng.permutation(np.concatenate(parts)).astype(dtype)

    positive = [2 ** uniform(lowest, highest), uniform(0.25, 4), 1 + either_sign(-info.nmant, -1)]
    if name == "pow":
        # Errors are largest where the series is longest and the result is near either end.
        x = shuffled(*positive, uniform(0.70, 0.72), uniform(1.40, 1.43))
        y = rng.uniform(lowest - 5, highest + 5, len(x)) / np.log2(x.astype(float))
        y = np.where((rng.random(len(x)) < 0.2) | (x == 1), rng.normal(0, 2, len(x)), y)
        return x, y.astype(dtype)
    if name in ("atan2", "hypot", "fmod"):
        x = shuffled(either_sign(lowest + 30, highest - 30), uniform(-4, 4))
        ratios = shuffled(either_sign(-29, 29), either_sign(-2, 2))
        anywhere = shuffled(either_sign(lowest, highest))
        return np.append(x, anywhere), np.append(x * ratios, rng.permutation(anywhere))
    if name in ("asin", "acos", "atanh"):
        ends = (1 - 2 ** uniform(-info.nmant, -1)) * rng.choice([-1, 1], count)
        return (shuffled(uniform(-1, 1), uniform(0.45, 0.55), either_sign(lowest, -1), ends),)
    if name == "acosh":
        return (1 + shuffled(*positive, 2 ** uniform(-info.nmant, 0)),)
    if name in ("atan", "asinh", "cbrt"):
        return (shuffled(either_sign(lowest, highest), uniform(-2, 2), either_sign(-8, 8)),)
    if name == "log1p":
        return (shuffled(*positive, uniform(-1, 1), either_sign(lowest, 0), either_sign(-60, 0)),)
    if name.startswith("log"):
        return (shuffled(*positive),)
    if name in ("sin", "cos", "tan"):
        wide = [either_sign(0, 45), np.rint(either_sign(0, info.nmant)) * (np.pi / 2)]
        return (shuffled(either_sign(lowest, highest), uniform(-7, 7), *wide),)
    wide = [uniform(lowest - 5, highest + 5), uniform(-45, 45), either_sign(lowest, 14)]
    return (shuffled(uniform(-1, 1), either_sign(-8, 2), *wide),)


def special_values(dtype):
    info = np.finfo(dtype)
    ends = [info.smallest_subnormal, info.tiny - info.smallest_subnormal, info.tiny, info.max]
    whole = [1, 2, 3, 2**info.nmant + 1, 2 ** (info.nmant + 1)]
    sizes = np.array([0, np.inf, np.nan, 0.5, 2.5, 1 - info.epsneg, *ends, *whole], dtype)
    return np.concatenate([sizes, -sizes])


@each_dtype
@each_name
def test_results_are_accurate_over_the_whole_domain(name, dtype):
    assert_accurate(name, *sample(name, dtype))


@each_dtype
@each_name
def test_special_values_agree_with_c(name, dtype):
    cases = itertools.product(special_values(dtype), repeat=PRIMITIVES[name].arity)
    args = np.array(list(cases)).T
    found = evaluate(name, *args)
    expected = (IN_C.get(name) or getattr(np, name))(*args.astype(float)).astype(dtype)
    is_number = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(found[is_number]), np.signbit(expected[is_number]))
    exact = ~np.isfinite(expected) | (expected == 0) | ~np.isfinite(args).all(0) | ~args.all(0)
    np.testing.assert_array_equal(found[exact], expected[exact])
    assert_accurate(name, *args[:, ~exact])


@each_dtype
@pytest.mark.parametrize("name", ["exp", "exp2", "expm1", "sinh", "cosh"])
def test_exponentials_are_accurate_where_they_overflow_and_underflow(name, dtype):
    info = np.finfo(dtype)
    ends = np.array([info.maxexp, info.minexp, info.minexp - info.nmant - 1, 2 * info.minexp])
    ends = (ends * (1 if name == "exp2" else np.log(2))).astype(dtype)[:, None]
    nearby = [ends + np.spacing(ends) * np.arange(-8, 9), ends + np.linspace(-3, 3, 49)]
    assert_accurate(name, np.hstack(nearby).ravel().astype(dtype))


@each_dtype
@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_angles_closest_to_a_multiple_of_half_pi_are_accurate(name, dtype):
    """In each binade, the convergents of a continued fraction give the closest angles.

    Those past 2^40 are left to libm, and glibc is thousands of ulp out on a few of them.
    """
    precision, angles = np.finfo(dtype).nmant + 1, []
    with mp.workprec(300):
        for exponent in range(-precision, min(0, 41 - precision)):
            rest, before, numerator = mp.ldexp(mp.pi / 2, -exponent), 0, 1
            while numerator < 2**precision:
                angles.append(numerator * 2.0**exponent)
                before, numerator = numerator, int(rest) * numerator + before
                rest = 1 / mp.frac(rest)
    assert_accurate(name, np.array(angles, dtype))


@each_dtype
def test_powers_of_two_are_exact(dtype):
    info = np.finfo(dtype)
    exponents = np.arange(info.minexp - info.nmant, info.maxexp)
    powers = np.ldexp(dtype(1), exponents)
    np.testing.assert_array_equal(evaluate("exp2", exponents.astype(dtype)), powers)
    np.testing.assert_array_equal(evaluate("log2", powers), exponents)


@each_dtype
def test_powers_of_ten_have_whole_logarithms(dtype):
    exponents = np.arange(-10, 23)
    np.testing.assert_array_equal(evaluate("log10", (10.0**exponents).astype(dtype)), exponents)


@each_dtype
def test_small_whole_powers_are_exact(dtype):
    cases = [(x, y, x**y) for x in range(-200, 200) for y in range(20) if abs(x) ** y < 2**24]
    x, y, expected = np.array(cases, dtype).T
    np.testing.assert_array_equal(evaluate("pow", x, y), expected)


@each_dtype
def test_whole_roots_are_exact(dtype):
    roots = np.arange(-250, 250, dtype=dtype)
    np.testing.assert_array_equal(evaluate("cbrt", roots * roots * roots), roots)
    np.testing.assert_array_equal(evaluate("hypot", 3 * roots, 4 * roots), 5 * abs(roots))


@each_dtype
def test_the_usual_ways_to_write_pi_are_exact(dtype):
    one = np.ones(1, dtype)
    found = [4 * evaluate("atan", one), 2 * evaluate("asin", one), evaluate("acos", -one)]
    np.testing.assert_array_equal([*found, 4 * evaluate("atan2", one, one)], dtype(np.pi))


@each_dtype
def test_remainders_are_exact_next_to_a_multiple(dtype):
    rng = np.random.default_rng(0)
    y = rng.uniform(0.1, 10, 3000).astype(dtype)
    x = y * np.rint(2 ** rng.uniform(0, np.finfo(dtype).nmant + 3, len(y))).astype(dtype)
    x += np.spacing(x) * rng.integers(-1, 2, len(y)).astype(dtype)
    np.testing.assert_array_equal(evaluate("fmod", x, y), np.fmod(x, y))


@each_dtype
@pytest.mark.parametrize("name", ["tanh", "erf"])
def test_saturation_is_at_exactly_one(name, dtype):
    x = np.linspace(3, 50, 10_000, dtype=dtype)
    found = evaluate(name, x)
    assert (found <= 1).all() and (found[x >= 20] == 1).all()


@pytest.mark.parametrize("operand_lanes", [(1, 4), (4, 1)], ids=["first", "second"])
@pytest.mark.parametrize("name", ["pow", "atan2", "hypot", "fmod"])
def test_a_scalar_operand_stands_for_all_lanes(name, operand_lanes):
    values = special_values(np.float64)
    scalar = np.repeat(values, 4 * len(values))
    varying = np.resize(values, len(scalar))
    args = [scalar if lanes == 1 else varying for lanes in operand_lanes]
    evaluate(name, *args, lanes_by_row=((1, 1), operand_lanes))


@each_dtype
def test_constant_operands_give_the_same_bits(dtype):
    """The builder folds the parts of an expansion that depend on constants alone."""
    type_, numbers = ScalarType("f", np.finfo(dtype).bits), (0.0, -0.75, 2.0)
    names = [name for name in VECTOR_MATHS if not PRIMITIVES[name].evaluate]
    cases = [
        (name, args)
        for name in names
        for args in itertools.product(numbers, repeat=PRIMITIVES[name].arity)
    ]

    def body(out):
        for k, (name, args) in enumerate(cases):
            b.store(out, [k], b.apply(name, *(constant(arg, type_) for arg in args)))

    found = np.empty(len(cases), dtype)
    native(b.function("f", [ArrayType(type_, 1)], body))(found)
    expected = [evaluate(name, *np.array(args, dtype)[:, None])[0] for name, args in cases]
    np.testing.assert_array_equal(found, expected)


def usual_ops(*names):
    function = b.function("f", [F64], lambda x: [VECTOR_MATHS[name](x) for name in names])
    return function.body.ops


def test_sine_and_cosine_share_their_arithmetic():
    def count_products(found):
        return sum(getattr(op, "name", None) in ("mul", "muladd", "fma") for op in found)

    assert count_products(usual_ops("sin", "cos")) == count_products(usual_ops("sin"))


@pytest.mark.parametrize("name", ["exp", "expm1", "tanh", "log", "log1p", "atanh", "erf", "cbrt"])
def test_special_values_need_no_call_to_libm(name):
    inside = (inner for op in usual_ops(name) for inner in op.walk())
    assert not any(isinstance(op, ops.Apply) and op.name in ELEMENTARY for op in inside)


def test_the_primitives_that_are_costed_as_inline_are_inline():
    assert ELEMENTARY.keys() == VECTOR_MATHS.keys()
