"""Reverses a counted loop from a few snapshots of its state, one taped segment at a time."""

from .policy import Policy, adds_checkpoints, following, mark_loops
from .sweeps import reverse_from_snapshots

__all__ = ["Policy", "adds_checkpoints", "following", "mark_loops", "reverse_from_snapshots"]
