"""The CPU back end: flattened IR to LLVM IR, inside a Numba intrinsic."""
