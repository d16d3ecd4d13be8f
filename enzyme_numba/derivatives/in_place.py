"""Enzyme's form of a derivative, which works in the caller's own shadows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, product

from numba import types

from ..activities import Active, BatchDuplicated, Const, DuplicatedNoNeed, Forward, Mode
from ..analysis.aliasing import Aliases
from ..cpu.atomics import atomic_add
from ..differentiate.forward import with_tangents
from ..differentiate.reverse import with_gradient
from ..errors import refusal
from ..frontend.translate import Frame
from ..frontend.values import NONE, NumbaType, Typed
from ..ir import builder as b
from ..ir import ops
from ..ir.core import ZERO, Function, Value, constant
from ..ir.types import F32, ArrayType, fits, holds_floats, is_float
from ..passes import pipeline
from ..passes.dead_code import drop_writes_to
from ..passes.overlap_guard import writers_in
from ..primal import Primal
from ..structures import derivative_of, has_floats, leaves_of, map_leaves, unpacked
from . import stacks
from .annotations import Annotated
from .call import Call
from .linear_maps import Linearised, Problem, over_batch, pullback, pushforward


@dataclass(frozen=True)
class InPlace:
    """The request behind `autodiff`."""

    primal: Primal
    mode: Mode
    strong_zero: bool
    return_primal: bool = False
    return_shadow: bool = True
    atomic_add: bool = False

    def promoted(self, arg_types: Sequence[NumbaType]) -> list[NumbaType]:
        return list(arg_types)

    def stage(self, given: Sequence[Typed]) -> Typed:
        args = [Annotated.of(self.primal.parameter_name(k), x) for k, x in enumerate(given)]
        for arg in args:
            arg.require_fit_for(self.mode)
        sweep = _Sweep(self, args)
        results, derivative = sweep.in_batches() if sweep.batched else sweep.once()
        value = unpacked(Typed(sweep.call.packed_type, tuple(results)), sweep.call.result_type)
        wanted = [value] * self.return_primal + [derivative] * self.return_shadow
        return Typed.tuple_of(wanted) if len(wanted) > 1 else wanted[0] if wanted else NONE


class _Sweep:
    """Places are among the parts of all arguments."""

    def __init__(self, request: InPlace, args: Sequence[Annotated]) -> None:
        self.request, self.args, self.is_forward = request, args, request.mode is Forward
        chosen = [k for k, arg in enumerate(args) if arg.kind is not Const]
        self.call = call = Call(request.primal, [arg.value for arg in args], chosen)
        self.duplicated = [arg for arg in args if arg.kind not in (Const, Active)]
        self.batched = [arg for arg in args if arg.kind is BatchDuplicated]
        self._check_result()
        self.owners = {at: args[k] for k in chosen for at in call.places_of([k])}
        self.shadowed = [at for at in call.inputs if self.owners[at].kind is not Active]
        self.arrays = [at for at in self.shadowed if not is_float(call.parts[at].type)]
        self.count = len(call.function.body.yields)
        body = call.function.body
        body.yields += tuple(body.args[at] for at in self.arrays)  # They are outputs too.
        self.function = call.prepared(call.inputs, slice(None))
        body = self.function.body
        body.yields = body.yields[: self.count]
        writers = writers_in(self.function, Aliases(self.function))
        self.written = [at for at in self.arrays if body.args[at] in writers]
        for at in self.written if self.is_forward else self.arrays:
            self.owners[at].require_writable()
        self.outputs = [k for k, x in enumerate(body.yields) if holds_floats(x.type)]

    def _check_result(self) -> None:
        type_, primal = self.call.result_type, self.request.primal
        if self.is_forward:
            primal.require_plain_result(type_)
        elif has_floats(type_) and not isinstance(type_, types.Float):
            raise TypeError(
                f"in reverse mode `{primal.name}` has to return one float or none, not {type_}."
                " Use `vjp`, or write the result to a `Duplicated` argument."
            )

    def shadows_at(self, index: Value) -> dict[int, Value]:
        parts = [part for arg in self.duplicated for part in arg.shadow_parts(index)]
        shadows = dict(zip(self.shadowed, parts, strict=True))
        primals = [(x.name, part) for x in self.args for part in x.value.parts]
        for at, (name, primal) in product(self.arrays, primals):
            if isinstance(primal.type, ArrayType):
                complaint = f"the shadow of `{self.owners[at].name}` shares memory with `{name}`"
                b.require(b.one(ops.Disjoint(shadows[at], primal)), ValueError, complaint)
        return shadows

    def once(self) -> tuple[Sequence[Value], Typed]:
        call, shadows = self.call, self.shadows_at(ZERO)
        alike = all(fits(shadows[at].type, call.parts[at].type) for at in self.arrays)
        if alike and not self.request.atomic_add:
            result, rest = call.run(self._directly(), self.request.strong_zero, *shadows.values())
            return result.parts, self._returned(result.parts, list(rest))
        problem = self._problem()
        derivative = (
            with_tangents(problem.function, call.inputs) if self.is_forward else problem.reversed()
        )
        found = problem.emit(derivative, [*call.parts, *self._seeds(shadows)])
        results, amounts = found[: self.count], found[len(problem.function.body.yields) :]
        return results, self._returned(results, self._settled(shadows, amounts))

    def _directly(self) -> Function:
        if self.is_forward:
            function = with_tangents(self.function, self.call.inputs, in_place=True)
        else:
            outputs = None if self.outputs else ()  # A float is seeded with 1.
            function = with_gradient(self.function, self.call.inputs, True, outputs)
        function = pipeline.run(pipeline.AFTER_DIFFERENTIATION, function)
        if unneeded := [at for at in self.written if self.owners[at].kind is DuplicatedNoNeed]:
            drop_writes_to([function.body.args[at] for at in unneeded], function)
        owners = [self.owners[at].name for at in self.shadowed]
        groups = [(f"{name}'s shadow", len(list(same))) for name, same in groupby(owners)]
        return self.call.guarded(function, groups)

    # With seeds and results in arrays of their own, which are then copied or added to the shadows.

    def _problem(self) -> Problem:
        body, call = self.function.body, self.call
        body.yields += tuple(body.args[at] for at in self.written)
        outputs = [*self.outputs, *range(self.count, len(body.yields))]
        return Problem(
            self.function,
            call.parts,
            call.inputs,
            outputs,
            self.request.strong_zero,
            self.request.return_primal,
        )

    def _seeds(self, shadows: dict[int, Value]) -> list[Value]:
        if not self.is_forward:
            ones = (constant(1, self.function.body.yields[k].type) for k in self.outputs)
            return [*ones, *(shadows[at] for at in self.written)]
        parts = self.call.parts
        return [x if fits(x.type, parts[at].type) else b.copy_of(x) for at, x in shadows.items()]

    def _settled(self, shadows: dict[int, Value], amounts: Sequence[Value]) -> Sequence[Value]:
        """Update the shadows, and return the amounts that belong to none."""
        if self.is_forward:
            for at, tangent in zip(self.written, amounts[len(self.outputs) :], strict=True):
                b.copy_elements(shadows[at], tangent)
            return amounts[: len(self.outputs)]
        add = _add_atomically if self.request.atomic_add else b.add_elements
        for at, amount in zip(self.call.inputs, amounts, strict=True):
            if at in shadows:
                (b.copy_elements if at in self.written else add)(shadows[at], amount)
        return [amount for at, amount in zip(self.call.inputs, amounts) if at not in shadows]

    def _returned(self, results: Sequence[Value], amounts: Sequence[Value]) -> Typed:
        """The tangent of the result, or the gradients of the `Active` arguments."""
        rest, call = iter(amounts), self.call
        if self.is_forward:
            return derivative_of(Typed(call.packed_type, tuple(results)), call.result_type, rest)
        active = (arg.value for arg in self.args if arg.kind is Active)
        return Typed.tuple_of([derivative_of(value, value.type, rest) for value in active])

    def in_batches(self) -> tuple[Sequence[Value], Typed]:
        if len(self.batched) < len(self.duplicated):
            raise TypeError("if one argument is `BatchDuplicated`, all with shadows have to be")
        width = self.batched[0].width
        same = b.all_of(width.equals(arg.width) for arg in self.batched)
        b.require(same, ValueError, "all `BatchDuplicated` arguments need as many shadows")
        b.loop_nest([width], self.shadows_at)  # For its checks.
        linear = self._linearised()
        results = linear.results[: self.count]
        like = self._returned(results, self._like_amounts(results))

        def new_stack(kind: NumbaType, leaf: Typed) -> Typed:
            if kind != types.none and not stacks.is_stackable(kind):
                raise TypeError(f"a batch of tangents needs numbers, arrays or tuples, not {kind}")
            return (
                leaf
                if kind == types.none
                else stacks.new_stack(stacks.dtype_of(kind), [width, *stacks.shape_of(leaf)])
            )

        wholes = map_leaves(new_stack, like.type, like)

        def direction(index: Value) -> None:
            parts = [part for arg in self.duplicated for part in arg.shadow_parts(index)]
            shadows = dict(zip(self.shadowed, parts))
            found = self._returned(
                results, self._settled(shadows, linear.apply(self._seeds(shadows)))
            )
            for whole, leaf in zip(leaves_of(wholes), leaves_of(found)):
                if whole.parts:
                    stacks.set_item(whole, 0, index, leaf)

        over_batch(width, direction)
        return results, wholes

    def _like_amounts(self, results: Sequence[Value]) -> list[Value]:
        if self.is_forward:
            return [results[k] for k in self.outputs]
        return [self.call.parts[at] for at in self.call.inputs if at not in self.shadowed]

    def _linearised(self) -> Linearised:
        if linear := (pushforward if self.is_forward else pullback)(self._problem()):
            return linear
        primal = self.request.primal
        reason = (
            f"cannot push a batch of tangents through `{primal.name}`, which both prints or draws"
            " random numbers and replaces arrays in a loop."
        )
        raise refusal(primal.location, reason, "Pass the random numbers in, or use reverse mode.")


def _add_atomically(shadow: Value, amounts: Value) -> None:
    element = types.float32 if shadow.element_type == F32 else types.float64
    array = Typed.of(types.Array(element, shadow.array_type.ndim, "A"), shadow)

    def add(*point: Value) -> None:
        amount, indices = b.load(amounts, *point), Typed.tuple_of([*map(Typed.index, point)])
        args = array, indices, Typed.of(element, amount)
        b.if_else(amount.differs(0), lambda: Frame.detached().call(atomic_add, *args).parts[:0])

    b.loop_nest(b.shape_of(shadow), add)
