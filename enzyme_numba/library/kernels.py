"""Calls of `@guvectorize` and `@stencil` kernels."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

from numba import njit, types
from numba.np.ufunc.gufunc import GUFunc
from numba.np.ufunc.sigparse import parse_signature
from numba.stencils.stencil import StencilFunc

from ..frontend.casts import convert
from ..frontend.graph import Graph
from ..frontend.inference import TypedBody, body_of_compiled
from ..frontend.models import Call, model
from ..frontend.structure import emit_body
from ..frontend.translate import Frame, inline
from ..frontend.values import NONE, NotModelled, NumbaType, Typed, is_array
from ..ir import builder as b
from ..ir.core import ONE, ZERO, AffineMap, Value
from . import arrays


@cache
def _kernel_of(gufunc: GUFunc) -> Any:
    return njit(gufunc.gufunc_builder.py_func)


def _core(operand: Typed, rank: int, point: Sequence[Value], declared: NumbaType) -> Typed:
    """What the kernel sees at a point of the outer loops. A number may be an array of one."""
    if not is_array(operand.type):
        return convert(operand, declared)
    outer = operand.type.ndim - rank
    indices = point[len(point) - outer :]
    if not is_array(declared):
        return convert(arrays.get(operand, indices), declared)
    shape = operand.shape[outer:] or (ONE,)
    rows = [(index, *[ZERO] * len(shape)) for index in indices]
    map_ = AffineMap(len(shape), (*rows, *AffineMap.identity(rank).rows))
    return arrays.viewed(operand, declared, shape, map_)


@model(GUFunc)
def generalised_ufunc(call: Call, *args: Typed) -> Typed:
    gufunc = call.callee
    inputs, outputs = parse_signature(gufunc.gufunc_builder.signature)
    dtypes = tuple(getattr(arg.type, "dtype", types.unliteral(arg.type)) for arg in args)
    signature, compiled = gufunc.find_ewise_function(dtypes)
    if not call.lifting or signature is None or compiled.objectmode:
        raise NotModelled
    cores, first_output = [*inputs, *outputs], args[len(inputs)]
    extents = first_output.shape[: first_output.type.ndim - len(outputs[0])]
    lengths: dict[str, Value] = {}
    for arg, core in zip(args, cores, strict=True):
        shape = arg.shape if is_array(arg.type) else ()
        wanted = [*extents, *map(lengths.setdefault, core, shape[len(shape) - len(core) :])]
        if len(shape) > len(wanted):
            raise NotModelled
        fits = b.all_of(map(Value.equals, reversed(shape), reversed(wanted)))
        b.require(fits, ValueError, f"the shapes do not fit the signature of `{gufunc.__name__}`")

    def nest(*point: Value) -> None:
        if len(point) < len(extents):
            b.for_loop(extents[len(point)], lambda index: nest(*point, index))
            return
        seen = [_core(x, len(c), point, t) for x, c, t in zip(args, cores, signature.args)]
        inline(_kernel_of(gufunc), seen, error_model="numpy", lifting=True)

    nest()
    return NONE


@cache
def _loops_of(
    kernel: StencilFunc, inputs: tuple[NumbaType, ...], **options: NumbaType
) -> TypedBody:
    """Numba builds these as IR. That uses up the kernel's types, so they are inferred afresh."""
    typed_kernel = kernel.get_return_type(inputs)
    compiled = kernel._stencil_wrapper(
        options.get("out"), None, *typed_kernel, *inputs, *options.values()
    )
    return body_of_compiled(compiled)


@model(StencilFunc)
def stencil(call: Call, *args: Typed, **given: Typed) -> Typed:
    options = {name: given[name] for name in ("out", "neighborhood") if name in given}
    inputs = tuple(types.unliteral(arg.type) for arg in args)
    body = _loops_of(call.callee, inputs, **{name: x.type for name, x in options.items()})
    frame = Frame(body, [*args, *options.values()], "python")
    return convert(emit_body(Graph(body), frame, parallel=False), call.result)
