"""Derivatives that the user supplies, or that follow from an equation."""
