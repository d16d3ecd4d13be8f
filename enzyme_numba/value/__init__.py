"""The value alone on the CPU: our code runs first, and Numba's stands behind it."""
