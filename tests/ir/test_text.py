import os
import subprocess
import sys

import pytest

from enzyme_numba.ir.core import InvalidIR
from enzyme_numba.ir.parser import parse
from enzyme_numba.ir.printer import to_text

SCALARS = """\
func @scalars(%0: f64, %1: f32, %2: i64) {
  %3 = add %0, -0.0
  %4 = mul %1, 0.10000000149011612:f32
  %5 = lt %3, -inf
  %6 = select %5, nan, zero:f64
  %7 = cast %2, u8
  %8 = bitcast %6, i64
  %9 = and %5, true
  return %4, %7, %8, %9, 1e-300, undef:f64
}"""
CONTROL_FLOW = """\
func @control_flow(%0: f64[::1], %1: i64) {
  %2, %3 = for [1.0], %1, descending=true (%4: i64, %5: f64) {
    %6 = check_index %4, %1
    %7 = load %0, [%6]
    %8 = lt %7, %5
    raise %8, ValueError, arguments=["a \\"quoted\\" word"], implicit=true
    %9 = if %8 {
      yield %7
    } {
      accumulate %0, [%4], %5, mask=%8
      yield %5
    }
    yield %9, %7
  }
  %10, %11 = while [%2] (%12: i64, %13: f64) {
    %14 = lt %12, 3
    yield %13, %14
  }
  return %3, %10, %11
}"""
ARRAYS = """\
func @arrays(%0: f64[:, :], %1: i64) {
  %2 = view %0, [%1], (d0) -> (-1 * d0 + %1, 0)
  %3 = alloc f64, [%1, 2], zeroed=true
  %4 = cache_alloc f64[:], []
  cache_store %4, [], %2
  %5 = cache_load %4, []
  %6 = generic_adjoint [%1, 2], ["reduction", "parallel"] (%7: i64, %8: i64) {
    %9 = element %3, (d0, d1) -> (d0, d1)
    add_to %5, (d0, d1) -> (%1 * d0 + d1 + 1), %9
    yield %9
  }
  matmul %3, %3, %3, transpose_b=true
  return %6
}"""
LANES = """\
func @lanes(%0: f32[*]) {
  %1 = lane_numbers 8
  %2 = lt %1, 5
  %3 = load %0, [0], mask=%2, steps=[1], lanes=8
  %4 = reduce %3, "add", 8
  %5 = extract %3, 2
  return %4, %5
}"""


@pytest.mark.parametrize(
    "text", [SCALARS, CONTROL_FLOW, ARRAYS, LANES], ids=["scalars", "control", "arrays", "lanes"]
)
def test_printing_is_the_inverse_of_parsing(text):
    assert to_text(parse(text)) == text


def test_names_and_spacing_do_not_affect_what_is_printed():
    first = parse("func @f(%x: f64) {\n%square = mul %x,%x\n\nreturn %square\n}")
    second = parse("func @f(%9: f64) {\n    %1 = mul %9, %9\n    return %1\n}")
    assert to_text(first) == to_text(second)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("%y = frobnicate %x", "line 2: unknown op 'frobnicate'"),
        ("%y = neg %z", "line 2: %z is not defined"),
        ("%y, %z = neg %x", "line 2: expected 1 results"),
        ("%y = cast %x, real", "line 2: expected a type"),
        ("%y = add %x, one", "line 2: expected a value"),
        ("%y = add %x %x", "line 2: expected ','"),
    ],
)
def test_bad_text_is_reported_with_its_line(line, complaint):
    with pytest.raises(InvalidIR, match=complaint):
        parse(f"func @f(%x: f64) {{\n{line}\n}}")


PRINT_A_DERIVATIVE = """
import numba, numpy as np
from enzyme_numba import grad
from enzyme_numba.ir.printer import to_text
from enzyme_numba.passes import pipeline

def f(x, y, steps):
    u, v, first, second, third = x.copy(), np.sin(y) * x, 0.5, 1.0, 2.0
    for _ in range(steps):
        for i in range(x.size):
            v[i] = u[i - 1] * np.tanh(u[i]) + y[i]
        u, v = v, u
        while first < second:
            first, third = first + third * third, third * u[0]
            if third > 9.0:
                break
    return np.sum(u * v) + first + np.max(x)

vector = numba.float64[::1]
function, _ = grad(f, (0, 1)).staged([vector, vector, numba.int64])
print(to_text(function))
print(to_text(pipeline.run(pipeline.for_cpu(256), function)))
"""


def test_the_printed_derivative_does_not_depend_on_the_hash_seed():
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", PRINT_A_DERIVATIVE], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in ("1", "2")
    )
    assert b"cache_load" in first
    assert first == second
