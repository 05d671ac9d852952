"""The CVXPY route, which takes every subproblem."""

from convexreg.solvers.conic.cones import problem_class
from convexreg.solvers.conic.formulation import formulate
from convexreg.solvers.conic.route import BACK_ENDS, Cvxpy

__all__ = ["BACK_ENDS", "Cvxpy", "formulate", "problem_class"]
