"""A small typed SSA IR with regions. It knows nothing of the rest of the package."""
