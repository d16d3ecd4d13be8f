import math

import numpy as np
from numba import cuda, float32

from enzyme_numba import Duplicated, Reverse, autodiff


def test_an_elementwise_float32_adjoint_has_no_atomics_and_no_doubles(generated):
    @cuda.jit
    def soften(x, out):
        i = cuda.grid(1)
        if i < x.size:
            out[i] = float32(0.5) * math.tanh(x[i]) + math.floor(x[i]) / math.exp(x[i])

    x = np.linspace(-1.9, 1.9, 50, dtype=np.float32)
    dx, out, dout = np.zeros_like(x), np.zeros_like(x), np.ones_like(x)
    autodiff(Reverse, soften)[2, 32](Duplicated(x, dx), Duplicated(out, dout))

    np.testing.assert_allclose(dx, 0.5 / np.cosh(x) ** 2 - np.floor(x) * np.exp(-x), atol=1e-5)
    (kernel,) = generated()
    assert kernel.atomics == 0
    assert not kernel.uses_float64
