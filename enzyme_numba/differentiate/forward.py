"""Forward mode: every active value travels with its tangent."""

from __future__ import annotations

from collections.abc import Sequence

from ..analysis.activity import Activity
from ..frontend.custom_calls import CustomCall
from ..frontend.ruled_calls import RuledCall
from ..ir import builder as b
from ..ir import ops
from ..ir.core import Function, Op, Value, is_zero, zero
from ..ir.types import holds_floats, is_float, is_reference
from .contractions import contraction_products
from .custom_forward import value_by_rule
from .duals import WithShadows, zeros_like
from .partials import is_square, partial
from .rules import derive_tangents


def with_tangents(function: Function, inputs: Sequence[int], in_place: bool = False) -> Function:
    """Takes the tangents of the parameters at `inputs` after the parameters themselves, and returns
    those of the floating-point results after the results.

    The given tangents stay as they are, or with `in_place` end as those of the final contents.
    """
    body = function.body
    seeded = [body.args[k] for k in inputs]
    kept = [arg for arg in seeded if in_place and is_reference(arg.type)]
    activity = Activity(function, seeded, [*body.yields, *kept])
    forward = _Forward(function, activity)
    written = set().union(*map(activity.aliases.written_by, body.ops))
    copies_seeds = not (in_place or written.isdisjoint(body.args))

    def differentiated(*parameters: Value) -> Sequence[Value]:
        args, seeds = parameters[: len(body.args)], parameters[len(body.args) :]
        for old, seed in zip(seeded, seeds):
            # A seed may be the very array that is written, so any written argument counts.
            forward.duals[old] = (
                b.copy_of(seed) if is_reference(old.type) and copies_seeds else seed
            )
        for old, new in zip(body.args, args):
            if old not in forward.duals and activity.has_shadow(old):
                forward.duals[old] = zeros_like(new)
        results = forward.inline(body, args)
        outputs = (value for value in body.yields if holds_floats(value.type))
        return (*results, *map(forward.returned_tangent, outputs))

    return b.function(
        function.name, [value.type for value in (*body.args, *seeded)], differentiated
    )


class _Forward(WithShadows):
    def __init__(self, function: Function, activity: Activity) -> None:
        super().__init__(activity)
        self.function, self.exempt = function, contraction_products(function)

    def visit(self, op: Op) -> Sequence[Value]:
        if isinstance(op, CustomCall) and op in self.activity.active:
            return value_by_rule(op, self.function, self)
        return super().visit(op)

    def has_dual(self, value: Value) -> bool:
        return self.activity.is_active(value) if is_float(value.type) else super().has_dual(value)

    def returned_tangent(self, value: Value) -> Value:
        return (
            self.dual(value)
            if is_float(value.type) or self.has_dual(value)
            else zeros_like(self[value])
        )

    def derive(self, op: Op) -> None:
        match op:
            case ops.Apply() if self.has_dual(op.result):
                self.duals[op.result] = self.chain_rule(op)
            case RuledCall() if op in self.activity.active:
                derive_tangents(op, self)
            case ops.MatMul() if self.has_dual(op.out):
                product = op.mapped(self.__getitem__).but(out=self.dual(op.out))
                for name, factor in (("a", op.a), ("b", op.b)):
                    if self.activity.is_active(factor):
                        b.emit(product.but(**{name: self.dual(factor)}))
            case ops.Alloc() if self.has_dual(op.result):
                self.repeat_on_duals(op)
            case ops.Write() | ops.MappedWrite() if self.has_dual(op.array):
                self.repeat_on_duals(op)
            case ops.Load() | ops.Element() | ops.Select() | ops.Cast() | ops.Shuffle() if (
                self.has_dual(op.result)
            ):
                self.repeat_on_duals(op)
            case _:
                super().derive(op)

    def chain_rule(self, op: ops.Apply) -> Value:
        total: Value = zero(op.result.type)
        product = "mul" if op in self.exempt else "strong_mul"
        if is_square(op):
            return b.apply(product, self.dual(op.args[0]), self[op.args[0]] * 2)
        for k, tangent in enumerate(map(self.dual, op.args)):
            slope = (
                None if is_zero(tangent) else partial(op.name, k, *self.all([*op.args, op.result]))
            )
            if slope is not None:
                total = b.apply("plus", total, b.apply(product, tangent, slope))
        return total
