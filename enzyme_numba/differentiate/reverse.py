"""Reverse mode: the function runs forwards, and then the adjoints of its ops run backwards.

Adjoints name the forward values that they need as if all were still in scope. `caching` then
makes that true, by storing or recomputing them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import singledispatch

from ..analysis.activity import Activity
from ..analysis.collisions import Collisions
from ..analysis.dependences import has_free_order
from ..analysis.escapes import escaping_arrays
from ..analysis.overwrites import Overwrites
from ..ir import builder as b
from ..ir import ops
from ..ir.core import Block, Function, Op, Value, constant, is_zero, zero
from ..ir.rewrite import Rewriter
from ..ir.types import I64, ArrayType, Type, is_float
from .caching import Mirror, plan_caches
from .checkpoints import mark_loops, reverse_from_snapshots
from .contractions import contraction_products
from .custom_reverse import open_custom_calls
from .duals import WithShadows, zeros_like
from .grafts import remove_grafts
from .partials import is_square, partial
from .recounts import recount_searches
from .refilling import fills_of
from .replay import plan_replay
from .restoring import restored_arrays
from .sweep_fusion import postponed, turns_in_place

_TWINS = {"sin": "cos", "cos": "sin"}


def with_gradient(
    function: Function,
    inputs: Sequence[int],
    in_place: bool = False,
    outputs: Sequence[int] | None = None,
) -> Function:
    """Also returns the gradient of the first result with respect to the parameters at `inputs`.

    With `in_place`, the arrays among those are outputs too. Their shadows follow the parameters
    instead of the results, and go from the cotangent of the final contents to that of the initial.
    With `outputs`, it takes last a cotangent for each of those results, and pulls them back.
    """
    arrays = [k for k in inputs if not is_float(function.body.args[k].type)]
    given = arrays if in_place else []
    places = range(len(function.body.yields))[:1] if outputs is None else outputs

    def activity_in(function: Function) -> Activity:
        args, results = function.body.args, function.body.yields
        useful = [*(results[k] for k in places), *(args[k] for k in given)]
        return Activity(function, [args[k] for k in inputs], useful)

    function = recount_searches(open_custom_calls(function, activity_in), activity_in)
    function, shadows = _add_shadows(function, activity_in(function), arrays, given)
    body = function.body
    results = [body.yields[k] for k in places]
    seeds = [Value(_as_strided(x.type), body) for x in results] if outputs is not None else []
    body.args += tuple(seeds)
    sweep = ReverseSweep(function, activity_in(function), shadows)
    with b.appending(body, nested=False):
        for result, seed in zip(results, seeds or [constant(1, x.type) for x in results]):
            sweep.add_cotangent(result, seed)
        sweep.reverse(body, fused=not sweep.is_split)
    wanted = (body.args[k] for k in inputs if k not in given)
    body.yields += tuple(sweep.adjoint(x) if is_float(x.type) else shadows[x] for x in wanted)
    plan_caches(sweep.mirrors, sweep.overwrites, sweep.escaping, set(shadows.values()))
    return remove_grafts(function)


def _as_strided(type_: Type) -> Type:
    return replace(type_, contiguous=not type_.ndim) if isinstance(type_, ArrayType) else type_


def _add_shadows(
    function: Function, activity: Activity, wanted: Sequence[int], given: Sequence[int]
) -> tuple[Function, dict[Value, Value]]:
    copier, parameters = WithShadows(activity), function.body.args

    def body(*args: Value) -> Sequence[Value]:
        copier.duals.update(zip((parameters[k] for k in given), args[len(parameters) :]))
        for k, (old, new) in enumerate(zip(parameters, args)):
            if k not in given and (copier.has_dual(old) or k in wanted):
                copier.duals[old] = zeros_like(new)
        return copier.inline(function.body, args[: len(parameters)])

    types = [arg.type for arg in (*parameters, *(parameters[k] for k in given))]
    copy = b.function(function.name, types, body)
    return copy, {copier[old]: shadow for old, shadow in reversed(copier.duals.items())}


class ReverseSweep:
    def __init__(self, function: Function, activity: Activity, shadows: dict[Value, Value]) -> None:
        self.activity, self.shadows = activity, shadows
        self.checkpoint_budget = mark_loops(function)
        self.collisions = Collisions(activity.aliases)
        self.restored = restored_arrays(function, self.collisions)
        self.overwrites = Overwrites(function, activity.aliases, self.restored)
        self.fills = fills_of(function, self.overwrites)
        self.to_reverse = activity.active | self.restored
        self.escaping = escaping_arrays(function)
        self.is_split = any(getattr(op, "code", None) is ops.PAUSE for op in function.body.ops)
        if self.is_split:
            lasting = (x for x in shadows.values() if x in self.escaping)
            self.to_reverse |= {x.owner for x in lasting if isinstance(x.owner, ops.Alloc)}
        self.exempt = contraction_products(function)
        self.adjoints: dict[Value, Value] = {}
        self.mirrors: list[Mirror] = []

    def adjoint(self, value: Value) -> Value:
        return self.adjoints.get(value, zero(value.type))

    def add_adjoint(self, value: Value, amount: Value) -> None:
        if self.activity.is_active(value):
            self.adjoints[value] = b.apply("plus", self.adjoint(value), amount)

    def add_cotangent(self, value: Value, amount: Value) -> None:
        """For a number, or for an array as it is now."""
        if is_float(value.type):
            self.add_adjoint(value, amount)
        elif self.activity.is_active(value):
            b.add_elements(self.shadows[value], amount)

    def active_floats(self, values: Iterable[Value]) -> list[Value]:
        return [
            value for value in values if is_float(value.type) and self.activity.is_active(value)
        ]

    def reverse(self, block: Block, fused: bool) -> None:
        """Emit the adjoints of a block's ops. If `fused`, they are going into that very block."""
        for op in reversed(list(block.ops)):
            seeded = any(not is_zero(self.adjoint(x)) for x in self.active_floats(op.results))
            # An opaque op can fill a new array with active values, and write to no other.
            changed = self.activity.aliases.written_by(op).union(op.walk())
            if seeded or not changed.isdisjoint(self.to_reverse):
                with b.located(op.location):
                    self.reverse_op(op, fused, seeded)

    def reverse_op(self, op: Op, fused: bool, seeded: bool) -> None:
        if fused and op is op.parent.ops[-1] and turns_in_place(op, self.activity, self.collisions):
            for value, amount in self.reverse_in_place(op, self.seeds(op)):
                self.add_adjoint(value, amount)
        elif not ((fused and seeded and op.regions and self.fuse(op)) or self.replay(op, fused)):
            self.reverse_on_tape(op)

    def reverse_on_tape(self, op: Op) -> None:
        (reverse_from_snapshots if getattr(op, "snapshots", ()) else adjoint_of)(op, self)

    def reverse_region(
        self, block: Block, seeds: Iterable[Value], wanted: Sequence[Value]
    ) -> list[Value]:
        """The adjoints of `wanted`, given those of what the block yields."""
        outer, self.adjoints = self.adjoints, {}
        for value, seed in zip(block.yields, seeds):
            if is_float(value.type):
                self.add_adjoint(value, seed)
        self.reverse(block, fused=b.open_blocks()[-1] is block)
        found = [self.adjoint(value) for value in wanted]
        self.adjoints = outer
        return found

    def mirror(
        self, block: Block, arg_types: Iterable[Type], body: Callable[..., list[Value]]
    ) -> Block:
        """The region that reverses `block`."""
        region = b.region(arg_types, body)
        self.mirrors.append(Mirror(block, region))
        return region

    def seeds(self, op: Op) -> list[Value]:
        return [self.adjoint(result) if is_float(result.type) else result for result in op.results]

    def add_adjoints(self, values: Iterable[Value], amounts: Iterable[Value]) -> None:
        for value, amount in zip(values, amounts, strict=True):
            self.add_adjoint(value, amount)

    def fuse(self, op: Op) -> bool:
        """Reverse each pass through a region straight after it, so that no tape is needed."""
        if isinstance(op, ops.While) or self.active_floats(getattr(op, "carried", ())):
            return False
        amounts = [self.adjoint(result) for result in self.active_floats(op.results)]
        with postponed(op, amounts, self.overwrites) as moved:
            found = self.reverse_in_place(op, self.seeds(op)) if moved else []
        for value, amount in found:
            self.add_adjoint(value, amount)
        if moved and isinstance(op, ops.Generic):
            op.replace_with(ops.GenericAdjoint(op.extents, op.iterators, op.body))
        return moved

    def replay(self, op: Op, fused: bool) -> bool:
        """Run a loop again, fused with its reverse, where its iterations need a long tape each."""
        fused &= isinstance(op.parent.owner, ops.For) and not ops.launch_around(op)
        plan = isinstance(op, ops.For) and plan_replay(op, self.activity, self.overwrites, fused)
        if not plan:
            return False
        seeds = self.seeds(op)
        with plan.moved(self.overwrites):
            found = self.reverse_in_place(op, seeds)
        for value, amount in found:
            self.add_adjoint(value, amount)
        return True

    def reverse_in_place(self, op: Op, seeds: Sequence[Value]) -> list[tuple[Value, Value]]:
        """Add its reverse to each region of `op`. Returns the adjoints of what they capture."""
        captured = self.active_floats(op.captures())
        for region in op.regions:
            with b.appending(region):
                amounts = self.reverse_region(region, seeds, captured)
            region.yields += tuple(amounts)
        return [(value, op.add_result(value.type)) for value in captured]

    def is_first_use(self, op: ops.Assign) -> bool:
        """Whether `op` fills a new array, so that nobody will look at its shadow again."""
        allocation, nest = op.array.owner, op.nest
        if not isinstance(allocation, ops.Alloc) or allocation.parent is not nest.parent:
            return False
        block = nest.parent.ops
        between = block[block.index(allocation) : block.index(nest)]
        aliases = self.activity.aliases
        touched = aliases.read_by(nest).union(*map(aliases.written_by, between))
        return (
            op.array not in touched
            and "sequential" not in nest.iterators
            and op.array.array_type.ndim == len(nest.extents)
        )


@singledispatch
def adjoint_of(op: Op, sweep: ReverseSweep) -> None:
    raise NotImplementedError(f"`{op.mnemonic}` has no adjoint")


def _twin(op: ops.Apply) -> Value:
    """A cosine costs little beside the sine, so the tape gets the chance to keep it."""
    twin = ops.Apply(_TWINS[op.name], op.args)
    for other in op.parent.ops:
        if isinstance(other, ops.Apply) and (other.name, other.args) == (twin.name, twin.args):
            return other.result
    with b.inserting(op.parent, op.parent.ops.index(op)):
        return b.place(twin)[0]


@adjoint_of.register
def _apply(op: ops.Apply, sweep: ReverseSweep) -> None:
    product = "mul" if op in sweep.exempt else "strong_mul"
    if is_square(op):
        sweep.add_adjoint(op.args[0], b.apply(product, sweep.adjoint(op.result) * 2, op.args[0]))
        return
    for k, arg in enumerate(op.args):
        slope = partial(op.name, k, *op.args, op.result) if sweep.activity.is_active(arg) else None
        if slope is not None and op.name in _TWINS and b.open_blocks()[-1] is not op.parent:
            slope = _twin(op) if op.name == "sin" else -_twin(op)
        if slope is not None:
            sweep.add_adjoint(arg, b.apply(product, sweep.adjoint(op.result), slope))


@adjoint_of.register
def _cast(op: ops.Cast, sweep: ReverseSweep) -> None:
    sweep.add_adjoint(op.value, b.cast(sweep.adjoint(op.result), op.value.type))


@adjoint_of.register
def _select(op: ops.Select, sweep: ReverseSweep) -> None:
    amount, nothing = sweep.adjoint(op.result), zero(op.result.type)
    sweep.add_adjoint(op.if_true, b.select(op.condition, amount, nothing))
    sweep.add_adjoint(op.if_false, b.select(op.condition, nothing, amount))


@adjoint_of.register
def _alloc(op: ops.Alloc, sweep: ReverseSweep) -> None:
    """Only for a shadow that the tape holds on to, which the next reverse sweep will use again."""
    if is_float(op.element):
        for parameter in () if op.parent.owner else op.parent.args:
            if sweep.shadows.get(parameter) is op.result:
                sweep.shadows[parameter] = b.copy_of(op.result)
        b.generic(op.shape, lambda *_: b.assign(op.result, zero(op.element)))


@adjoint_of.register
def _load(op: ops.Load, sweep: ReverseSweep) -> None:
    shadow = sweep.shadows[op.array]
    b.emit(ops.Accumulate(shadow, op.indices, sweep.adjoint(op.result), mask=op.mask))


@adjoint_of.register
def _write(op: ops.Write, sweep: ReverseSweep) -> None:
    """An overwritten element no longer affects the result, so its adjoint restarts at zero."""
    if op.array in sweep.restored and sweep.fills.keys().isdisjoint(op.ancestors()):
        with b.inserting(op.parent, op.parent.ops.index(op)):
            (before,) = b.place(op.as_kind(ops.Load))
        b.emit(op.as_kind(ops.Store, value=before))
    if not (is_float(op.value.type) and sweep.activity.is_active(op.array)):
        return
    kind = ops.TableLoad if isinstance(op, ops.TableStore) else ops.Load
    element = kind(sweep.shadows[op.array], op.indices, mask=op.mask)
    nothing = zero(op.value.type)
    if isinstance(op, ops.Store) and ops.launch_around(op):
        # Of threads that store the same value in one place, only one may take its cotangent.
        amount = b.one(element.as_kind(ops.Atomic, name="exch", args=(nothing,)))
    else:
        amount = b.one(element)
        if isinstance(op, ops.Store):
            b.emit(element.as_kind(ops.Store, value=nothing))
    sweep.add_adjoint(op.value, amount)


@adjoint_of.register
def _element(op: ops.Element, sweep: ReverseSweep) -> None:
    b.emit(ops.AddTo(sweep.shadows[op.array], op.map, sweep.adjoint(op.result)))


@adjoint_of.register
def _mapped_write(op: ops.MappedWrite, sweep: ReverseSweep) -> None:
    shadow = sweep.shadows[op.array]
    sweep.add_adjoint(op.value, b.element(shadow, op.map))
    if isinstance(op, ops.Assign) and not sweep.is_first_use(op):
        b.assign(shadow, zero(op.value.type), op.map)


@adjoint_of.register
def _matmul(op: ops.MatMul, sweep: ReverseSweep) -> None:
    def as_it_was(matrix: Value) -> Value:
        if not sweep.overwrites.after(op, matrix):
            return matrix
        with b.inserting(op.parent, op.parent.ops.index(op)):
            return b.copy_of(matrix)

    amount, flip_a, flip_b = sweep.shadows[op.out], op.transpose_a, op.transpose_b
    if sweep.activity.is_active(op.a):
        other = as_it_was(op.b)
        factors = (other, amount, flip_b, True) if flip_a else (amount, other, False, not flip_b)
        b.emit(ops.MatMul(sweep.shadows[op.a], *factors))
    if sweep.activity.is_active(op.b):
        other = as_it_was(op.a)
        factors = (amount, other, True, flip_a) if flip_b else (other, amount, not flip_a, False)
        b.emit(ops.MatMul(sweep.shadows[op.b], *factors))


@adjoint_of.register
def _if(op: ops.If, sweep: ReverseSweep) -> None:
    seeds, captured = sweep.seeds(op), sweep.active_floats(op.captures())
    arms = [
        sweep.mirror(arm, (), lambda: sweep.reverse_region(arm, seeds, captured))
        for arm in op.regions
    ]
    sweep.add_adjoints(captured, b.emit(op.but(then=arms[0], otherwise=arms[1])))


@adjoint_of.register
def _barrier(op: ops.Barrier, sweep: ReverseSweep) -> None:
    b.emit(ops.Barrier())


@adjoint_of.register
def _atomic(op: ops.Atomic, sweep: ReverseSweep) -> None:
    """Those that are left only find an extreme, which its winner then stores."""


@adjoint_of.register
def _shuffle(op: ops.Shuffle, sweep: ReverseSweep) -> None:
    """Each lane collects the cotangents of the lanes that took its value."""
    amount, launch = sweep.adjoint(op.result), ops.launch_around(op)
    assert launch
    own = launch.thread_number(launch.thread_index) & ops.WARP_SIZE - 1

    def from_lane(lane: Value) -> list[Value]:
        source, theirs = (b.one(ops.Shuffle(x, "index", lane)) for x in (op.amount, amount))
        return [b.select((source & ops.WARP_SIZE - 1).equals(own), theirs, zero(amount.type))]

    if op.mode == "index":
        (taken,) = b.for_loop(ops.WARP_SIZE, from_lane)
    else:
        taken = b.one(op.but(value=amount, amount=-op.amount if op.mode == "rotate" else op.amount))
    sweep.add_adjoint(op.value, taken)


@adjoint_of.register
def _generic(op: ops.Generic, sweep: ReverseSweep) -> None:
    seeds, captured = sweep.seeds(op), sweep.active_floats(op.captures())
    types = [I64] * len(op.extents)
    body = sweep.mirror(op.body, types, lambda *_: sweep.reverse_region(op.body, seeds, captured))
    kind = ops.Generic if isinstance(op, ops.GenericAdjoint) else ops.GenericAdjoint
    sweep.add_adjoints(captured, b.emit(kind(op.extents, op.iterators, body)))


@adjoint_of.register
def _loop(op: ops.Loop, sweep: ReverseSweep) -> None:
    """The adjoints of carried values are carried backwards; those of captured values are sums."""
    seeds, captured = sweep.seeds(op), sweep.active_floats(op.captures())
    carried = sweep.active_floats(op.carried)
    places = [op.carried.index(value) for value in carried]
    is_free = isinstance(op, ops.For) and has_free_order(op, sweep.activity.aliases)

    def body(_: Value, *amounts: Value) -> list[Value]:
        if op in sweep.fills:
            Rewriter().run(sweep.fills[op])
            b.emit(ops.Barrier())
        now = dict(enumerate(seeds)) | dict(zip(places, amounts))
        return sweep.reverse_region(op.body, now.values(), carried + captured)

    if op in sweep.fills:
        b.emit(ops.Barrier())  # Other threads may still be reading the last tiles.
    region = sweep.mirror(op.body, [I64, *(value.type for value in carried)], body)
    count = op.count if isinstance(op, ops.For) else op.results[-1]
    # Hardware foresees a walk through memory only if all its loops go the same way.
    descending = not (is_free or getattr(op, "descending", False))
    loop = ops.For(tuple(seeds[k] for k in places), region, count=count, descending=descending)
    loop.parallel = isinstance(op, ops.For) and op.parallel
    # Inside another loop, one that runs until it is done is a search or a solver's few steps.
    loop.short = isinstance(op, ops.While) and any(isinstance(x, ops.Loop) for x in op.ancestors())
    sweep.add_adjoints([*(op.inits[k] for k in places), *captured], b.emit(loop))
