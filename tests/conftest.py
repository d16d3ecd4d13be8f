import os

# Numba reads this once, on import. Set it to 0 to test on a real GPU.
os.environ.setdefault("NUMBA_ENABLE_CUDASIM", "1")
os.environ.setdefault("NUMBA_CUDA_LOW_OCCUPANCY_WARNINGS", "0")

import shortcuts

from enzyme_numba.passes import pipeline

pipeline.verify_every_pass = True
shortcuts.install()
