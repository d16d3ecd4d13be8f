"""Turns the loop nests of the host into launches."""

from ..pipeline import Pass

OFFLOAD: list[Pass] = []
