"""Run the GPU tests, then time six gradients against their own kernels, JAX and PyTorch.

python benchmarks/gpu/run.py
python benchmarks/gpu/run.py --toy    # in the simulator, to try the command itself
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import geometric_mean

import contender
import numpy as np
from problems import NAMES

TESTS = Path(__file__).resolve().parents[2] / "tests" / "gpu"
TOLERANCE = 2e-3  # Relative, in norm. Sums of millions of float32 terms come in any order.


def require_agreement(name, samples):
    ours = samples["gradient"]
    for label, theirs in samples.items():
        for k, (x, y) in enumerate(zip(ours, theirs)):
            error = np.linalg.norm(x - y) / np.linalg.norm(y)
            assert error < TOLERANCE, f"{name}: result {k} differs from {label}'s by {error:.1e}"


def measure(names, modules, toy):
    """Everything compiles at once, and is then timed alone."""
    spawn = multiprocessing.get_context("spawn")
    for group in [[name] for name in names] if toy else [names]:
        workers = {
            (name, module): ProcessPoolExecutor(1, spawn) for name in group for module in modules
        }
        started = {
            key: x.submit(contender.warm_up, key[1], key[0], toy) for key, x in workers.items()
        }
        samples = {key: job.result() for key, job in started.items()}
        for name in group:
            require_agreement(
                name, {k: x for module in modules for k, x in samples[name, module].items()}
            )
            times = {}
            for module in modules:
                with workers[name, module] as worker:
                    times |= worker.submit(contender.medians, toy).result()
            yield name, times


def report(rows):
    print("| Problem | Kernel, ms | Gradient, ms | Ratio | JAX, ms | PyTorch, ms | Speed-up |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    ratios, speed_ups = [], []
    for name, times in rows:
        jax, *torch = (times.get(peer, np.inf) for peer in ("jax", "torch", "torch.compile"))
        ratios.append(times["gradient"] / times["primal"])
        speed_ups.append(min(jax, *torch) / (times["gradient"] + times.get("clearing", 0)))
        own = f"{times['primal'] * 1e3:.2f} | {times['gradient'] * 1e3:.2f} | {ratios[-1]:.2f}"
        peers = f"{jax * 1e3:.2f} | {min(torch) * 1e3:.2f} | {speed_ups[-1]:.2f}"
        print(f"| {name} | {own} | {peers} |", flush=True)
    ratio, speed_up = map(geometric_mean, (ratios, speed_ups))
    print(f"| Geometric mean | | | {ratio:.2f} | | | {speed_up:.2f} |")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--toy", action="store_true", help="tiny sizes, in the simulator")
    parser.add_argument("--no-tests", action="store_true")
    parser.add_argument("--peers", nargs="*", choices=["jax", "torch"], default=["jax", "torch"])
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
    options = parser.parse_args()
    os.environ["NUMBA_ENABLE_CUDASIM"] = str(int(options.toy))
    if not options.no_tests:
        subprocess.run([sys.executable, "-m", "pytest", "-q", "-n", "auto", TESTS], check=True)
    modules = ["ours", *(f"peer_{peer}" for peer in options.peers)]
    report(measure(options.only, modules, options.toy))


if __name__ == "__main__":
    main()
