"""Numbers that carry their derivatives along two directions, and the mixed second one."""

import math
import operator
from functools import wraps

import numpy as np

_MOST_OPERATIONS = 60_000
_LARGEST = 1e6
_TOO_CLOSE = 1e-9


class Inconclusive(Exception):
    """The run is too long, or so sensitive that rounding could explain any difference."""


def _binary(method):
    @wraps(method)
    def on_numbers(self, other):
        if isinstance(other, np.ndarray):
            return NotImplemented
        return method(self, lifted(other))

    return on_numbers


def _comparison(compare):
    def method(self, other):
        if 0 < abs(self.value - other.value) < _TOO_CLOSE:
            raise Inconclusive
        return compare(self.value, other.value)

    return _binary(method)


class Dual:
    __slots__ = ("du", "duv", "dv", "value")
    made, peak = 0, 1.0  # Since `restart`. The peak sets the scale of rounding errors.
    noise = 0.0  # The relative error to give each value. Equal values stay equal.

    def __init__(self, value, du=0.0, dv=0.0, duv=0.0):
        if Dual.noise:
            value *= 1 + Dual.noise * math.sin(1e9 * value)
        self.value, self.du, self.dv, self.duv = value, du, dv, duv
        Dual.made += 1
        Dual.peak = max(Dual.peak, abs(value), abs(du), abs(dv), abs(duv))
        if Dual.made > _MOST_OPERATIONS or Dual.peak > _LARGEST:
            raise Inconclusive

    @staticmethod
    def restart(noise):
        Dual.made, Dual.peak, Dual.noise = 0, 1.0, noise

    def through(self, value, slope, curvature):
        """The chain rule, for a function with these derivatives here."""
        mixed = slope * self.duv + curvature * self.du * self.dv
        return Dual(value, slope * self.du, slope * self.dv, mixed)

    @_binary
    def __add__(a, b):
        return Dual(a.value + b.value, a.du + b.du, a.dv + b.dv, a.duv + b.duv)

    @_binary
    def __mul__(a, b):
        return Dual(
            a.value * b.value,
            a.du * b.value + a.value * b.du,
            a.dv * b.value + a.value * b.dv,
            a.duv * b.value + a.du * b.dv + a.dv * b.du + a.value * b.duv,
        )

    def __pow__(self, k):
        x = self.value
        return self.through(x**k, k * x ** (k - 1), k * (k - 1) * x ** (k - 2))

    def __neg__(self):
        return self.through(-self.value, -1.0, 0.0)

    def __abs__(self):
        return self.through(abs(self.value), (self > 0.0) - (self < 0.0), 0.0)

    def __int__(self):
        if 0 < abs(self.value - round(self.value)) < _TOO_CLOSE:
            raise Inconclusive
        return int(self.value)

    __radd__, __rmul__ = __add__, __mul__
    __sub__, __rsub__ = _binary(lambda a, b: a + -b), _binary(lambda a, b: b + -a)
    __truediv__, __rtruediv__ = _binary(lambda a, b: a * b**-1), _binary(lambda a, b: b * a**-1)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)


def lifted(number):
    return number if isinstance(number, Dual) else Dual(float(number))


def _elementwise(derivatives):
    def function(number):
        x = lifted(number)
        return x.through(*derivatives(x.value))

    return np.frompyfunc(function, 1, 1)


def _tanh(x):
    z = math.tanh(x)
    return z, 1 - z * z, -2 * z * (1 - z * z)


def _dot(a, b):
    if b.ndim == 2:
        return np.sum(a[..., None] * b, axis=-2)
    return np.sum(a * b, axis=-1)


class Library:
    """What generated programs use of `numpy` and `math`, for duals and arrays of them."""

    sin = _elementwise(lambda x: (math.sin(x), math.cos(x), -math.sin(x)))
    cos = _elementwise(lambda x: (math.cos(x), -math.sin(x), -math.cos(x)))
    exp = _elementwise(lambda x: (math.exp(x),) * 3)
    log = _elementwise(lambda x: (math.log(x), 1 / x, -1 / x**2))
    sqrt = _elementwise(lambda x: (x**0.5, 0.5 * x**-0.5, -0.25 * x**-1.5))
    tanh = _elementwise(_tanh)
    float32 = _elementwise(lambda x: (float(np.float32(x)), 1.0, 0.0))
    float64, dot = lifted, _dot
    maximum, minimum = np.frompyfunc(max, 2, 1), np.frompyfunc(min, 2, 1)
    abs, where, sum, cumsum = np.abs, np.where, np.sum, np.cumsum

    @staticmethod
    def max(array):
        return max(array.flat)

    @staticmethod
    def min(array):
        return min(array.flat)

    @staticmethod
    def zeros(shape):
        return np.full(shape, 0.0, object)

    @staticmethod
    def empty(shape):
        """Any use of an element that was never set is an error."""
        return np.empty(shape, object)
