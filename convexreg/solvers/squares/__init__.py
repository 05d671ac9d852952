"""Exact solvers for the square and Huber losses."""

from convexreg.solvers.squares.active_set import ActiveSet

__all__ = ["ActiveSet"]
