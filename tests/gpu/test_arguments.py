"""The kinds of argument that a launch takes, and what it says about the wrong ones."""

import os
import subprocess
import sys
from collections import namedtuple

import numpy as np
import pytest
from launches import numbers
from numba import config, cuda, from_dtype
from numpy.testing import assert_allclose

from enzyme_numba import (
    Active,
    Duplicated,
    DuplicatedNoNeed,
    Forward,
    Reverse,
    UnsupportedError,
    autodiff,
)

needs_gpu = pytest.mark.skipif(bool(config.ENABLE_CUDASIM), reason="needs a GPU")
X, SEED = numbers(5, 3), numbers(5, 3, seed=1)
LAYOUTS = {
    "C": np.copy,
    "F": np.asfortranarray,
    "strided": lambda a: a.repeat(2, 0).repeat(3, 1)[::2, ::3],
    "reversed": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
}


@cuda.jit
def square(scale, x, out):
    i, j = cuda.grid(2)
    if i < x.shape[0] and j < x.shape[1]:
        out[i, j] = scale * x[i, j] ** 2


def launch(*args, mode=Reverse, stream=0):
    return autodiff(mode, square)[(2, 1), (4, 4), stream](*args)


def pair(array=X):
    return Duplicated(array.copy(), np.ones_like(array))


@pytest.mark.parametrize(
    "layouts", [("C",) * 4, ("F",) * 4, ("strided", "F", "reversed", "C")], ids="-".join
)
def test_host_arrays_and_shadows_of_any_layout(layouts):
    x, dx, out, dout = (LAYOUTS[name](a) for name, a in zip(layouts, [X, X, 0 * X, SEED]))
    (gradient,) = launch(Active(3.0), Duplicated(x, dx), Duplicated(out, dout))
    assert_allclose(gradient, (SEED * X**2).sum())
    assert_allclose(out, 3 * X**2)
    assert_allclose(dx, X + 6 * X * SEED)
    assert not dout.any()


def test_device_arrays_on_a_stream():
    stream = cuda.stream()
    x, dx, out, dout = (cuda.to_device(a.copy(), stream) for a in [X, 0 * X, X, SEED])
    launch(Active(3.0), Duplicated(x, dx), Duplicated(out, dout), stream=stream)
    found = dx.copy_to_host(stream=stream)
    stream.synchronize()
    assert_allclose(found, 6 * X * SEED)


@needs_gpu
def test_cupy_arrays_on_their_stream():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x, dx, out, dout = map(cupy.asarray, [X, 0 * X, X, SEED])
        launch(3.0, Duplicated(x[::-1], dx[::-1]), Duplicated(out, dout), stream=stream)
        assert_allclose(dx.get(), 6 * X * SEED[::-1])


@needs_gpu
def test_pytorch_tensors_on_their_stream():
    torch = pytest.importorskip("torch")
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        x, dx, out, dout = (torch.tensor(a, device="cuda") for a in [X, 0 * X, X, SEED])
        launch(3.0, Duplicated(x, dx), Duplicated(out, dout), stream=stream)
        assert_allclose(dx.cpu().numpy(), 6 * X * SEED)


@pytest.mark.parametrize("mode", [Reverse, Forward])
def test_a_read_only_input_and_an_output_that_is_not_needed(mode):
    x, out = np.broadcast_to(X[0], X.shape), np.zeros_like(X)
    given, wanted = SEED.copy(), np.zeros_like(X)
    dx, dout = (wanted, given) if mode is Reverse else (given, wanted)
    launch(3.0, Duplicated(x, dx), DuplicatedNoNeed(out, dout), mode=mode)
    assert_allclose(wanted, 6 * x * SEED)
    assert not out.any()


def test_tuples_of_arrays_and_of_numbers():
    Mixture = namedtuple("Mixture", "weight count shift")

    @cuda.jit
    def blend(layers, mixture, out, bias=None):
        i = cuda.grid(1)
        for layer in layers:
            out[i] += mixture.weight * mixture.count * layer[i] + mixture.shift
        if bias is not None:
            out[i] += bias[i]

    layers, shadows = (numbers(4), numbers(4, seed=1)), (np.zeros(4), np.zeros(4))
    mixture = Active(Mixture(2.0, 3, np.float32(5)))
    (found,) = autodiff(Reverse, blend).forall(4, 4)(
        Duplicated(layers, shadows), mixture, pair(np.zeros(4)), None
    )
    assert found == (pytest.approx(3 * np.sum(layers)), None, 8)
    assert type(found.shift) is np.float32
    assert_allclose(shadows, 6)


def test_records_in_global_and_shared_memory():
    body = np.dtype([("mass", "f4"), ("label", "i4"), ("speed", "f8", (2,))], align=True)
    body_type = from_dtype(body)

    @cuda.jit
    def momentum(bodies, out):
        tile, i = cuda.shared.array(4, body_type), cuda.grid(1)
        tile[i] = bodies[i]
        cuda.syncthreads()
        other = tile[3 - i]
        out[i] = other.mass * other["speed"][1] * other.label

    bodies, shadow = np.array([(3, k, (1, 5)) for k in range(4)], body), np.zeros(4, body)
    autodiff(Reverse, momentum)[1, 4](Duplicated(bodies, shadow), pair(np.zeros(4)))
    assert_allclose(shadow["mass"], 5 * np.arange(4))
    assert_allclose(shadow["speed"], np.outer(np.arange(4), [0, 3]))


@pytest.mark.parametrize(
    ("args", "error", "message"),
    [
        ((1.0, pair()), TypeError, "missing a required argument: 'out'"),
        ((Active(1), pair(), pair()), TypeError, "`scale`, which is int64. Pass a float"),
        ((1.0, pair(np.ones((5, 3), int)), pair()), TypeError, "with respect to `x`"),
        ((1.0, Duplicated(X, X[1:]), pair()), TypeError, r"shadow of `x` .* shape \(4, 3\)"),
        ((1.0, Duplicated(X, X.astype("f4")), pair()), TypeError, "shadow of `x` .* float32"),
        ((1.0, Active(X), pair()), TypeError, "give it as `Duplicated"),
        ((Duplicated(1.0, 0.0), X, pair()), TypeError, "as `Active"),
        (([1.0], X, pair()), TypeError, "`scale` is .*list"),
        ((1.0, X.astype("f2"), pair()), UnsupportedError, "float16"),
        ((1.0, X, np.broadcast_to(0 * X, X.shape)), ValueError, "read-only"),
    ],
)
def test_a_wrong_argument_is_named(args, error, message):
    with pytest.raises(error, match=message):
        launch(*args)


def test_a_written_array_may_not_overlap_another():
    memory = numbers(6, 3)
    with pytest.raises(UnsupportedError, match="`x` and `out` share memory"):
        launch(Active(1.0), Duplicated(memory[1:], X.copy()), Duplicated(memory[:-1], X.copy()))


@pytest.mark.parametrize("configuration", [4, (0, 4), (1, 2048), (1, (1,) * 4), (1, 4, 0, -8)])
def test_a_wrong_configuration(configuration):
    with pytest.raises(ValueError, match=r"launch|grid|block"):
        autodiff(Reverse, square)[configuration]


def test_wrong_requests():
    with pytest.raises(ValueError, match="needs a launch configuration"):
        autodiff(Reverse, square)(1.0, pair(), pair())
    with pytest.raises(TypeError, match="unknown option 'tape'"):
        autodiff(Reverse, square, tape=1)
    with pytest.raises(ValueError, match="positive number of bytes"):
        autodiff(Reverse, square, tape_limit=0)
    with pytest.raises(TypeError, match="in forward mode"):
        launch(Active(1.0), pair(), pair(), mode=Forward)


_WITHOUT_A_GPU = """
import sys
from enzyme_numba import Reverse, autodiff
assert not any(name.startswith(("numba.cuda", "cuda")) for name in sys.modules)
from numba import cuda
autodiff(Reverse, cuda.jit(lambda: None))[1, 1]()
"""


def test_importing_needs_no_cuda_and_launching_says_what_to_install():
    hidden = os.environ | {"NUMBA_ENABLE_CUDASIM": "0", "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-c", _WITHOUT_A_GPU]
    done = subprocess.run(command, env=hidden, capture_output=True, text=True, check=False)
    assert "pip install" in done.stderr
    assert "NUMBA_ENABLE_CUDASIM=1" in done.stderr
