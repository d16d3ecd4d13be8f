"""How compile time grows with the size of a function: `python benchmarks/compile_growth.py`.

Prints the processor time of a gradient's first call, for a small and a large program of each kind.
"""

import math
import sys
import time
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from enzyme_numba import grad


def straight(statements: int) -> str:
    steps = (f"    s = math.sin(s) * x[{k % 8}] + {k + 1}.0 / 4096\n" for k in range(statements))
    return f"def f(x):\n    s = x[0]\n{''.join(steps)}    return s"


def branching(statements: int) -> str:
    """Of every ten statements, one is a loop and two are branches."""
    step = """
    t = x[{k} % 8] * s
    for i in range(len(x)):
        u = x[i] * t + {k}.0 / 4096
        if u > 0.5:
            u = u * u / 4
        s += u / 8
    s = math.sin(s)
    if s < t:
        s = s * t
    s = s + t / 2"""
    steps = (step.format(k=k) for k in range(statements // 10))
    return f"def f(x):\n    s = x[0]{''.join(steps)}\n    return s"


def updating(statements: int) -> str:
    steps = (f"    y[{k % 8}] = y[{k * 3 % 7}] * x[{k % 8}] + {k}.0\n" for k in range(statements))
    return f"def f(x):\n    y = x.copy()\n{''.join(steps)}    return y.sum()"


def nested(calls: int) -> str:
    """Each helper calls the next twice, until the last has been called this often."""
    depth = calls.bit_length() - 1
    helper = "@njit\ndef h{k}(s, c):\n    return h{next}(h{next}(s, c), c)\n"
    helpers = "".join(helper.format(k=k, next=k + 1) for k in range(depth))
    last = f"@njit\ndef h{depth}(s, c):\n    return math.sin(s) + c\n"
    return f"{helpers}{last}def f(x):\n    return h0(x[0], x[1])"


def function_of(source: str) -> Any:
    namespace = {"math": math, "njit": numba.njit}
    exec(source, namespace)
    return namespace["f"]


def seconds(source: str) -> float:
    derivative, start = grad(function_of(source)), time.process_time()
    derivative(np.linspace(0.1, 0.9, 8))
    return time.process_time() - start


PROGRAMS: dict[Callable[[int], str], tuple[int, int]] = {
    straight: (200, 2000),
    updating: (200, 2000),
    branching: (200, 2000),
    nested: (512, 4096),
}

if __name__ == "__main__":
    seconds(branching(10))  # Numba loads its registries.
    for program, sizes in PROGRAMS.items():
        if program.__name__ in sys.argv[1:] or not sys.argv[1:]:
            small, large = (seconds(program(size)) for size in sizes)
            print(
                f"{program.__name__:10} {sizes}: {small:.1f} s, {large:.1f} s, {large / small:.1f}x"
            )
