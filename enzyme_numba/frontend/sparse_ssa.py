"""Numba's SSA form, made in a time that grows with the function and not with its square.

Numba rewrites every block for each variable that is assigned twice, and each loop brings one.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from numba.core import ir_utils, postproc, ssa, untyped_passes
from numba.core.compiler_machinery import register_pass


@register_pass(mutates_CFG=False, analysis_only=False)
class SparseSSA(untyped_passes.ReconstructSSA):
    _name = "enzyme_numba_sparse_ssa"

    def run_pass(self, state: Any) -> bool:
        state.func_ir.blocks = _in_ssa_form(state.func_ir.blocks)
        self._patch_locals(state)
        state.func_ir._definitions = ir_utils.build_definitions(state.func_ir.blocks)
        postproc.PostProcessor(state.func_ir).run()
        return True


def _in_ssa_form(given: dict[int, Any]) -> dict[int, Any]:
    """Numba's own steps, on only the blocks that name a variable or may get a phi for it."""
    blocks, cfg = dict(given), ir_utils.compute_cfg_from_blocks(given)
    frontiers, variables_of = ssa._iterated_domfronts(cfg), ssa._CacheListVars()
    named_in: dict[str, dict[int, None]] = defaultdict(dict)  # In order, which decides the names.
    for label, block in blocks.items():
        for statement in block.body:
            for variable in statement.list_vars():
                named_in[variable.name][label] = None
    for name in ssa._find_defs_violators(blocks, cfg):
        some, definitions = ssa._fresh_vars({k: blocks[k] for k in named_in[name]}, name)
        joins = ssa._compute_phi_locations(frontiers, definitions)
        some |= {label: blocks[label] for label in joins if label not in some}
        blocks |= ssa._fix_ssa_vars(some, name, definitions, cfg, frontiers, variables_of)
    return blocks
