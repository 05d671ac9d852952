"""The best intercepts for given slopes, under a square, Huber or check loss."""

import numpy as np
from scipy import optimize

from convexreg.core.atoms import Check, Square
from convexreg.core.data import dense
from convexreg.core.types import Array
from convexreg.fitting.objective import Objective


def best_intercepts(objective: Objective, theta: Array) -> Array:
    """One point, all of whose intercepts are equal, with each moved to its minimum."""
    design, loss, weights = objective.design, objective.problem.loss, objective.rows[0]
    residuals = design.residuals(theta).reshape(design.levels, -1)[0]
    if isinstance(loss, Check):
        order = np.argsort(residuals)
        shares = np.cumsum(weights[order])
        shift = residuals[order[np.searchsorted(shares, np.multiply(loss.taus, shares[-1]))]]
    elif isinstance(loss, Square):
        column = dense(design.Z[:, :1]).ravel()
        shift = (weights * column) @ residuals / (weights @ column**2)
    else:
        shift = optimize.brentq(
            lambda level: weights @ loss.slope(residuals - level),
            residuals.min(),
            residuals.max(),
            xtol=1e-15 * design.spread,
            maxiter=500,
        )
    best = theta.copy()
    best[0, : design.levels] += shift
    return best
