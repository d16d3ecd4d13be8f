"""One contender on one problem, in a process of its own."""

import importlib
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import problems

SAMPLES = 4096  # Elements of each result that are compared.
SECONDS, FEWEST_RUNS = 0.15, 5


class Job(NamedTuple):
    run: Callable  # Returns the value and the gradients, once they are there.
    prepare: Callable  # Not timed.
    to_host: Callable
    release: Callable = lambda: None


_jobs: dict[str, Job] = {}


def warm_up(module, name, toy):
    """Compile, and return samples of each job's results."""
    _jobs.update(importlib.import_module(module).jobs(name, problems.make(name, toy)))
    samples = {}
    for label, job in _jobs.items():
        job.prepare()
        results = (job.to_host(x).ravel() for x in job.run())
        samples[label] = [x[:: x.size // SAMPLES | 1].copy() for x in results]
        job.release()
    return samples


def medians(toy):
    found = {}
    for label, job in _jobs.items():
        times = []
        while len(times) < (1 if toy else FEWEST_RUNS) or (sum(times) < SECONDS and not toy):
            job.prepare()
            start = time.perf_counter()
            job.run()
            times.append(time.perf_counter() - start)
            if len(times) == 200:
                break
        found[label] = statistics.median(times)
        job.release()
    return found
