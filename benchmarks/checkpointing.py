"""Time and peak memory of the gradient of the race's `wave2d`, whose full tape is 40 GB.

python benchmarks/checkpointing.py [--size 1000] [--steps 5000] [--limits default 2e9]
"""

import argparse
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from numba import njit

from enzyme_numba import jvp, value_and_grad

sys.path.insert(0, str(Path(__file__).parent / "race"))
from workloads import wave2d, wave2d_inputs


def inputs(size, steps):
    rng = np.random.default_rng(0)
    return wave2d_inputs(rng, size, steps), rng.normal(size=(size, size))


def timed(f, *args):
    start = time.perf_counter()
    return f(*args), time.perf_counter() - start


def reference(size, steps):
    """Numba's time for the value, and the derivative in one direction by forward mode."""
    args, direction = inputs(size, steps)
    value = njit(wave2d)
    value(*inputs(8, 2)[0])
    return timed(value, *args)[1], jvp(wave2d, args, (direction, None, None, None, None))[1]


def gradient(size, steps, limit):
    """The first call also compiles the ordinary version and the checkpointed one."""
    args, direction = inputs(size, steps)
    derivative = value_and_grad(wave2d, tape_limit=limit)
    _, first = timed(derivative, *args)
    (_, found), second = timed(derivative, *args)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return first, second, peak, np.sum(found * direction)


def in_a_new_process(f, *args):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(f, *args).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1000)
    parser.add_argument("--steps", type=int, default=5000)
    parser.add_argument("--limits", nargs="+", default=["default", "2e9"])
    options = parser.parse_args()
    value_time, slope = in_a_new_process(reference, options.size, options.steps)
    print(f"Numba's value takes {value_time:.1f} s.\n")
    print("| `tape_limit` | First call | Later calls | Peak of the process | Against `jvp` |")
    print("| --- | --- | --- | --- | --- |")
    for name in options.limits:
        limit = None if name == "default" else float(name)
        first, second, peak, found = in_a_new_process(gradient, options.size, options.steps, limit)
        error = abs(found / slope - 1)
        row = f"| {name} | {first:.1f} s | {second:.1f} s | {peak / 1e9:.2f} GB | {error:.0e} |"
        print(row, flush=True)


if __name__ == "__main__":
    main()
