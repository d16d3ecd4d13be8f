"""Checks the programs for a range of seeds, each in a process of its own, which may crash."""

import argparse
import gc
import multiprocessing
import sys
import traceback
from collections import Counter
from typing import NamedTuple

from .check import Mismatch, check, modes_for
from .coverage import passes_that_fire
from .programs import generate
from .shrink import shrink

_PATIENCE = 180  # Seconds for one program.


class Report(NamedTuple):
    fault: str | None  # What stays the same while a program is shrunk.
    details: str = ""
    compared: int = 0
    fired: dict | None = None


def _report(source, seed, modes):
    try:
        with passes_that_fire() as fired:
            return Report(None, compared=check(source, seed, modes), fired=fired)
    except Mismatch as error:
        return Report("mismatch", str(error))
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        return Report(f"{type(error).__name__} in {place.name}", traceback.format_exc(-6)[:3000])


def isolated(source, seed, modes):
    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(
        target=lambda: sender.send(_report(source, seed, modes))
    )
    process.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(_PATIENCE) else Report("no answer")
    except EOFError:
        return Report("crash")
    finally:
        process.kill()
        process.join()


def shrunk(source, seed, fault):
    modes = next(([m] for m in modes_for(seed) if isolated(source, seed, [m]).fault == fault), None)
    modes = modes or modes_for(seed)
    source = shrink(source, lambda variant: isolated(variant, seed, modes).fault == fault)
    return f"{source}\n{modes}: {isolated(source, seed, modes).details}"


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, nargs="?", default=1, help="how many seeds")
    parser.add_argument("--shrink", action="store_true", help="print each failure, made small")
    options = parser.parse_args()

    # Numba sets itself up on first use, which each process would otherwise do again.
    check(generate(0), 0, ["reverse"])
    gc.freeze()
    failures, compared, fired = 0, 0, Counter()
    for seed in range(options.first, options.first + options.count):
        source = generate(seed)
        report = isolated(source, seed, modes_for(seed))
        print(f"seed {seed}: {report.fault or 'ok'} {report.details}", flush=True)
        if report.fault and options.shrink:
            print(shrunk(source, seed, report.fault), flush=True)
        failures, compared = failures + bool(report.fault), compared + report.compared
        fired.update({name: int(did) for name, did in (report.fired or {}).items()})
    for name, programs in fired.most_common():
        print(f"{name} changed {programs} programs")
    print(f"{options.count} programs, {compared} results compared, {failures} failures")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
