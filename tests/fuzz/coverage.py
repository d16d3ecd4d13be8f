"""Notes which passes change the programs that they are given."""

from contextlib import contextmanager
from unittest.mock import patch

from enzyme_numba.passes import pipeline


def _outline(function):
    return [(type(op), len(op.results), len(op.parent.ops)) for op in function.body.walk()]


@contextmanager
def passes_that_fire():
    """Gives a dictionary from the name of each pass that ran to whether it did anything."""
    fired, run = {}, pipeline.run

    def watched(passes, function):
        for transform in passes:
            name, before = getattr(transform, "func", transform).__name__, _outline(function)
            function = run([transform], function)
            fired[name] = fired.get(name, False) or _outline(function) != before
        return function

    with patch.object(pipeline, "run", watched):
        yield fired
