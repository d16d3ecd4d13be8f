"""Every function of NumPy and `math` that Numba supports is differentiated or refused."""

import runpy
from pathlib import Path

import pytest
from library.calls import DIFFERENTIATED, NO_DERIVATIVE, REFUSED, subjects
from library.harness import check, inputs, namespace, results_of
from numba import config, types
from numba.core.registry import cpu_target

from enzyme_numba import UnsupportedError, jvp

ROOT = Path(__file__).parents[2]
MODULES = [
    *["math", "cmath", "random", "np", "np.fft", "np.linalg", "np.random"],
    *["np.lib.stride_tricks", "np.polynomial.polynomial", "np.polynomial.polyutils"],
]
ROWS_AT_ONCE = 8


@pytest.fixture(autouse=True)
def unoptimised(monkeypatch):
    """Each derivative here runs a few times on a few numbers."""
    monkeypatch.setattr(config, "OPT", type(config.OPT)(0))


def _resolve(name):
    return eval(name, namespace())


def _supported_by_numba():
    cpu_target.target_context.refresh()
    cpu_target.typing_context.refresh()
    names = (f"{m}.{name}" for m in MODULES for name in dir(_resolve(m)) if name[0] != "_")
    found = {_resolve(name): name for name in names if callable(_resolve(name))}
    found = {f: name for f, name in found.items() if name != "np.row_stack"}  # An old `vstack`.
    lookup = cpu_target.typing_context._lookup_global
    return {f: name for f, name in found.items() if isinstance(lookup(f), types.Function)}


def test_the_table_forgets_no_function():
    constant = {f"{m}.{name}" for m, names in NO_DERIVATIVE.items() for name in names.split()}
    listed = set(map(_resolve, subjects(DIFFERENTIATED) | subjects(REFUSED) | constant))
    assert sorted(name for f, name in _supported_by_numba().items() if f not in listed) == []


def test_nine_functions_in_ten_are_differentiated():
    done, refused = subjects(DIFFERENTIATED), subjects(REFUSED)
    assert len(done - refused) >= 0.9 * len(done | refused)


@pytest.mark.parametrize(
    "rows",
    [
        pytest.param(rows[start : start + ROWS_AT_ONCE], id=rows[start])
        for rows in DIFFERENTIATED.values()
        for start in range(0, len(rows), ROWS_AT_ONCE)
    ],
)
def test_values_and_derivatives(rows):
    check(rows)


@pytest.mark.parametrize("row", [row for rows in REFUSED.values() for row in rows])
def test_refusal(row):
    with pytest.raises(UnsupportedError, match="cannot differentiate"):
        jvp(results_of([row]), inputs(), inputs())


def test_integers_and_booleans_made_from_active_data_pass_through():
    tests = "np.argmax(x) + np.count_nonzero(x) + np.isclose(s, t) + np.searchsorted(x, s)"
    check([f"({tests}) * x", "np.signbit(x - 0.5) * x", "math.floor(9 * s) * t"])


def test_the_docs_are_current():
    page = runpy.run_path(ROOT / "tools/list_functions.py")["page"]()
    assert page == (ROOT / "docs/functions.md").read_text(), "run tools/list_functions.py"
