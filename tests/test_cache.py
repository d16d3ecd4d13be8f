"""`cache=True`, in new processes. Each costs seconds, so each checks many things."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numba
import numpy as np
import pytest

import enzyme_numba

START = """
import numpy as np
from numba import njit, prange
from enzyme_numba import *
from enzyme_numba import dispatch

compiled = []
stage = dispatch.Derivative.staged
dispatch.Derivative.staged = lambda self, *x: compiled.append(self.__name__) or stage(self, *x)
"""


def write(folder, **modules):
    for name, text in modules.items():
        (folder / f"{name}.py").write_text(START * (name == "main") + textwrap.dedent(text))


def run(folder, *args, **variables):
    packages = str(Path(enzyme_numba.__file__).parents[1])
    kept = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA_CACHE")}
    kept |= {"PYTHONPATH": packages, "XDG_CACHE_HOME": str(folder / "home")}
    done = subprocess.run(
        [sys.executable, "main.py", *args],
        cwd=folder,
        env=kept | {"NUMBA_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"} | variables,
        capture_output=True,
        text=True,
        timeout=300,
    )
    if done.returncode:
        pytest.fail(f"{done.returncode}: {done.stderr}", pytrace=False)
    return done.stdout.split()


def entries(folder):
    return sorted(folder.rglob("*.enzyme"))


REQUESTS = """
import sys
from collections import namedtuple

Point = namedtuple("Point", "x y")


class Negative(Exception):
    pass


@enzyme_jit(cache=True)
def cube(x, power=3):
    return x**power


@njit(cache=True)
def squares(x):
    out = np.empty(len(x))
    for i in range(len(x)):
        out[i] = x[i] * x[i]
    return out


def area(p):
    if p.x < 0:
        raise Negative("no area")
    return p.x * p.y


@njit(cache=True, parallel=True)
def threaded(x):
    total = 0.0
    for i in prange(len(x)):
        total += x[i] * x[i]
    return total


x = np.arange(3.0)
assert cube.grad(2.0) == 12 and grad(cube.grad)(2.0) == 12 and cube.hessian(2.0) == 12
assert jvp(cube, (2.0,), (1.0,)) == (8, 12) and hvp(cube)(2.0, 2.0) == 24
assert list(vmap(cube.grad)(x)) == [0, 3, 12]
assert autodiff(Reverse, cube)(Active(2.0)) == (12,)
assert (jacfwd(squares)(x) == np.diag(2 * x)).all()
assert vjp(cube, 2.0)[1](2.0) == (24,)
pullback = vjp(squares, x)[1]
assert list(pullback(x)[0]) == [0, 2, 8]
assert grad(threaded)(np.ones(50_000)).sum() == 100_000

gradient = grad(area, cache=True)(Point(2.0, 3.0))
assert gradient == (3, 2) and type(gradient) is Point
try:
    grad(area, cache=True)(Point(-2.0, 3.0))
except Negative:
    print(len(compiled))

if sys.argv[1:]:  # The reverse sweep for a new type has to fit the tape of loaded code.
    assert list(pullback(x.astype(np.float32))[0]) == [0, 2, 8]
"""


def test_every_request_is_loaded_in_the_next_process(tmp_path):
    write(tmp_path, main=REQUESTS)
    assert int(run(tmp_path)[0]) > 0
    assert run(tmp_path, "more")[0] == "0"


CALLERS = """
import sys


@njit(cache=True, parallel=True)
def threaded(x):
    total = 0.0
    for i in prange(len(x)):
        total += x[i] * x[i]
    return total


@enzyme_jit(cache=True, tape_limit=20_000)
def bounce(x, steps):
    for _ in range(steps):
        x = x - 1e-6 * x * x
    return x


@njit(cache=True)
def caller(x, steps):
    return grad(threaded)(np.ones(50_000))[0] * bounce.grad(x, steps)


if sys.argv[1] == "direct":
    grad(threaded)(np.ones(5))
    print(2 * bounce.grad(1.0, 100_000))
else:
    print(caller(1.0, 100_000))
print(len(compiled), len(caller.stats.cache_hits))
"""


def test_loaded_code_checkpoints_and_launches_threads_also_inside_a_cached_caller(tmp_path):
    write(tmp_path, main=CALLERS)
    value, _, _ = run(tmp_path, "direct")
    assert float(value) == pytest.approx(2 / 1.1**2, rel=1e-5)
    assert run(tmp_path, "caller") == [value, "0", "0"]
    assert run(tmp_path, "caller") == [value, "0", "1"]


HELPERS = """
import enum
from collections import namedtuple

import numpy as np
from numba import njit, types, vectorize
from numba.extending import overload, overload_method, register_jitable

from enzyme_numba import custom_jvp

SCALAR, ARRAY, TUPLE = 2.0, np.array([2.0]), (1, (2.0,))
Pair = namedtuple("Pair", "first second" if 2.0 == 2 else "second first")
Level = enum.IntEnum("Level", {"LOW": int(2.0)})
jitted = njit(lambda x: 2.0 * x)
ufunc = vectorize(lambda x: 2.0 * x)
jitable = register_jitable(lambda x: 2.0 * x)
with_default = njit(lambda x, factor=2.0: factor * x)
closure = (lambda factor: njit(lambda x: factor * x))(2.0)
overloaded = lambda x: None
overload(overloaded)(lambda x: lambda x: 2.0 * x)
overload_method(types.Float, "scaled")(lambda x: lambda x: 2.0 * x)
ruled = custom_jvp(lambda x: x)
ruled.defjvps(lambda tangent, value, x: 2.0 * tangent)
overridden = njit(lambda x: x)
custom_jvp(overridden, everywhere=True).defjvps(lambda tangent, value, x: 2.0 * tangent)
"""

USERS = """
import helpers
from helpers import ARRAY, TUPLE, Level, Pair, jitable, jitted

functions = [
    lambda x: helpers.SCALAR * x,
    lambda x: ARRAY[0] * x,
    lambda x: TUPLE[1][0] * x,
    lambda x: Pair(2 * x, 3 * x).first,
    lambda x: Level.LOW.value * x,
    lambda x: jitted(x),
    lambda x: helpers.ufunc(x),
    lambda x: jitable(x),
    lambda x: helpers.with_default(x),
    lambda x: helpers.closure(x),
    lambda x: helpers.overloaded(x),
    lambda x: x.scaled(),
    lambda x: helpers.ruled(x),
    lambda x: helpers.overridden(x),
]
print(*{grad(f, cache=True)(1.0) for f in functions}, len(compiled) // len(functions))
"""


def test_a_change_in_another_file_is_noticed(tmp_path):
    write(tmp_path, main=USERS, helpers=HELPERS)
    assert run(tmp_path, PYTHONDONTWRITEBYTECODE="1") == ["2.0", "1"]
    assert len(entries(tmp_path)) == 14
    write(tmp_path, helpers=HELPERS.replace("2.0", "3.0"))
    assert run(tmp_path, PYTHONDONTWRITEBYTECODE="1") == ["3.0", "1"]
    write(tmp_path, helpers=HELPERS)
    assert run(tmp_path, PYTHONHASHSEED="7") == ["2.0", "0"]
    assert len(entries(tmp_path)) == 28


VALUES = """
from helpers import scale


@enzyme_jit(cache=True, parallel=True)
def threaded(x):
    total = 0.0
    for i in prange(len(x)):
        total += scale(x[i])
    return total


def times(factor):
    return enzyme_jit("f8(f8)", cache=True)(lambda x: factor * x)


@enzyme_jit(cache=True)
def depth(x):
    return 0 if x < 1 else 1 + depth(int(x) - 1)


assert depth(3) == 3 and (not depth.stats.cache_hits or depth(3.0) == 3)
first, second = times(5.0), times(scale(1.0))
both = njit(lambda x: first(x) + second(x))
print(threaded(np.ones(50_000)), both(1.0))
print(*(len(f.stats.cache_hits) for f in (threaded, first, second)))
"""


def test_the_value_is_loaded_and_notices_a_change_in_another_file(tmp_path):
    helpers = "import numba; scale = numba.njit(lambda x: {} * x)".format
    write(tmp_path, main=VALUES, helpers=helpers(2.0))
    assert run(tmp_path) == ["100000.0", "7.0", "0", "0", "0"]
    assert run(tmp_path) == ["100000.0", "7.0", "1", "1", "1"]
    write(tmp_path, helpers=helpers(3.25))
    assert run(tmp_path) == ["162500.0", "8.25", "0", "1", "0"]


UNUSUAL = """
import ctypes, operator, sys
import numba, enzyme_numba
from numba import objmode
from numba.extending import overload, register_jitable
from enzyme_numba.disk import entries

SECOND = sys.argv[1] == "second"
LARGE, STRIDED = np.full(200_000, 2.0), np.full(4, 2.0)[::2]
POINTER = ctypes.CFUNCTYPE(ctypes.c_double)(lambda: 2.0)
SCALE = 3.0 if SECOND else 2.0
scaled = register_jitable(lambda x: SCALE * x)
plain = njit(lambda x: x)


class Unrelated(numba.types.Type):
    pass  # What a package teaches Numba about a type of its own leaves the cache on.


overload(operator.add)(lambda x, y: (lambda x, y: x) if isinstance(x, Unrelated) else None)


def through_python(x):
    with objmode(factor="float64"):
        factor = 2.0
    return factor * x


def from_disk(f, *args, expected=None, **options):
    derivative = grad(f, cache=True, **options)
    assert derivative(1.0, *args) == expected or expected is None
    derivative.forget()
    return bool(derivative.stats.cache_hits.pop(tuple(map(numba.typeof, (1.0, *args))), 0))


exec("typed_in = lambda x: 2 * x")
for f in (lambda x: LARGE[0] * x, lambda x: STRIDED[int(x)] * x, lambda x: POINTER() * x):
    assert not from_disk(f, expected=2)
assert not from_disk(through_python, expected=2) and not from_disk(typed_in, expected=2)

# Numba froze the helper with the old value, which a new process would not.
if not SECOND:
    njit(lambda x: scaled(x))(1.0)
    SCALE = 3.0
assert not from_disk(lambda x: scaled(x), expected=3.0 if SECOND else None)

f = lambda x: plain(x)
assert from_disk(f) == SECOND
if SECOND:
    assert not from_disk(f, strong_zero=False)
    for module in (numba, enzyme_numba):
        version, module.__version__ = module.__version__, "99"
        assert not from_disk(f)
        module.__version__ = version
    assert grad(f, cache=True)(1.0) == 1 and grad(f, cache=True).stats.cache_hits
    custom_jvp(plain, everywhere=True).defjvps(lambda tangent, value, x: 5 * tangent)
    assert grad(f, cache=True)(1.0) == 5


def bounce(x, steps):
    for _ in checkpointed(range(steps)):
        x = x * x
    return x


assert from_disk(bounce, 3, expected=8) == SECOND
if SECOND:
    entries.available_memory = lambda: 1 << 20  # Its snapshots were counted for more.
    assert not from_disk(bounce, 3, expected=8)
"""


def test_what_another_process_would_get_wrong_is_not_loaded(tmp_path):
    write(tmp_path, main=UNUSUAL)
    run(tmp_path, "first")
    run(tmp_path, "second")


TROUBLE = """
import os, shutil
from pathlib import Path

derivative = grad(lambda x: 2 * x, cache=True)


def compiles():
    derivative.forget()
    compiled.clear()
    assert derivative(1.0) == 2
    return bool(compiled)


grad(lambda x: x)(1.0)  # Forks share the cost of Numba's start.
children = []
for _ in range(8):
    if not (child := os.fork()):
        compiles()
        os._exit(0)
    children.append(child)
assert not any(os.waitpid(child, 0)[1] for child in children)
assert not compiles()

(entry,) = Path().rglob("*.enzyme")
whole = entry.read_bytes()
flipped = [whole[:k] + bytes([whole[k] ^ 1]) + whole[k + 1 :] for k in (0, len(whole) // 2)]
for damaged in (b"", whole[:-100], *flipped):
    entry.write_bytes(damaged)
    assert compiles() and not compiles()

entry.unlink()
entry.mkdir()  # It can be neither read nor replaced.
assert compiles() and compiles()

# Permissions do not bind root, so files stand in the way of both folders.
shutil.rmtree("__pycache__")
Path("__pycache__").touch()
assert compiles() and not compiles()
shutil.rmtree("home")
Path("home").touch()
assert compiles() and compiles()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it forks, and moves the user's cache folder")
def test_writers_at_once_damaged_files_and_folders_that_cannot_be_written(tmp_path):
    write(tmp_path, main=TROUBLE)
    run(tmp_path)


def test_a_private_copy_of_a_helper_does_not_stand_in_for_numbas(tmp_path, monkeypatch):
    """In this process no helper of Numba's is inlined, as happens anywhere to the large ones."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def f(x, numbers):
        return x * np.searchsorted(numbers, 2) * np.argsort(numbers)[1]

    numbers = np.arange(4, dtype=np.int16)
    assert enzyme_numba.grad(f, cache=True)(1.0, numbers) == 2 and entries(tmp_path)
    assert numba.njit(f, fastmath=False, error_model="python")(1.0, numbers) == 2


def test_our_own_source_and_the_cpu_are_part_of_the_key(tmp_path):
    write(tmp_path, main="print(grad(lambda x: 2 * x, cache=True)(1.0), len(compiled))")
    assert run(tmp_path) == ["2.0", "1"]
    assert run(tmp_path, NUMBA_CPU_NAME="generic") == ["2.0", "1"]
    copy = shutil.copytree(Path(enzyme_numba.__file__).parent, tmp_path / "enzyme_numba")
    with (copy / "errors.py").open("a") as source:
        source.write("# A change.\n")
    assert run(tmp_path) == ["2.0", "1"]
