"""Compares derivatives with finite differences. Nothing else in the package takes any."""
