"""`target="cuda"` means what the CPU does."""

import math
import os
import subprocess
import sys
from collections import namedtuple

import numpy as np
import pytest
from numba import cuda, njit, prange
from race.workloads import WORKLOADS
from rewriting import numbers

from enzyme_numba import UnsupportedError, enzyme_jit, grad, jvp, value_and_grad

SIZES = {
    "gmm": (6, 2, 2),
    "lstm": (2, 3, 8),
    "bundle": (3, 5, 20),
    "kmeans": (20, 3, 2),
    "logsumexp": (300,),
    "rk4": (7, 2),
    "wave2d": (9, 3),
    "lennard_jones": (2,),
    "monte_carlo": (10, 4),
    "garch": (20,),
    "soft_dtw": (4, 5, 2),
    "conv2d": (5, 2, 2, 2),
    "mlp": (5, 3, 4, 3),
    "rosenbrock_np": (300,),
}
on_gpu = enzyme_jit(target="cuda")


def assert_close(found, expected, tolerance=1e-10):
    if isinstance(expected, tuple):
        assert type(found) is type(expected)
        for pair in zip(found, expected, strict=True):
            assert_close(*pair, tolerance)
    else:
        np.testing.assert_allclose(found, expected, tolerance, tolerance / 100, strict=True)


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_race_workloads_give_the_gradient_of_the_cpu(name):
    function, argnums, inputs, *_ = WORKLOADS[name]
    args = inputs(np.random.default_rng(0), *SIZES[name])
    expected = value_and_grad(function, argnums)(*args)
    assert_close(value_and_grad(function, argnums, target="cuda")(*args), expected)


@on_gpu
def energy(x, scale=2.0, *, power=2):
    return scale * np.sum(np.sin(x) ** power)


def test_values_and_gradients_take_defaults_and_keywords_and_compile_once(generated):
    x = numbers(5)
    assert_close(energy(x), energy.py_func(x))
    assert_close(energy.grad(x), 2.0 * np.sin(2 * x))
    kernels = len(generated())
    assert_close(energy(power=3, x=numbers(9)), energy.py_func(numbers(9), power=3))
    assert_close(energy.grad(x, 0.5), 0.5 * np.sin(2 * x))
    assert len(generated()) == kernels
    with pytest.raises(TypeError, match="missing"):
        energy()


def test_any_device_array_makes_the_results_stay_there():
    @on_gpu
    def advance(x, v):
        x += v
        return x[1:], 2.0 * v

    class Foreign:
        def __init__(self, array):
            self.array = array
            self.__cuda_array_interface__ = getattr(array, "__cuda_array_interface__", None) or (
                array.__array_interface__
            )

    x, v = numbers(4), numbers(4, seed=1)
    on_device = cuda.to_device(x)
    for given in (on_device, Foreign(on_device)):
        tail, doubled = advance(given, v)
        assert_close(doubled.copy_to_host(), 2.0 * v)
    assert_close(on_device.copy_to_host(), x + 2 * v)
    on_device[1] = 7.0
    assert tail[0] == 7.0


def test_written_host_arrays_are_copied_back_whatever_their_layout():
    @on_gpu
    def transfer(source, target):
        target += source
        return source.T * 2

    source, whole = np.asfortranarray(numbers(3, 4, seed=1)), numbers(6, 4)
    source.flags.writeable = False
    expected = whole.copy()
    expected[::-2] += source
    assert_close(transfer(source, whole[::-2]), source.T * 2)
    assert_close(whole, expected)
    assert transfer(source[:0], whole[:0]).shape == (4, 0)


def test_structures_complex_numbers_and_float32_come_back_as_on_the_cpu():
    Pair = namedtuple("Pair", "z weights")

    def loss(pair, shift):
        moved = pair.z + shift
        return np.sum(np.abs(moved) ** 2 * pair.weights), (moved, len(moved), shift.real > 0)

    args = Pair(numbers(3) + 1j * numbers(3, seed=1), numbers(3).astype(np.float32)), 0.5 - 1j
    found, expected = (grad(loss, (0, 1), True, target=x)(*args) for x in ("cuda", "cpu"))
    assert_close(found, expected, 1e-6)


def test_a_derivative_of_a_derivative_inherits_the_target(generated):
    x, v = numbers(4), numbers(4, seed=1)
    _, curvature = jvp(on_gpu(lambda x: np.sum(np.sin(x) ** 2)).grad, (x,), (v,))
    assert_close(curvature, 2 * np.cos(2 * x) * v)
    assert generated()


def test_jitted_callers_and_the_cpu_target_launch_nothing(generated):
    cube = on_gpu(lambda x: x**3)
    assert njit(lambda x: cube(x) + cube.grad(x))(2.0) == 20.0
    assert grad(cube, target="cpu")(2.0) == 12.0
    assert not generated()


def test_a_prange_product_is_shared_between_threads():
    @on_gpu
    def product(x):
        total = 1.0
        for i in prange(len(x)):
            total *= x[i]
        return total

    x = 1.5 + numbers(7)
    assert_close(product.value_and_grad(x), (np.prod(x), np.prod(x) / x))


def test_a_small_tape_limit_changes_nothing():
    def iterated(x, steps):
        total = 0.0
        for i in range(len(x)):
            y = x[i]
            for _ in range(steps):
                y = math.sin(y)
            total += y
        return total

    x = numbers(300)
    assert_close(grad(iterated, target="cuda", tape_limit=1)(x, 3), grad(iterated)(x, 3))


def test_a_stray_index_raises_wherever_it_is_found():
    @on_gpu
    def gather(x, places, n):
        total = 0.0
        for i in range(n):
            total += x[places[i]]
        return total

    assert_close(gather.grad(numbers(3), np.array([-1, 2]), 2), np.array([0.0, 0.0, 2.0]))
    for places, n in ([0, 3], 2), ([0, 1], 3):
        with pytest.raises(IndexError):
            gather.grad(numbers(3), np.array(places), n)


def test_lapack_runs_on_the_cpu_between_kernels():
    def log_volume(a):
        return np.sum(np.log(np.diag(np.linalg.cholesky(a + a.T))))

    a = numbers(3, 3) + 4 * np.eye(3)
    assert_close(grad(log_volume, target="cuda")(a), np.linalg.inv(a + a.T))


def test_random_numbers_are_numbas_and_take_their_loop_to_the_cpu():
    def noisy(x, seed):
        np.random.seed(seed)
        total = 0.0
        for i in range(len(x)):
            total += x[i] * np.random.random()
        return total

    with pytest.warns(RuntimeWarning, match="`random` cannot run on the GPU"):
        found = grad(noisy, target="cuda")(numbers(4), 5)
    assert_close(found, np.random.RandomState(5).random(4))


@pytest.mark.parametrize(
    ("function", "args", "complaint"),
    [
        (lambda x: x[0], ([1.0],), "an argument on the GPU cannot be"),
        (lambda x: [x], (1.0,), "a result on the GPU cannot be"),
    ],
)
def test_what_cannot_cross_to_the_gpu_is_refused(function, args, complaint):
    with pytest.raises(UnsupportedError, match=rf"test_target.py:\d+: {complaint}"):
        on_gpu(function)(*args)


@pytest.mark.parametrize("options", [{"target": "gpu"}, {"target": "cuda", "tape_limit": 0}])
def test_wrong_options_are_errors(options):
    for make in (grad, enzyme_jit):
        with pytest.raises(ValueError, match=r"target|tape_limit"):
            make(lambda x: x, **options)


def test_cuda_is_not_imported_until_a_call_which_then_says_that_there_is_no_gpu():
    script = (
        "import sys, enzyme_numba\n"
        "slope = enzyme_numba.grad(lambda x: x, target='cuda')\n"
        "print('numba.cuda' in sys.modules)\n"
        "slope(1.0)"
    )
    hidden = os.environ | {"NUMBA_ENABLE_CUDASIM": "0", "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(
        [sys.executable, "-c", script], env=hidden, capture_output=True, text=True, check=False
    )
    assert done.stdout == "False\n"
    assert "no CUDA GPU is available" in done.stderr
