import ast
import linecache

import numpy as np
import pytest
from models import TIMES, P, misfit

from enzyme_numba import explain, grad, jacfwd, value_and_grad, vmap
from enzyme_numba.ir import ops
from enzyme_numba.ir.core import InvalidIR
from enzyme_numba.ir.parser import parse


def two_loops(x, start):
    total = 0.0
    for i in range(len(x)):
        total += np.exp(x[i])
    level = start
    for i in range(len(x)):
        level = np.sin(level * x[i])
    return total + level


def line_of(entry):
    return linecache.getline(*entry.location).strip()


def test_it_reports_source_ir_caches_and_lanes():
    report = explain(two_loops, np.ones(1000), start=0.5)
    assert ast.parse(report.source).body[0].args.args[1].arg == "start"
    assert "level = np.sin(level * x[i])" in report.source
    assert parse(report.ir()).body.find(ops.CacheAlloc)
    assert "lanes=" in report.ir("vectorise")
    assert "cache_alloc" not in report.ir(0)
    assert {(cache.bytes, cache.count) for cache in report.caches} == {(8000, 1)}
    assert "for i in range(len(x)):" in {line_of(x) for x in report.caches}
    verdicts = " ".join(loop.verdict for loop in report.loops)
    assert "runs in" in verdicts
    assert "needs a value from the one before" in verdicts
    assert "8,000 bytes of f64" in str(report)


def test_a_tape_whose_size_depends_on_data_is_measured():
    def shrink(x):
        while x[0] > 1:
            x[0] = x[0] ** 0.99 - 0.001
        return x[0]

    x = np.array([50.0])
    few, many = (sum(c.bytes for c in explain(shrink, start).caches) for start in (x / 49.9, x))
    assert 0 < few < many
    assert x[0] == 50


def test_equal_requests_share_code_and_others_do_not():
    requests = [
        lambda: grad(misfit),
        lambda: grad(misfit, 1),
        lambda: grad(misfit, (0,)),
        lambda: grad(misfit, has_aux=True),
        lambda: grad(misfit, strong_zero=False),
        lambda: grad(misfit, parallel=True),
        lambda: grad(misfit, nogil=True),
        lambda: grad(misfit, error_model="numpy"),
        lambda: grad(misfit, post_passes=[line_of]),
        lambda: value_and_grad(misfit),
        lambda: jacfwd(misfit),
        lambda: vmap(misfit),
        lambda: vmap(misfit, (0, None)),
    ]
    assert all(request() is request() for request in requests)
    assert len({request() for request in requests}) == len(requests)


def test_passes_of_the_users_own_run_and_are_verified():
    def swap_sine_and_cosine(function):
        for op in function.body.find(ops.Apply):
            op.name = {"sin": "cos", "cos": "sin"}.get(op.name, op.name)
        return function

    def drop_everything(function):
        function.body.ops.clear()
        return function

    swapped = grad(lambda x: np.sin(x), post_passes=[swap_sine_and_cosine])
    assert swapped(1.0) == pytest.approx(np.sin(1.0))
    with pytest.raises(InvalidIR, match="after the pass `drop_everything`"):
        grad(misfit, post_passes=[drop_everything])(P, TIMES)
