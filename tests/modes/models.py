"""Small programs that also run on complex numbers in plain Python, which gives exact references."""

import numpy as np


def partials(f, x, *rest):
    """The Jacobian of `f(x, *rest)` in `x`, by complex steps."""
    x = np.asarray(x, float)
    steps = np.eye(x.size).reshape(x.size, *x.shape) * 1e-30j
    columns = [np.imag(f((x + step)[()], *rest)) * 1e30 for step in steps]
    return np.moveaxis(columns, 0, -1).reshape(np.shape(columns[0]) + x.shape)


def second_partials(f, x, *rest, step=1e-5):
    """Differences of complex steps."""
    steps = np.eye(x.size) * step
    rows = [partials(f, x + h, *rest) - partials(f, x - h, *rest) for h in steps]
    return np.moveaxis(rows, 0, -1) / (2 * step)


def decay(p, times):
    """Scalars carried through a loop."""
    out = np.zeros(len(times), p.dtype)
    level = p[0]
    for k in range(len(times)):
        level = level * np.exp(-p[1] * times[k]) + p[2] * np.sin(level)
        out[k] = level
    return out


def orbit(y, steps):
    """A new array in every step."""
    for _ in range(steps):
        y = y + 0.1 * np.sin(y[::-1] * y)
    return y


def smooth(u, steps):
    """Two buffers, swapped, one of which is the argument."""
    spare = np.empty_like(u)
    for _ in range(steps):
        for i in range(len(u)):
            spare[i] = np.tanh(u[i] + 0.3 * u[i - 1])
        u, spare = spare, u
    return u.copy()


def misfit(p, times):
    total, level = 0.0, p[0]
    for t in times:
        level = level * np.exp(-p[1] * t) + p[2] * np.sin(level)
        total += (level - t) ** 2
    return total


RNG = np.random.default_rng(0)
P, TIMES = np.array([1.2, 0.4, 0.3]), RNG.uniform(0.1, 0.5, 9)
