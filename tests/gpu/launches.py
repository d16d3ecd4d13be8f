"""Checks the derivatives of a launch against finite differences of a plain Python run."""

import numpy as np
import plain_python

from enzyme_numba import Active, Const, Duplicated, Forward, Reverse, autodiff

_STEP = 1e-6
_random = np.random.default_rng


def numbers(*shape, dtype=np.float64, seed=0, low=-1.0):
    real, imaginary = _random([seed, *shape]).uniform(low, 1.0, (2, *shape))
    return np.asarray(real + 1j * imaginary if np.dtype(dtype).kind == "c" else real, dtype)


def positive(*shape, **options):
    return numbers(*shape, low=0.2, **options)


def integers(limit, *shape, dtype=np.int64):
    return _random([limit, *shape]).integers(limit, size=shape).astype(dtype)


def _is_active(arg):
    return isinstance(arg, np.ndarray | np.generic | float | complex) and (
        np.asarray(arg).dtype.kind in "fc"
    )


def _for_each(args, make):
    """An array that is passed twice stays one array."""
    made = {}
    return [made.setdefault(id(arg), make(k, arg)) for k, arg in enumerate(args)]


def _copied(value):
    value = value.value if isinstance(value, Const) else value
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_copied, value))
    return value.copy("K") if isinstance(value, np.ndarray) else value


def _random_shadows(args, seed):
    def shadow(k, arg):
        if not _is_active(arg):
            return None
        return numbers(*np.shape(arg), dtype=np.asarray(arg).dtype, seed=seed + k)

    shadows = _for_each(args, shadow)
    return [
        x if isinstance(arg, np.ndarray) or x is None else x[()] for arg, x in zip(args, shadows)
    ]


def _plain_run(kernel, configuration, args, direction, step):
    def moved(k, arg):
        value = _copied(arg)
        if isinstance(value, np.ndarray):
            value = value.astype(plain_python.widened(value.dtype))
        if direction[k] is None:
            return value
        found = value + step * direction[k].astype(plain_python.widened(direction[k].dtype))
        return np.asarray(found) if isinstance(value, np.ndarray) else found

    values = _for_each(args, moved)
    plain_python.launch(kernel, configuration, values)
    return values


def _run(derivative, args, shadows, scalar):
    values = _for_each(args, lambda k, arg: _copied(arg))
    shadows = _for_each(args, lambda k, arg: _copied(shadows[k]))

    def wrapped(value, shadow):
        if shadow is None:
            return value
        return (Duplicated if isinstance(value, np.ndarray) else scalar)(value, shadow)

    gradients = iter(derivative(*map(wrapped, values, shadows)))
    return values, [next(gradients, x) if isinstance(x, np.generic) else x for x in shadows]


def _assert_close(found, expected, tolerance, what):
    if found.dtype.names:
        for name in found.dtype.names:
            _assert_close(found[name], expected[name], tolerance, what)
    elif found.dtype.kind in "fc":
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=1e-2)
        np.testing.assert_allclose(found, expected, 0, tolerance * scale, err_msg=what)
    else:
        np.testing.assert_array_equal(found, expected, err_msg=what)


def _products(pairs):
    return np.concatenate([np.ravel(np.conj(x) * y).real for x, y in pairs]).astype(np.float64)


def check(kernel, configuration, *args, modes=(Reverse, Forward), tolerance=None, **options):
    """Each floating-point argument is active unless it is `Const`. Arrays must end as usual too."""
    tangents, cotangents = _random_shadows(args, 100), _random_shadows(args, 200)
    is_single = any(np.finfo(x.dtype).bits == 32 for x in tangents if x is not None)
    tolerance = tolerance or (5e-5 if is_single else 2e-7)
    final, ahead, behind = (
        _plain_run(kernel, configuration, args, tangents, step) for step in (0, _STEP, -_STEP)
    )
    arrays = [k for k, value in enumerate(final) if isinstance(value, np.ndarray)]
    slopes = {k: (ahead[k] - behind[k]) / (2 * _STEP) for k in arrays if tangents[k] is not None}
    owners = (id(arg) if k in arrays else k for k, arg in enumerate(args))
    distinct = {x: k for k, x in enumerate(owners) if tangents[k] is not None}.values()
    for mode in modes:
        derivative = autodiff(mode, kernel, **options)[configuration]
        if mode is Forward:
            values, shadows = _run(derivative, args, tangents, Duplicated)
            for k, slope in slopes.items():
                _assert_close(shadows[k], slope, tolerance, f"tangent of argument {k}")
        else:
            values, shadows = _run(derivative, args, cotangents, lambda x, _: Active(x))
            found = _products((shadows[k], tangents[k]) for k in distinct)
            expected = _products((cotangents[k], slopes[k]) for k in distinct if k in slopes)
            error = tolerance * np.linalg.norm(expected)
            np.testing.assert_allclose(found.sum(), expected.sum(), 0, error, err_msg="gradient")
        for k in arrays:
            _assert_close(values[k], final[k], tolerance, f"argument {k} after {mode}")
