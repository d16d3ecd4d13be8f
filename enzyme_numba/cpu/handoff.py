"""Spares our code a round of LLVM's optimiser."""

from __future__ import annotations

from typing import Any

from llvmlite import binding


def optimise_once(library: Any) -> None:
    """Numba simplifies each function in full, and again with its module, which repeats our passes.

    Variables still go into registers first, so that Numba can pair up its reference counts.
    """

    def tidy(module: Any) -> None:
        module.data_layout = library.codegen._data_layout
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, library.codegen._pass_builder())

    library._optimize_functions = tidy
