"""The kernels as Numba launches them, and their derivatives."""

import kernels
import numpy as np
from contender import Job
from numba import cuda

from enzyme_numba import Duplicated, Reverse, Tape, autodiff
from enzyme_numba.gpu.arrays import device_array
from enzyme_numba.gpu.devices import queue_class


def jobs(name, problem):
    kernel, launch = getattr(kernels, name), kernels.configuration(name, problem.inputs[0].shape)
    return (_simulation if name == "stencil" else _one_launch)(kernel, launch, problem)


def _copy(target, source):
    """With the driver alone, so that it costs what the memory does."""
    queue = queue_class()()
    queue.copy(*(device_array(x, queue).address for x in (target, source)), target.nbytes)


def _job(run, prepare=lambda: None):
    def finished():
        found = run()
        cuda.synchronize()
        return found

    def prepared():
        prepare()
        cuda.synchronize()

    return Job(finished, prepared, lambda array: array.copy_to_host())


def _one_launch(kernel, launch, problem):
    arrays = [cuda.to_device(x) for x in (*problem.inputs, np.zeros_like(problem.cotangent))]
    starts = [cuda.to_device(x) for x in (*map(np.zeros_like, problem.inputs), problem.cotangent)]
    shadows, blank = [*map(cuda.device_array_like, starts)], cuda.to_device(0 * problem.cotangent)
    derivative = autodiff(Reverse, kernel)[launch]

    def reset():
        for target, source in [*zip(shadows, starts), (arrays[-1], blank)]:
            _copy(target, source)

    def gradient():
        derivative(*map(Duplicated, arrays, shadows))
        return [arrays[-1], *shadows[:-1]]

    def clear():
        queue = queue_class()()
        return [queue.allocate(np.uint8(0), x.nbytes, zeroed=True) for x in shadows[:-1]][:0]

    return {
        "primal": _job(lambda: kernel[launch](*arrays) or arrays[-1:], reset),
        "gradient": _job(gradient, reset),
        "clearing": _job(clear),
    }


def _simulation(kernel, launch, problem):
    start, speed = map(cuda.to_device, problem.inputs)
    buffers = [cuda.device_array_like(start) for _ in range(3)]
    cotangent = cuda.to_device(problem.cotangent)

    def simulate():
        before = now = start
        for step in range(problem.steps):
            after = buffers[step % 3]
            kernel[launch](before, now, speed, after)
            before, now = now, after
        return now

    def gradient():
        with Tape(start, speed) as tape:
            final = simulate()
        return [final, *tape.gradient(final, cotangent)]

    return {"primal": _job(lambda: [simulate()]), "gradient": _job(gradient)}
