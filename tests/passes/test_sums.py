import pytest
from rewriting import assert_same_behaviour, numbers, run_passes

from enzyme_numba.ir import ops
from enzyme_numba.ir.parser import parse
from enzyme_numba.passes.sums import isolate_sums

SUMS = {
    "plain": "%next = add %total, %v",
    "subtracting": "%next = sub %total, %v",
    "selected": "%c = lt %v, 0.0\n%more = add %v, %total\n%next = select %c, %more, %total",
    "in a branch": """%c = lt %v, 0.0
        %next = if %c {
          %more = add %total, %v
          yield %more
        } {
          yield %total
        }""",
    "in an inner loop": """%next = for [%total], %i (%j: i64, %inner: f64) {
          %more = add %inner, %v
          yield %more
        }""",
}
NOT_SUMS = {
    "negated": "%next = sub %v, %total",
    "doubled": "%next = add %total, %total",
    "scaled": "%half = mul %total, 0.5\n%next = add %half, %v",
    "stored": "%next = add %total, %v\nstore %x, [%i], %next",
    "tested": "%c = lt %total, 0.0\n%more = add %total, %v\n%next = select %c, %more, %total",
    "reset": "%c = lt %v, 0.0\n%more = add %total, %v\n%next = select %c, %more, 0.0",
    "compensated": """%more = add %total, %v
        %added = sub %more, %total
        %next = add %more, %added""",
}


@pytest.mark.parametrize("name", SUMS | NOT_SUMS)
def test_a_carried_value_becomes_a_term_only_if_it_is_just_added_to(name):
    before = parse(f"""
        func @f(%x: f64[::1], %n: i64) {{
          %result = for [0.25], %n (%i: i64, %total: f64) {{
            %v = load %x, [%i]
            {(SUMS | NOT_SUMS)[name]}
            yield %next
          }}
          return %result
        }}""")
    after = run_passes(before, isolate_sums)
    assert any(loop.carried for loop in after.body.find(ops.For)) == (name in NOT_SUMS)
    assert_same_behaviour(before, after, (numbers(9), 9), (numbers(9), 0))
