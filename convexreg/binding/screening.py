"""The few columns that matter in wide data, for robust pilots and for losses that disregard rows.

A high-breakdown lasso would be the obvious pilot, but on wide data its path jumps from the empty
model to an overfitted one. Fits on rows that are cleaned in turn do far better: a LAD or trimmed
lasso of fixed strength shows the outliers, and least squares with MCP selects without them.
"""

from typing import Any

import numpy as np

from convexreg.core.context import FitLike
from convexreg.core.types import Array
from convexreg.fitting.dispatch import objective_of
from convexreg.results import Fit
from convexreg.terms.constraints import Box
from convexreg.terms.leverage import Leverage
from convexreg.terms.losses import Absolute, Squared
from convexreg.terms.penalties import L1, MCP
from convexreg.terms.robust import SScale, Trimmed

#: The cutoffs of successive cleanings, in robust scales. Many outliers inflate the first scale.
LENIENT, STRICT = (2.5, 2.5), (1.0, 2.0, 2.5)


def screened(context: Any) -> Array:
    """A mask of the columns that are worth a pilot's while."""
    mask, fit = _screen(context)
    if len(_boxes(context)) == len(context.stated):
        return mask
    # These columns alone can satisfy all the constraints.
    feasible = context.step(fit.model.unchecked(penalty=L1(), constraints=context.stated))
    return mask | (feasible.coef != 0)


def _boxes(context: Any) -> tuple[Box, ...]:
    """The constraints that the search obeys. Others would make its many paths far slower."""
    return tuple(each for each in context.stated if isinstance(each, Box))


def _screen(context: Any) -> tuple[Array, FitLike]:
    """The mask, and the least-squares fit whose row weights leave out the outliers."""
    (n, p), weights = context.data.X.shape, context.data.weights
    model = context.model.unchecked(constraints=_boxes(context), standardize="robust")
    alpha = float(np.sqrt(np.log(p + 1) / (2 * n)))
    median = model.unchecked(loss=Absolute(), penalty=L1(alpha), row_weights=Leverage(0.99, 8.0))
    first = context.step(median)
    # Distances miss the rows that stand out in a few columns only, which trimming may catch.
    trimmed = first.model.unchecked(loss=Trimmed(), penalty=L1(alpha * context.spread / 3))
    ends = []
    starts = _reweighted(context, first), first, context.step(trimmed)
    for fit, chain in zip(starts, (LENIENT, STRICT, LENIENT), strict=True):
        for cutoff in chain:
            sizes = np.abs(fit.residuals)
            kept = first.model.row_weights * (sizes <= cutoff * context.scale_of(fit))
            if kept.any():
                fit = context.step(model.unchecked(loss=Squared(), penalty=MCP(), row_weights=kept))
        ends.append(fit)

    def criterion(fit: FitLike) -> float:
        size = np.count_nonzero(fit.coef)
        variance = 2 * SScale(df=size + 1).total(fit.residuals[None] ** 2, weights)[0]
        return 2 * np.log(context.floored(np.sqrt(variance))) + size * np.log(n * p) / n

    best = min(ends, key=criterion)
    # MCP is quick to drop one of two correlated columns, and a screen had better keep both.
    lasso = context.step(best.model.unchecked(penalty=L1()))
    either = (best.coef != 0) | (lasso.coef != 0)
    return either if 4 * either.sum() <= n else best.coef != 0, best


def _reweighted(context: Any, first: Fit) -> FitLike:
    """A LAD lasso, refitted with less weight on its large residuals and on its large coefficients.

    Such reweighted L1 minimisation recovers more effects, among more outliers, than the lasso does.
    """
    fit, model = first, first.model
    objective = objective_of(model, context.data)
    for _ in range(8):
        scale = context.scale_of(fit)
        sizes = objective.placed[0].sizes(objective.to_theta(fit.coef, np.zeros(1)))[0]
        rows = model.row_weights / (1 + (fit.residuals / scale) ** 2)
        penalty = model.penalties[0].unchecked(weights=1 / (1 + 5 * sizes / scale))
        fit = context.step(model.unchecked(penalty=penalty, row_weights=rows))
    return fit
