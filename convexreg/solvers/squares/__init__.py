"""Exact solvers for the square and Huber losses."""

from convexreg.solvers.squares.active_set import ActiveSet
from convexreg.solvers.squares.closed_form import ClosedForm

__all__ = ["ActiveSet", "ClosedForm"]
