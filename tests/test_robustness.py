"""Short errors, threads, `fork`, Ctrl-C, and the limits on the size of a program."""

import math
import os
import signal
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numba import njit
from numba.core import event

from enzyme_numba import UnsupportedError, grad, jvp
from enzyme_numba.frontend import limits
from enzyme_numba.passes import outline

X = np.linspace(0.1, 0.9, 4)


def squares(x):
    return np.sum(x * x)


def imports(x):
    import cmath  # noqa: F401

    return x


def function_of(source):
    namespace = {"math": math, "njit": njit}
    exec(source, namespace)
    return namespace["f"]


BAD_CALLS = {
    "array of floats": lambda: grad(squares)(np.arange(3)),
    "one real floating-point result": lambda: grad(lambda x: x)(X),
    "with respect to `x`": lambda: grad(squares)({}),
    "IMPORT_NAME": lambda: grad(imports)(1.0),
    "argnums is None": lambda: grad(squares, None),
    "error_model is": lambda: grad(squares, error_model="c"),
    "has no type for": lambda: jvp(squares, (object(),), (1.0,)),
    "nopython mode": lambda: grad(lambda x: x.no_such_field)(1.0),
}


@pytest.mark.parametrize("complaint", BAD_CALLS)
def test_a_mistake_is_reported_without_the_compilers_frames(complaint):
    with pytest.raises(Exception, match=complaint) as raised:
        BAD_CALLS[complaint]()
    assert len(traceback.extract_tb(raised.value.__traceback__)) < 9


def test_an_error_in_a_users_pass_keeps_its_frame():
    def broken(function):
        raise TypeError

    with pytest.raises(TypeError) as raised:
        grad(lambda x: x, post_passes=[broken])(1.0)
    assert raised.traceback[-1].name == "broken"


def test_first_calls_from_many_threads():
    derivatives = [grad(lambda x: x * x * x), grad(lambda x: math.sin(x))]
    with ThreadPoolExecutor(8) as pool:
        found = pool.map(lambda k: derivatives[k % 2](2.0), range(8))
    assert list(found) == pytest.approx([12.0, math.cos(2.0)] * 4)


SHARES_THE_POOL = """
import os, threading
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from numba import njit, prange
from numba.core.compiler_lock import global_compiler_lock
from enzyme_numba import grad

def f(x):
    total = 0.0
    for i in prange(len(x)):
        total += x[i] * x[i] * x[i]
    return total

x, slopes = np.arange(500_000.0), grad(f, parallel=True)

def is_right(_=None):
    return np.array_equal(slopes(x), 3 * x * x)

@njit(parallel=True)
def from_prange(x):
    total = 0.0
    for i in prange(4):
        total += slopes(x)[i]
    return total

assert is_right()
if os.environ["NUMBA_THREADING_LAYER"] == "workqueue":
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(100)))
    assert from_prange(x) == 42.0

def compile_for_a_while():
    with global_compiler_lock:
        started.set()
        threading.Event().wait(0.2)

started = threading.Event()
threading.Thread(target=compile_for_a_while).start()
started.wait()
if (child := os.fork()) == 0:
    import signal
    signal.alarm(60)
    os._exit(not (is_right() and grad(lambda x: x * x)(3.0) == 6.0))
assert os.waitpid(child, 0)[1] == 0 and is_right()
"""


@pytest.mark.parametrize("layer", ["workqueue", "omp"])
def test_threads_prange_and_fork_share_the_pool(layer):
    pytest.importorskip(
        f"numba.np.ufunc.{'omppool' if layer == 'omp' else layer}", exc_type=ImportError
    )
    environment = os.environ | {"NUMBA_THREADING_LAYER": layer, "NUMBA_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", SHARES_THE_POOL], env=environment, check=True)


class CtrlC(event.Listener):
    """Is pressed as Numba takes one of its locks for the given time."""

    def __init__(self, moment):
        self.moment = moment

    def on_start(self, _):
        self.moment -= 1
        if self.moment == 0:
            signal.raise_signal(signal.SIGINT)

    def on_end(self, _):
        pass


@pytest.mark.parametrize(
    ("lock", "moment"), [("compiler", 1), ("compiler", 3), ("llvm", 1), ("llvm", 100)]
)
def test_the_call_after_ctrl_c_is_right(lock, moment):
    derivative, handler = grad(lambda x: x * math.exp(x)), signal.default_int_handler
    previous = signal.signal(signal.SIGINT, handler)  # A job in the background ignores it.
    with (
        pytest.raises(KeyboardInterrupt),
        event.install_listener(f"numba:{lock}_lock", CtrlC(moment)),
    ):
        derivative(1.0)
    assert signal.signal(signal.SIGINT, previous) is handler
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(derivative, 1.0).result() == pytest.approx(2 * math.e)


def test_a_function_that_is_cut_into_pieces_keeps_its_arrays_iterators_and_errors(monkeypatch):
    def f(x, last):
        y, total = x * x, 0.0
        for k in {1, 2}:
            total += y[k]
        for k in range(last):
            total += y[k] * x[k]
        return total

    monkeypatch.setattr(outline, "_CROWDED", 8)
    monkeypatch.setattr(outline, "_PER_PIECE", 4)
    with pytest.raises(IndexError):
        grad(f)(X, 5)
    assert np.allclose(grad(f)(X, 4), 3 * X**2 + 2 * X * [0, 1, 1, 0])
    assert "enzyme_numba.body.9" in "".join(grad(f).inspect_llvm().values())


def helpers(depth, call):
    lines = [f"@njit\ndef h{k}(x):\n    return {call.format(f'h{k + 1}')}" for k in range(depth)]
    return function_of("\n".join([*lines, f"h{depth} = njit(lambda x: x * x)", "f = h0"]))


def early_returns(count):
    tests = "".join(f"    if x < {k}:\n        return {k} * x\n" for k in range(count))
    return function_of(f"def f(x):\n{tests}    return x")


def test_deep_helpers_and_branches_do_not_overflow_pythons_stack():
    limit = sys.getrecursionlimit()
    assert grad(helpers(60, "{}(x)"))(3.0) == 6.0
    assert grad(early_returns(150))(139.5) == 140.0
    assert sys.getrecursionlimit() == limit


def test_helpers_that_double_at_each_level_are_refused_before_they_are_inlined():
    with pytest.raises(UnsupportedError, match=r"`h0` has [0-9,]+ operations"):
        grad(helpers(30, "{0}({0}(x))"))(1.0)


def test_nesting_past_the_limits_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "DEEPEST_HELPERS", 4)
    monkeypatch.setattr(limits, "DEEPEST_BLOCKS", 6)
    with pytest.raises(UnsupportedError, match="more than 4 helpers deep"):
        grad(helpers(5, "{}(x)"))(1.0)
    with pytest.raises(UnsupportedError, match="nested more than 6 deep"):
        grad(early_returns(8))(1.0)
