"""Times the gradients of the programs in `programs/` against Numba's value alone.

    python benchmarks/coverage_cost.py [NAME ...]

Each program runs in a process of its own, on one thread, at two sizes a factor of ten apart.
"""

import copy
import os
import re
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

os.environ.update(NUMBA_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import numba
import numpy as np
from programs import PROGRAMS

from enzyme_numba import value_and_grad


def least_time(function, args, repeats):
    times = []
    for _ in range(repeats):
        given = copy.deepcopy(args)
        start = time.process_time()
        function(*given)
        times.append(time.process_time() - start)
    return min(times)


def kilobytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def measure(place):
    """For each size: the value's time, the gradient's, and the megabytes that the gradient adds."""
    program = PROGRAMS[place]
    function, found = program.function, []
    value = function if numba.extending.is_jitted(function) else numba.njit(function)
    gradient = value_and_grad(function, program.argnums)
    for scale, repeats in ((1, 7), (10, 3)):
        args = program.large(np.random.default_rng(0), scale)
        alone = least_time(value, args, repeats)
        gradient.compile(tuple(map(numba.typeof, args)))
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        before = kilobytes("VmRSS")
        found.append(
            (alone, least_time(gradient, args, repeats), (kilobytes("VmHWM") - before) / 1024)
        )
    return found


def main(names):
    places = [k for k, program in enumerate(PROGRAMS) if program.name in names or not names]
    print("| program | value, ms | gradient / value | MB | at 10x: ms | gradient / value | MB |")
    print("| --- |" + " --: |" * 6)
    ratios = []
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for place, (small, large) in zip(places, pool.map(measure, places)):
            ratios.append((small[1] / small[0], large[1] / large[0]))
            cells = (f"{1e3 * a:.0f} | {g / a:.1f} | {mb:.0f}" for a, g, mb in (small, large))
            print(f"| `{PROGRAMS[place].name}` | {' | '.join(cells)} |", flush=True)
    means = (f"| {statistics.geometric_mean(column):.1f} |" for column in zip(*ratios))
    print(f"| geometric mean | {' | '.join(means)} |")


if __name__ == "__main__":
    main(sys.argv[1:])
