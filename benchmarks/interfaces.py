"""Times each way to ask for a value or a derivative, from Python and from inside `@njit`.

    python benchmarks/interfaces.py [--calls] [NAME ...]

A scalar and a tiny array give the cost of a call, in microseconds. A large loop gives a multiple of
Numba's time for the value (`vmap` has four items). From Python, each call also makes its
derivative, as in `grad(f)(x)`, unless it is written `f.grad(x)`. With `--calls`, the table counts
the functions that Python enters, compiled ones included, which does not depend on the machine.
"""

import argparse
import cProfile
import math
import os
import time
from typing import NamedTuple

os.environ.update(NUMBA_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import numpy as np
from numba import njit

import enzyme_numba
from enzyme_numba import enzyme_jit

_LEAST_SECONDS = 0.05

# Each is one number, so that a compiled loop cannot drop the call.
_FORMS = {
    "numba": "plain(x, data)",
    "value": "f(x, data)",
    "f.grad": "f.grad(x, data){first}",
    "grad": "grad(f)(x, data){first}",
    "value_and_grad": "value_and_grad(f)(x, data)[1]{first}",
    "jvp": "jvp(f, (x, data), (v, None))[1]",
    "vjp": "vjp(f, x, data)[1](1.0)[0]{first}",
    "jacobian": "jacobian(f)(x, data){first}",
    "hessian": "hessian(f)(x, data){corner}",
    "hvp": "hvp(f)(x, v, data){first}",
    "vmap": "vmap(f, (0, None))(batch, data)[0]",
    "autodiff_forward": "autodiff(Forward, f)(Duplicated(x, v), data)",
    "autodiff_reverse": "autodiff(Reverse, f)({active}, data){found}",
}
_LOOP = """
def repeat(count, xs, v, shadow, batches, data):
    total = 0.0
    for k in range(count):
        x, batch = xs[k & 1], batches[k & 1]
        {statement}
    return total
"""
_SCALAR = {"first": "", "corner": "", "active": "Active(x)", "found": "[0]"}
_ARRAY = {"first": "[0]", "corner": "[0, 0]", "active": "Duplicated(x, shadow)", "found": " == ()"}


def scalar(x, data):
    return math.sin(x) * x + data


def tiny(x, data):
    return np.sum(data * x * x)


def decay_misfit(x, data):
    total = 0.0
    for i in range(data.size):
        t = i / data.size
        total += (x[0] * math.exp(-x[1] * t) + x[2] * math.sin(x[3] * t) - data[i]) ** 2
    return total


class Problem(NamedTuple):
    function: object
    x: object
    data: object  # Integers, so that `vjp` leaves it out.

    def loop(self, form, in_jit):
        """A function that makes so many calls."""
        spelling = _ARRAY if np.ndim(self.x) else _SCALAR
        statement = form.format(**spelling)
        names = vars(enzyme_numba) | {"f": enzyme_jit(self.function), "plain": njit(self.function)}
        exec(_LOOP.format(statement=f"total += {statement}"), names)
        repeat = njit(names["repeat"]) if in_jit else names["repeat"]
        xs = self.x, self.x * 1.5  # Two in turn, so that nothing is hoisted.
        batches = tuple(np.array([x] * 4) for x in xs)
        return lambda count: repeat(count, xs, self.x * 0.5, self.x * 0.0, batches, self.data)


def seconds_per_call(loop):
    def timed(count):
        start = time.perf_counter()
        loop(count)
        return time.perf_counter() - start

    loop(2)
    count = 1
    while timed(count) < _LEAST_SECONDS and count < 1 << 30:
        count *= 4
    return min(timed(count) for _ in range(5)) / count


def python_calls(loop):
    def counted(count):
        profile = cProfile.Profile(builtins=False)
        profile.runcall(loop, count)
        return sum(entry.callcount for entry in profile.getstats())

    loop(2)
    return counted(2) - counted(1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(_FORMS))
    parser.add_argument("--calls", action="store_true", help="count, and do not time")
    options = parser.parse_args()
    if unknown := set(options.names) - _FORMS.keys():
        parser.error(f"there is no {min(unknown)!r}")
    forms = {name: _FORMS[name] for name in options.names or _FORMS}
    small = [Problem(scalar, 0.7, 2), Problem(tiny, np.array([1.0, 2.0, 3.0]), np.arange(3))]
    if options.calls:
        print("| | scalar | tiny array |\n| --- | --: | --: |")
        for name, form in forms.items():
            counts = (python_calls(problem.loop(form, False)) for problem in small)
            print(f"| `{name}` | {' | '.join(map(str, counts))} |", flush=True)
        return

    observed = np.random.default_rng(0).poisson(3, 1_000_000)
    large = Problem(decay_misfit, np.array([3.0, 0.5, 1.0, 20.0]), observed)
    unit = seconds_per_call(large.loop(_FORMS["numba"], False))
    print(
        "| | scalar, us | in `@njit` | tiny array, us | in `@njit` | large / Numba | in `@njit` |"
    )
    print("| --- |" + " --: |" * 6)
    for name, form in forms.items():
        cells = [
            f"{seconds_per_call(problem.loop(form, in_jit)) / scale:.3g}"
            for problem, scale in zip([*small, large], [1e-6, 1e-6, unit])
            for in_jit in (False, True)
        ]
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
