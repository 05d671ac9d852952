"""Starts for a non-convex loss, which outliers must not have moved."""

import numpy as np

from convexreg.core.atoms import Check
from convexreg.core.subproblem import Subproblem
from convexreg.core.types import Array
from convexreg.fitting.loop import Loop
from convexreg.solvers.router import Router


def robust_starts(loop: Loop, strengths: Array, seed: object) -> Array:
    """A few points to descend from, at one strength."""
    return _least_absolute(loop)


def _least_absolute(loop: Loop) -> Array:
    """The median fit within the model's constraints; a median lasso when p > n/2."""
    objective = loop.objective
    design, (n, p) = objective.design, objective.data.X.shape
    problem = Subproblem(design, Check((0.5,)), (), objective.problem.region)
    weights = objective.tangent(None, np.zeros_like(objective.strengths))._replace(blocks=())
    if 2 * p > n:
        weights.l1[:, 1:] += np.sqrt(np.log(p + 1) / n) / 2
    return Router().solve(problem, weights).theta
