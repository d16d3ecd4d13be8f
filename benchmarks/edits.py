"""What it costs to write a race workload a little differently, or to pass it other arrays.

Each figure is the gradient's time after the change over its time before. For another size, both
times are first divided by Numba's for the value.
"""

import argparse
import os
import timeit
from pathlib import Path
from statistics import geometric_mean

os.environ.update(NUMBA_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import numpy as np
from numba import njit
from race.rewordings import REWORDINGS
from race.workloads import WORKLOADS

from enzyme_numba import value_and_grad

SOURCE = (Path(__file__).parent / "race" / "workloads.py").read_text()
LAYOUTS = {
    "Fortran order": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, axis=-1)[..., ::2],
    "float32": lambda x: x.astype(np.float32),
}


def seconds(function, args):
    function(*args)
    once = timeit.timeit(lambda: function(*args), number=1)
    return min(timeit.repeat(lambda: function(*args), number=1, repeat=3 + int(0.1 / once)))


def reworded(name, replacements):
    source, names = SOURCE, {"__name__": __name__}
    for old, new in replacements.items():
        assert source.count(old) == 1, f"{name}: {old!r}"
        source = source.replace(old, new)
    exec(compile(source, "<reworded>", "exec"), names)
    return names[name]


def changes(name, sizes, with_inputs):
    """Each one's label, and its cost at each size."""
    workload, rng = WORKLOADS[name], np.random.default_rng(0)
    shapes = [getattr(workload, size) for size in sizes]
    inputs = [workload.inputs(rng, *shape) for shape in shapes]
    original = value_and_grad(workload.function, workload.argnums)
    before = [seconds(original, args) for args in inputs]
    for label, replacements in REWORDINGS[name].items():
        edited = value_and_grad(reworded(name, replacements), workload.argnums)
        for ours, theirs in zip(edited(*inputs[0])[1], original(*inputs[0])[1]):
            np.testing.assert_allclose(ours, theirs, atol=1e-7 * np.max(np.abs(theirs)))
        yield label, [seconds(edited, args) / time for args, time in zip(inputs, before)]

    value = njit(workload.function)
    odd = [workload.inputs(rng, *(n + (n > 8) for n in shape)) for shape in shapes]
    work = [seconds(value, new) / seconds(value, old) for new, old in zip(odd, inputs)]
    yield "sizes one larger", [seconds(original, x) / t / w for x, t, w in zip(odd, before, work)]
    for label, convert in LAYOUTS.items() if with_inputs else ():
        others = (
            [convert(x) if np.ndim(x) and x.dtype == float else x for x in args] for args in inputs
        )
        yield label, [seconds(original, args) / time for args, time in zip(others, before)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(WORKLOADS), help="workloads")
    parser.add_argument("--sizes", nargs="+", default=["small", "large"])
    parser.add_argument("--layouts", action="store_true", help=", ".join(LAYOUTS))
    options, rows = parser.parse_args(), []
    for name in options.names:
        for label, costs in changes(name, options.sizes, options.layouts):
            print(f"{name:15}{label:40}", *(f"{x:6.2f}" for x in costs), flush=True)
            rows += [costs] * (label not in LAYOUTS)
    for title, summary in ("geometric mean", geometric_mean), ("worst", max):
        print(f"{title + ', layouts aside':55}", *(f"{summary(x):6.2f}" for x in zip(*rows)))


if __name__ == "__main__":
    main()
