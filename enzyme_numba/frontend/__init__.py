"""From the typed IR of Numba to ours."""
