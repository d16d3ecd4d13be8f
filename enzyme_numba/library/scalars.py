"""Python's operators and built-ins, `math` and NumPy's ufuncs, on single numbers."""

from __future__ import annotations

import cmath
import math
import operator
from collections.abc import Sequence
from functools import cache, reduce
from typing import Any

import numpy as np
from numba import njit, types
from numba.np.numpy_support import ufunc_find_matching_loop
from numba.np.ufunc.dufunc import DUFunc

from ..frontend.casts import convert
from ..frontend.models import Call, attribute, model
from ..frontend.translate import inline
from ..frontend.values import NotModelled, NumbaType, Typed, is_number, is_real, is_singleton
from ..ir import builder as b
from ..ir.core import FALSE, TRUE, Value, constant, number_of
from .complex import COMPLEX
from .real import FLOATS_ONLY, REAL, whole_power

ARITHMETIC = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.floordiv: np.floor_divide,
    operator.mod: np.remainder,
    operator.pow: np.power,
    operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or,
    operator.xor: np.bitwise_xor,
    operator.lshift: np.left_shift,
    operator.rshift: np.right_shift,
}
UNARY = {operator.neg: np.negative, operator.pos: np.positive, operator.invert: np.invert}
COMPARISONS = {
    operator.lt: np.less,
    operator.le: np.less_equal,
    operator.gt: np.greater,
    operator.ge: np.greater_equal,
    operator.eq: np.equal,
    operator.ne: np.not_equal,
}
OPERATORS: dict[Any, np.ufunc] = {**ARITHMETIC, **UNARY, **COMPARISONS}
_LARGEST_UNROLLED_POWER = 0x10000  # As in Numba.


def compute(name: str, args: Sequence[Typed], common: NumbaType, result: NumbaType) -> Typed:
    """The function with this NumPy name, on arguments that are first converted to `common`."""
    if not all(is_number(type_) for type_ in (*(arg.type for arg in args), common, result)):
        raise NotModelled
    args = [convert(arg, types.unliteral(common)) for arg in args]
    if isinstance(common, types.Complex):
        if name not in COMPLEX:
            raise NotModelled
        found = COMPLEX[name](*(arg.parts for arg in args))
        parts = (found,) if isinstance(found, Value) else tuple(found)
    elif name in REAL and (name not in FLOATS_ONLY or isinstance(common, types.Float)):
        parts = (REAL[name](*(arg.value for arg in args)),)
    else:
        raise NotModelled
    part_type = Typed.undefined(result).parts[0].type
    return Typed(result, tuple(b.cast(part, part_type) for part in parts))


def _require_numbers(*args: Typed) -> None:
    if not all(is_number(arg.type) for arg in args):
        raise NotModelled


def _require_nonzero(call: Call, divisor: Typed, unless: Value = FALSE) -> None:
    if call.frame.error_model == "python" or isinstance(divisor.type, types.Complex):
        nonzero = convert(divisor, types.boolean).value
        b.require(nonzero | unless, ZeroDivisionError, "division by zero")


@model(operator.pow, pow)
def power(call: Call, base: Typed, exponent: Typed) -> Typed:
    _require_numbers(base, exponent)
    if isinstance(exponent.type, types.Integer) and is_real(call.result):
        known, is_float = number_of(exponent.value), isinstance(call.result, types.Float)
        if is_float:
            _require_nonzero(call, base, unless=exponent.value >= 0)
        if known is not None and abs(known) <= _LARGEST_UNROLLED_POWER and (is_float or known >= 0):
            return Typed.of(call.result, whole_power(convert(base, call.result).value, known))
        if number_of(base.value) == -1 and isinstance(base.type, types.Integer):
            sign = 1 - 2 * (convert(exponent, types.int64).value & 1)
            return convert(Typed.of(types.int64, sign), call.result)
    return compute("power", [base, exponent], call.result, call.result)


@model(*(ARITHMETIC.keys() - {operator.pow}), *UNARY)
def arithmetic(call: Call, *args: Typed) -> Typed:
    _require_numbers(*args)
    if call.callee in (operator.truediv, operator.floordiv, operator.mod):
        _require_nonzero(call, args[1])
    return compute(OPERATORS[call.callee].__name__, args, call.result, call.result)


@model(*COMPARISONS)
def comparison(call: Call, x: Typed, y: Typed) -> Typed:
    if types.unliteral(x.type) != types.unliteral(y.type):
        raise NotModelled
    return compute(COMPARISONS[call.callee].__name__, [x, y], x.type, call.result)


@model(divmod)
def quotient_and_remainder(call: Call, x: Typed, y: Typed) -> Typed:
    both = (call.frame.call(function, x, y) for function in (operator.floordiv, operator.mod))
    return Typed.joining(call.result, map(convert, both, call.result))


@model(abs)
def absolute(call: Call, x: Typed) -> Typed:
    return compute("absolute", [x], x.type, call.result)


@model(max, min)
def extreme(call: Call, *args: Typed) -> Typed:
    given = (
        args[0].members() if len(args) == 1 and isinstance(args[0].type, types.BaseTuple) else args
    )
    _require_numbers(*given)
    return reduce(
        lambda *pair: compute(call.callee.__name__, pair, call.result, call.result), given
    )


@model(round)
def round_to_integer(call: Call, x: Typed) -> Typed:
    return compute("rint", [x], x.type, call.result)


@model(int, float, bool, operator.truth, types.NumberClass)
def conversion(call: Call, x: Typed) -> Typed:
    _require_numbers(x)
    return convert(x, call.result)


@model(complex)
def complex_number(call: Call, *args: Typed) -> Typed:
    _require_numbers(*args)
    if len(args) == 1:
        return convert(args[0], call.result)
    return Typed.joining(call.result, (convert(arg, call.result.underlying_float) for arg in args))


@model(operator.not_)
def negation(call: Call, x: Typed) -> Typed:
    _require_numbers(x)
    return Typed.of(call.result, ~convert(x, types.boolean).value)


@model(operator.is_, operator.is_not)
def identity(call: Call, x: Typed, y: Typed) -> Typed:
    other = y if x.type == types.none else x
    if types.none not in (x.type, y.type) or (
        is_singleton(other.type) and other.type != types.none
    ):
        raise NotModelled
    optional = isinstance(other.type, types.Optional)
    is_none = ~other.parts[0] if optional else TRUE if other.type == types.none else FALSE
    return Typed.of(call.result, is_none if call.callee is operator.is_ else ~is_none)


@attribute("real", "imag")
def part(call: Call, x: Typed) -> Typed:
    _require_numbers(x)
    parts = (*x.parts, constant(0, x.parts[0].type))
    return Typed.of(call.result, parts[call.callee == "imag"])


@model(".conjugate")
def conjugate(call: Call, x: Typed) -> Typed:
    return compute("conjugate", [x], x.type, call.result)


@model(".item")
def item(call: Call, x: Typed) -> Typed:
    _require_numbers(x)
    return x


_MATH_NAMES = {"pow": "power", "remainder": "ieee_remainder"}


@model(*(f for module in (math, cmath) for f in vars(module).values() if callable(f)))
def math_function(call: Call, *args: Typed) -> Typed:
    name = _MATH_NAMES.get(call.callee.__name__, call.callee.__name__)
    if name == "log" and len(args) == 2:
        logs = [compute(name, [arg], call.result, call.result) for arg in args]
        return call.frame.call(operator.truediv, *logs)
    in_kind = isinstance(call.result, types.Float | types.Complex) and is_real(args[0].type)
    return compute(name, args, call.result if in_kind else args[0].type, call.result)


@cache
def _kernel_of(ufunc: DUFunc) -> Any:
    return njit(ufunc._dispatcher.py_func, locals=ufunc._dispatcher.locals)


def apply_ufunc(call: Call, ufunc: Any, args: Sequence[Typed]) -> Typed:
    """One element of a ufunc's result, from the loop that Numba would pick."""
    _require_numbers(*args)
    given = tuple(types.unliteral(arg.type) for arg in args)
    if isinstance(ufunc, DUFunc):
        signature, _ = ufunc.find_ewise_function(given)
        assert signature is not None
        args = list(map(convert, args, signature.args))
        return inline(_kernel_of(ufunc), args, signature.return_type, error_model="numpy")
    loop = ufunc_find_matching_loop(ufunc, given)
    if loop is None or len(set(loop.inputs)) > 1 or ufunc.nout > 1:
        raise NotModelled
    return compute(ufunc.__name__, args, *set(loop.inputs), *loop.outputs)
