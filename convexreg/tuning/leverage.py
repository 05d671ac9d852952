"""Leverage points in the default criterion, under a loss that may disregard rows.

A small coefficient on a useless column can move the fit onto a bad leverage point. A bounded loss
then falls by all that the row cost as an outlier, which is far more than the χ² gain that the
criterion charges for. Good leverage points, though, are the most informative rows. So the leverage
points count only in the share of them that are good.
"""

import numpy as np

from convexreg.core.location import mads, weighted_median
from convexreg.core.types import Array
from convexreg.fitting.objective import Objective
from convexreg.results.outliers import CUTOFF
from convexreg.terms.leverage import distances_of


def discount(objective: Objective, theta: Array, scores: Array, factors: Array) -> Array:
    """What to add to the scores of a path, which hold each output's loss times its factor.

    A leverage point is far out in the columns of the fit with the lowest score, or of a sparser
    one. It is bad if it is an outlier of the fit that the other rows choose.
    """
    weights, is_far = objective.data.weights, np.zeros(objective.data.n, bool)
    pairs = list(zip(objective.parts, objective.split(theta), strict=True))
    slopes = [points[: scores.argmin() + 1, part.levels :] for part, points in pairs]
    if (used := np.any(slopes, axis=(0, 1))).any():
        distances = distances_of(objective.data.X[:, used], weights)
        is_far = distances.values > distances.cutoff()
    if not is_far.any():
        return np.zeros(len(theta))
    changes = factors[:, None] * [_gains(part, points, is_far) for part, points in pairs]
    chosen = np.argmin(scores + changes.sum(axis=0))
    shares = []
    for part, points in pairs:
        (residuals,) = part.design.residuals(points[[chosen]])
        residuals -= weighted_median(residuals[~is_far], weights[~is_far])
        is_bad = np.abs(residuals) > CUTOFF * mads(residuals[~is_far], weights[~is_far])
        shares.append(np.average(is_bad[is_far], weights=weights[is_far]))
    return shares @ changes


def _gains(objective: Objective, theta: Array, is_far: Array) -> Array:
    """How much higher each loss is if the far rows keep the residuals of the last fit."""
    fixed, gains = objective.design.residuals(theta[-1:])[0, is_far], []
    for points in np.array_split(theta, min(1 + len(theta) * len(is_far) // 2**20, len(theta))):
        residuals = objective.design.residuals(points)
        changed = residuals.copy()
        changed[:, is_far] = fixed
        gains.append(objective.loss(points, changed) - objective.loss(points, residuals))
    return np.concatenate(gains)
