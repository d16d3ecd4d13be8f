"""Reads `numba.cuda` kernels with the CPU front end, with or without a GPU."""
