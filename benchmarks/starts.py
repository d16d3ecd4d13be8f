"""The first call of each race workload in a new process, cold and from the disk cache.

Ours gives the value and the gradient, and Numba's the value alone. Imports are timed apart.
"""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from numba import njit
from race.workloads import WORKLOADS


def first_call(contestant: str, name: str) -> None:
    """Prints the seconds for our import and for the call, and how much came from the disk."""
    workload = WORKLOADS[name]
    args = workload.inputs(np.random.default_rng(0), *workload.small)
    start = time.perf_counter()
    if contestant == "ours":
        from enzyme_numba import value_and_grad

        imported = time.perf_counter()
        function = value_and_grad(workload.function, workload.argnums, cache=True)
    else:
        imported = start
        function = njit(workload.function, cache=True)
    function(*args)
    print(imported - start, time.perf_counter() - imported, len(function.stats.cache_hits))


def in_new_process(contestant: str, name: str, folder: str, hits: int) -> tuple[float, float]:
    command = [sys.executable, str(Path(__file__).resolve()), "--child", contestant, name]
    # An installed package has its bytecode, and so must a clone.
    variables = os.environ | {"NUMBA_CACHE_DIR": folder, "PYTHONDONTWRITEBYTECODE": ""}
    output = subprocess.check_output(command, env=variables)
    importing, calling, found = map(float, output.split())
    assert found == hits, f"{contestant}: {found:.0f} cache hits for {name}"
    return importing, calling


def starts(contestant: str, name: str, repeats: int) -> tuple[float, float, float]:
    """Seconds for the cold call, and the least for the cached call and for the import."""
    with tempfile.TemporaryDirectory() as folder:
        _, cold = in_new_process(contestant, name, folder, hits=0)
        imports, calls = zip(*(in_new_process(contestant, name, folder, 1) for _ in range(repeats)))
    return cold, min(calls), min(imports)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(WORKLOADS), help="workloads")
    parser.add_argument("--repeats", type=int, default=3, help="of each cached start")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        first_call(options.child, *options.names)
        return
    titles = "cold", "Numba", "ratio", "cached", "Numba", "ratio", "import"
    print(f"{'seconds':15}", *(f"{title:>8}" for title in titles))
    rows = []
    for name in options.names:
        cold, cached, importing = starts("ours", name, options.repeats)
        its_cold, its_cached, _ = starts("numba", name, options.repeats)
        rows.append(
            (cold, its_cold, cold / its_cold, cached, its_cached, cached / its_cached, importing)
        )
        print(f"{name:15}", *(f"{x:8.3f}" for x in rows[-1]), flush=True)
    for title, summary in ("geometric mean", statistics.geometric_mean), ("worst", max):
        print(f"{title:15}", *(f"{summary(column):8.3f}" for column in zip(*rows)))
    print("targets: cold at most 2.5 times Numba's and 5 s; cached no slower than Numba's")


if __name__ == "__main__":
    main()
