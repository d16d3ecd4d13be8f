from enzyme_numba.passes import pipeline

pipeline.verify_every_pass = True
