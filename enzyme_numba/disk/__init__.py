"""`cache=True`: machine code on disk, under a digest of everything that it was made from."""
