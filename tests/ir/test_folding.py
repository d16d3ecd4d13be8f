import math

import numpy as np
import pytest
from native import native
from rewriting import count

from enzyme_numba.ir import ops
from enzyme_numba.ir.core import is_zero
from enzyme_numba.ir.parser import parse
from enzyme_numba.ir.rewrite import Rewriter


def folded(*lines):
    body = "\n".join(lines)
    return Rewriter().rewrite(parse(f"func @f(%x: f64) {{\n{body}\nreturn %y\n}}"))


@pytest.mark.parametrize(
    "sum_", ["add %x, zero:f64", "add zero:f64, %x", "plus zero:f64, %x", "sub %x, zero:f64"]
)
def test_the_zero_of_differentiation_vanishes_from_a_sum(sum_):
    body = folded(f"%y = {sum_}").body
    assert (body.ops, body.yields) == ([], body.args)


def test_subtracting_from_the_zero_of_differentiation_negates():
    assert [op.name for op in folded("%y = sub zero:f64, %x").body.ops] == ["neg"]


@pytest.mark.parametrize("line", ["%y = strong_mul %x, zero:f64", "%y = neg zero:f64"])
def test_the_zero_of_differentiation_propagates(line):
    assert is_zero(*folded(line).body.yields)


def test_accumulating_the_zero_of_differentiation_is_left_out():
    function = folded(
        "%y = alloc f64, [1]", "accumulate %y, [0], zero:f64", "accumulate %y, [0], 0.0"
    )
    assert count(function, ops.Accumulate) == 1


@pytest.mark.parametrize(
    ("expression", "x", "expected"),
    [
        ("add %x, 0.0", -0.0, 0.0),
        ("add 0.0, %x", -0.0, 0.0),
        ("sub %x, -0.0", -0.0, 0.0),
        ("sub 0.0, %x", 0.0, 0.0),
        ("mul %x, 0.0", -1.0, -0.0),
        ("mul %x, 0.0", math.inf, math.nan),
        ("sub %x, %x", math.inf, math.nan),
        ("neg 0.0", 1.0, -0.0),
        ("div 1.0, -0.0", 1.0, -math.inf),
        ("div %x, 3.0", 5.0, 5.0 / 3.0),
    ],
)
def test_the_users_arithmetic_keeps_its_signed_zeros_and_its_rounding(expression, x, expected):
    (found,) = native(folded(f"%y = {expression}"))(x)
    assert repr(found) == repr(expected)


def test_a_strong_product_loses_its_guard_only_beside_a_finite_constant():
    assert count(folded("%y = strong_mul %x, 3.0"), "strong_mul") == 0
    assert native(folded("%y = strong_mul %x, inf"))(0.0) == (0.0,)


def test_a_narrowing_round_trip_still_rounds():
    function = folded("%narrow = cast %x, f32", "%y = cast %narrow, f64")
    assert native(function)(0.1) == (float(np.float32(0.1)),)


def test_equal_pure_ops_are_shared_and_loads_are_not():
    function = folded(
        "%a = alloc f64, [1]",
        "%first = exp %x",
        "%second = exp %x",
        "%before = load %a, [0]",
        "store %a, [0], %second",
        "%y = load %a, [0]",
    )
    assert (count(function, "exp"), count(function, ops.Load)) == (1, 2)
