import pytest
from rewriting import assert_same_behaviour, depth, numbers, run_passes

from enzyme_numba.ir import ops
from enzyme_numba.ir.parser import parse
from enzyme_numba.passes.dead_code import remove_dead_code
from enzyme_numba.passes.scratch import privatise_scratch

FILL = "store %scratch, [%j], %v"
CASES = {
    "filled, then read": {},
    "partly filled": {"filled": "%i"},
    "filled under a condition": {"fill": f"%c = lt %v, 0.0\nif %c {{\n{FILL}\n}} {{\n}}"},
    "read before it is filled": {"fill": f"%old = load %scratch, [%j]\n{FILL}"},
    "read ahead while filling": {
        "fill": f"{FILL}\n%w = load %scratch, [2]\nstore %x, [%i, %j], %w"
    },
    "read after the loop": {"after": "%last = load %scratch, [0]\nstore %x, [0, 0], %last"},
}


def program(filled="%n", fill=FILL, after=""):
    return parse(f"""
        func @f(%x: f64[:, ::1], %n: i64) {{
          %scratch = alloc f64, [%n], zeroed=true
          %sum = for [], %n (%i: i64) {{
            for [], {filled} (%j: i64) {{
              %v = load %x, [%i, %j]
              {fill}
            }}
            %term = load %scratch, [2]
            yield %term
          }}
          {after}
          return %sum
        }}""")


@pytest.mark.parametrize("name", CASES)
def test_scratch_becomes_private_only_if_no_iteration_sees_anothers(name):
    before = program(**CASES[name])
    after = run_passes(before, privatise_scratch, remove_dead_code)
    assert depth(*after.body.find(ops.Alloc)) == (name == "filled, then read")
    assert_same_behaviour(before, after, (numbers(4, 4), 4))
