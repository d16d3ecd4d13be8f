"""The order of the passes for the GPU."""

from __future__ import annotations

from functools import partial

from ..accumulations import promote_accumulations
from ..branches import simplify_branches
from ..dead_code import remove_dead_code
from ..expand_scalars import expand_scalars
from ..flatten import flatten
from ..forwarding import forward_memory
from ..hoist import hoist_invariants
from ..multiply_add import contract_products, form_multiply_adds
from ..pipeline import BEFORE_DIFFERENTIATION, TO_LOOPS, Pass
from ..speculation import speculate_products
from .barriers import remove_idle_barriers
from .block_sums import sum_in_blocks, sum_terms_in_memory
from .conditions import join_conditions, nest_alternatives
from .convergence import converge
from .early_loads import load_early
from .gathers import gather_from_neighbours
from .lower_threads import (
    clear_shared_buffers,
    lay_out_shared_buffers,
    report_errors,
    resolve_shuffles,
)
from .offload import OFFLOAD
from .paired_atomics import pair_atomics
from .private_updates import update_plainly
from .reciprocals import use_reciprocals
from .thread_memory import provide_thread_memory
from .tiles import transpose_tile_sums
from .user_atomics import form_atomic_accumulations
from .warp_sums import sum_in_warps

# Threads have to agree on barriers before there is a reverse sweep to keep in step.
KERNEL_BEFORE_DIFFERENTIATION: list[Pass] = [
    form_atomic_accumulations,
    *BEFORE_DIFFERENTIATION,
    join_conditions,
    simplify_branches,
    remove_dead_code,
    nest_alternatives,
    converge,
    remove_dead_code,
    contract_products,
    remove_dead_code,
]


def for_cuda(tape_limit: int) -> list[Pass]:
    return [
        *TO_LOOPS,
        *OFFLOAD,
        sum_terms_in_memory,
        transpose_tile_sums,
        promote_accumulations,
        remove_dead_code,
        update_plainly,
        gather_from_neighbours,
        sum_in_blocks,
        sum_in_warps,
        forward_memory,
        remove_dead_code,
        remove_idle_barriers,
        use_reciprocals,
        load_early,
        speculate_products,
        flatten,
        hoist_invariants,
        remove_dead_code,
        pair_atomics,
        partial(provide_thread_memory, limit=tape_limit),
        clear_shared_buffers,
        resolve_shuffles,
        form_multiply_adds,
        partial(expand_scalars, maths={}),
        report_errors,
        remove_dead_code,
        lay_out_shared_buffers,
    ]
