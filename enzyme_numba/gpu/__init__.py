"""The CUDA back end, and the front end for `numba.cuda` kernels. Only its use imports CUDA.

It cannot be called `cuda`: numba-cuda takes over every import with `numba.cuda` in its name.
"""
