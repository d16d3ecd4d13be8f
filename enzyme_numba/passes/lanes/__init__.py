"""Runs the iterations of independent loops side by side, one to a vector lane, at any depth.

`choice` decides which loops, `widen` rewrites their bodies, and `strips` arranges the results.
"""

from .strips import vectorise

__all__ = ["vectorise"]
