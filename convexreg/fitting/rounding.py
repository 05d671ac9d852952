"""What rounding does to a point on its way from the solvers' variables to the user's numbers.

Solvers see centred columns, while a prediction adds up ``X @ coef`` and the intercept. Where those
terms cancel, the numbers that are returned can have another objective than the solver's point.
A cheap bound rules that out for most points; the others are measured on the user's X and y.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from convexreg.core.accurate import EPS, accurate_residuals
from convexreg.core.types import Array
from convexreg.fitting.objective import Objective
from convexreg.problem.excess import FAR
from convexreg.problem.scaling import OFFSET

#: The share by which rounding may move the loss of a point that is called a minimum.
TOLERANCE = 1e-6
#: Errors in the fitted values of up to this many spreads of y are allowed for, and no greater ones.
ALLOWANCE = 1e-9
#: Terms cancel if their rounding can move the predictions by more spreads of y than this.
CANCELLING = 1e-5
#: The least loss that keeps its digits, and whose derivatives do. Its reciprocal is the largest.
TINY = 1e-280


class Measurement(NamedTuple):
    """Of each member of a batch."""

    #: The loss of its numbers on the user's data.
    loss: Array
    #: Whether that is no longer the loss of the point that they stand for.
    drifts: Array
    #: Whether its predictions are lost in the rounding of their terms.
    cancels: Array
    #: By how much its residuals typically exceed the point's.
    shift: Array


def rounding_bound(objective: Objective, theta: Array) -> Array:
    """For each point, about the most that rounding changes a typical row's fitted value."""
    offsets = objective.raw.offsets
    reach = np.sqrt(np.vecdot(theta, theta)) * (EPS * OFFSET * theta.shape[1] ** 0.5)
    if offsets is not None:
        reach += np.abs(theta[:, objective.raw.levels :]) @ offsets * EPS
    return reach + EPS * abs(objective.scaling.offset)


def allowance(objective: Objective) -> float:
    """The largest error in a fitted value that is excused. It includes the rounding of y itself."""
    return ALLOWANCE * objective.raw.spread + 2 * EPS * abs(objective.scaling.offset)


def check_range(objective: Objective, size: float) -> None:
    """Refuse residuals of a size at which a high power of them leaves the range of floats."""
    degree = objective.model.loss.degree
    if abs(degree * math.log(size)) > -math.log(TINY):
        raise ValueError(
            f"{objective.model.loss!r} of residuals of size {size:.1g} is beyond the range of "
            "floats. Change the units of y, so that the residuals are of about size 1."
        )


def check_underflow(objective: Objective, theta: Array, loss: Array) -> None:
    """Refuse points whose loss has vanished although their residuals have not."""
    if objective.model.loss.degree > 2 and (vanished := loss < TINY).any():
        size = np.abs(objective.raw.residuals(theta[vanished])).max()
        if size > allowance(objective):
            check_range(objective, size)


def in_doubt(objective: Objective, theta: Array, loss: Array) -> Array:
    """The members whose loss the bound does not show to keep eight digits."""
    degree, spread = objective.model.loss.degree, objective.raw.spread
    # An error counts against the size of the residuals, or against y's spread if that is less.
    errors = rounding_bound(objective, theta) * (1e8 * max(degree, 1) * objective.spread / spread)
    sizes = np.minimum(np.abs(loss) ** (1 / degree), objective.spread)
    return (errors > sizes).nonzero()[0]


def measure(objective: Objective, theta: Array, coefs: Array, intercepts: Array) -> Measurement:
    """Compare points with the coefficients and intercepts that stand for them."""
    if objective.is_stacked:
        count = len(objective.parts)
        each = [
            measure(part, own, coefs[:, k::count], intercepts[:, [k]])
            for k, (part, own) in enumerate(
                zip(objective.parts, objective.split(theta), strict=True)
            )
        ]
        loss, drifts, lost, shifts = map(np.array, zip(*each, strict=True))
        if len(objective.losses) < count:
            # The parts have no losses of their own, and say only whether terms cancel.
            loss, drifts = objective.loss(theta)[None], lost
        return Measurement(loss.sum(axis=0), drifts.any(0), lost.any(0), np.hstack(list(shifts)))
    batches = -(-intercepts.size * objective.data.n // 1_000_000)
    parts = (np.array_split(each, min(batches, len(theta))) for each in (theta, coefs, intercepts))
    found = [_measure(objective, *batch) for batch in zip(*parts, strict=True)]
    return Measurement(*map(np.concatenate, zip(*found, strict=True)))


def _measure(objective: Objective, theta: Array, coefs: Array, intercepts: Array) -> Measurement:
    data, raw, mix = objective.data, objective.raw, objective.design.mix
    used = np.flatnonzero(coefs.any(axis=0)) if coefs.any() else [0]
    X, coefs = data.X[:, used], coefs[:, used]
    # A loss that ignores a shift needs no intercept, but without one the residuals lose digits.
    is_shifted = objective.model.loss.ignores_shift and not objective.model.fit_intercept
    centres = -(coefs @ objective.scaling.center[used])[:, None] if is_shifted else intercepts
    actual = accurate_residuals(X, data.y, coefs, centres)
    meant = raw.residuals(theta).reshape(actual.shape)
    shift = np.median(actual - meant, axis=2)
    if objective.model.loss.ignores_shift:
        meant, shift = meant + shift[:, :, None], 0 * shift

    def loss(residuals: Array) -> Array:
        residuals = residuals if raw.levels > 1 else residuals[:, 0].copy()
        return objective.loss(theta, residuals if mix is None else mix(residuals.T).T)

    excused = allowance(objective) + EPS * np.abs(raw.y)
    errors = actual - meant
    errors -= errors.clip(-excused, excused)
    if objective.is_linear:
        # An outlier's loss would hide the change in all others.
        meant = meant.clip(-FAR * raw.spread, FAR * raw.spread)
    before = loss(meant)
    # The loss of somebody's diverged answer may be infinite.
    drifts = ~np.isclose(loss(meant + errors), before, TOLERANCE, 0)

    terms = (abs(X) @ np.abs(coefs).T).T + np.abs(intercepts).max(axis=1, keepdims=True)
    blur = EPS * np.maximum(terms - 4 * np.abs(data.y), 0)
    blur /= np.maximum(np.abs(actual).min(axis=1), raw.spread)
    return Measurement(loss(actual), drifts, blur @ data.weights > CANCELLING, shift)


def _as_written(
    objective: Objective, theta: Array, loss: Array, intercept: Any
) -> Measurement | None:
    """A user's numbers, measured if they are in doubt.

    θ holds the coefficients exactly, but the intercept, if one was stated, only to rounding.
    """
    if not len(in_doubt(objective, theta, loss)):
        return None
    coefs, intercepts = objective.to_user(theta)
    stated = intercepts if intercept is None else np.full(intercepts.shape, intercept, float)
    return measure(objective, theta, coefs, stated)


def cancels(objective: Objective, theta: Array, intercept: Any) -> bool:
    """Whether the predictions of a user's numbers are lost in the rounding of their terms."""
    found = _as_written(objective, theta, objective.loss(theta), intercept)
    return found is not None and bool(found.cancels[0])


def value_of(objective: Objective, theta: Array, strengths: Array, intercept: Any) -> float:
    """The objective of a user's numbers."""
    if objective.removes(theta[0]):
        return np.inf
    found = _as_written(objective, theta, loss := objective.loss(theta), intercept)
    if found is not None and (intercept is not None or found.cancels[0]):
        loss = found.loss
    return float((loss + objective.penalty(theta, strengths))[0])
