"""Random programs, checked against plain Python. Run `python -m tests.fuzz --help`."""
