"""Forward and reverse mode, as transformations of the IR."""
