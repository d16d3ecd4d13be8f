import pytest

from enzyme_numba.differentiate.partials import PARTIALS

from .check import Mismatch, check, modes_for
from .programs import generate
from .shrink import shrink


@pytest.mark.parametrize("seed", range(10))
def test_derivatives_agree_with_dual_numbers(seed):
    assert check(generate(seed), seed, modes_for(seed)) > 0


def test_a_wrong_rule_is_caught(monkeypatch):
    monkeypatch.setitem(PARTIALS, "tanh", (lambda x, z: 1.000001 - z * z,))
    source = "def f(x, y, m, s, w, where, k): return np.sum(np.tanh(m)) + np.tanh(s + x[0] + y[0])"
    with pytest.raises(Mismatch, match="wrong du"):
        check(source, 0, ["reverse"])


def test_shrinking_keeps_only_what_the_failure_needs():
    source = "def f(x):\n  t = 1\n  for i in x:\n    t += sin(2 * culprit(i))\n  return t"
    assert shrink(source, lambda text: "culprit" in text) == "def f(x):\n    t += culprit(i)"
