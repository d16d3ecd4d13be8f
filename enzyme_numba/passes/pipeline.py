"""The order of the passes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import partial, wraps

from ..interrupts import deliver_interrupt
from ..ir.builder import setting
from ..ir.core import Function, InvalidIR
from ..ir.types import Type
from ..ir.verifier import verify
from .accumulations import expand_accumulations, form_accumulations, promote_accumulations
from .borders import peel_borders
from .bounds import apply_bounds
from .branches import simplify_branches
from .chunk_growth import grow_in_chunks
from .chunk_reductions import chunk_reductions
from .collapse_generics import collapse_generics
from .dead_code import remove_dead_code
from .expand_scalars import expand_scalars
from .extremes import use_known_values
from .flatten import flatten
from .forwarding import forward_memory
from .fuse_generics import fuse_generics
from .fuse_loops import fuse_loops
from .hoist import hoist_invariants
from .idle_adjoints import skip_idle_adjoints
from .jam import jam_loops
from .lanes import vectorise
from .lanes.batches import copy_initial_arrays
from .lanes.totals import defer_totals
from .lifetimes import trim_lifetimes
from .loops import forget_snapshots, simplify_loops
from .lower_add_to import lower_add_to
from .lower_generics import lower_generics
from .merge_branches import merge_branches
from .multiply_add import form_multiply_adds
from .old_values import copy_old_values
from .prefetch import prefetch_rows
from .reciprocals import share_reciprocals
from .restructure import restructure_scalar_loops
from .scratch import privatise_scratch
from .shapes import propagate_shapes
from .small_arrays import carry_elements, unroll_small_generics
from .speculation import speculate_products
from .streaming import stream_stores
from .sums import isolate_sums
from .tables import tabulate_repeats
from .threads import use_threads
from .wide_casts import expand_wide_casts
from .workspaces import try_workspaces

Pass = Callable[[Function], Function]

_TIDY: list[Pass] = [simplify_branches, remove_dead_code, simplify_loops, apply_bounds]

# Derivatives of optimised code need far less tape than optimised derivatives do.
BEFORE_DIFFERENTIATION: list[Pass] = [
    *_TIDY,
    propagate_shapes,
    *_TIDY,
    unroll_small_generics,
    carry_elements,
    forward_memory,
    remove_dead_code,
    isolate_sums,
    hoist_invariants,
    remove_dead_code,
    fuse_generics,
    remove_dead_code,
    form_accumulations,
    remove_dead_code,
    promote_accumulations,
    tabulate_repeats,
    remove_dead_code,
    privatise_scratch,
    try_workspaces,
    copy_old_values,
    fuse_loops,
    forward_memory,
    remove_dead_code,
    chunk_reductions,
    simplify_branches,
    remove_dead_code,
]

AFTER_DIFFERENTIATION: list[Pass] = [remove_dead_code, grow_in_chunks]


TO_LOOPS: list[Pass] = [
    forget_snapshots,
    use_known_values,
    remove_dead_code,
    collapse_generics,
    lower_add_to,
    lower_generics,
    form_accumulations,
    remove_dead_code,
    *_TIDY,
    forward_memory,
    hoist_invariants,
    remove_dead_code,
]


def for_cpu(vector_bits: int, parallel: bool = False) -> list[Pass]:
    return [
        *TO_LOOPS,
        share_reciprocals,
        fuse_loops,
        trim_lifetimes,
        forward_memory,
        remove_dead_code,
        partial(use_threads, automatic=parallel),
        peel_borders,
        copy_initial_arrays,
        hoist_invariants,
        promote_accumulations,
        remove_dead_code,
        partial(restructure_scalar_loops, vector_bits=vector_bits),
        hoist_invariants,
        remove_dead_code,
        partial(jam_loops, vector_bits=vector_bits),
        remove_dead_code,
        skip_idle_adjoints,
        partial(vectorise, vector_bits=vector_bits),
        defer_totals,
        merge_branches,
        remove_dead_code,
        speculate_products,
        expand_accumulations,
        prefetch_rows,
        stream_stores,
        flatten,
        hoist_invariants,
        form_multiply_adds,
        partial(expand_wide_casts, vector_bits=vector_bits),
        expand_scalars,
        remove_dead_code,
    ]


verify_every_pass = False  # The tests set this. It makes compiling about a tenth slower.


Observer = Callable[[str, Function], None]
_observer: ContextVar[Observer | None] = ContextVar("observer", default=None)


def observed(observer: Observer) -> AbstractContextManager[None]:
    """A context in which it is told the name and the result of each pass."""
    return setting(_observer, observer)


def _name_of(transform: Pass) -> str:
    return getattr(getattr(transform, "func", transform), "__name__", repr(transform))


def run(passes: Iterable[Pass], function: Function) -> Function:
    """A pass may change the function that it is given."""
    for transform in passes:
        deliver_interrupt()
        function = transform(function)
        if observer := _observer.get():
            observer(_name_of(transform), function)
        if verify_every_pass:
            verify(function)
    verify(function)
    return function


def run_users(passes: Iterable[Pass], function: Function) -> Function:
    """Each has to leave valid IR that takes and returns what it did."""

    def types_of(function: Function) -> list[list[Type]]:
        return [
            [value.type for value in part] for part in (function.body.args, function.body.yields)
        ]

    for transform in passes:
        before, complaint = types_of(function), f"the pass `{_name_of(transform)}`"
        if not isinstance(changed := transform(function), Function):
            raise TypeError(f"{complaint} has to return a function, not {changed!r}")
        try:
            function = run([wraps(transform)(lambda _: changed)], function)
        except InvalidIR as error:
            raise InvalidIR(f"after {complaint}, {error}") from None
        if types_of(function) != before:
            raise InvalidIR(f"{complaint} changed the types of parameters or results")
    return function
