"""The one gate between solvers' points and results: it decides each objective and status."""

from typing import Any, NamedTuple

import numpy as np

from convexreg.core.data import Data
from convexreg.core.errors import warn_unconverged
from convexreg.core.types import Array
from convexreg.fitting.loop import Loop
from convexreg.fitting.objective import Objective
from convexreg.fitting.rounding import check_underflow, in_doubt, measure
from convexreg.fitting.run import Run
from convexreg.fitting.separation import without_minimum
from convexreg.model import Model
from convexreg.results import Fit

INACCURATE = (
    "cannot be written accurately in floating point: the terms of a prediction are huge and "
    "cancel. Subtract the columns' offsets, and drop or penalise nearly dependent columns."
)


class Outcome(NamedTuple):
    """The numbers that are returned for each member of a run, in the user's units."""

    coefs: Array
    #: With a column a level or output.
    intercepts: Array
    objectives: Array
    losses: Array
    statuses: Array


def outcome(loop: Loop, run: Run, strengths: Array, algorithm: str, stacklevel: int) -> Outcome:
    """A run as it is returned, with a warning if a member is no minimum.

    The coefficients take over the memory of the run's points.
    """
    objective, model, theta = loop.objective, loop.objective.model, run.theta
    subject = "The fit" if len(theta) == 1 else f"Of the {len(theta)} fits, {{}}"
    fault = None if model.convex else objective.fault(theta, strengths)
    statuses = np.array(["optimal" if model.convex else "stationary"], "U10").repeat(len(theta))
    if fault:
        pairs = zip(theta[:, None], strengths[:, None], strict=True)
        statuses[[bool(objective.fault(*pair)) for pair in pairs]] = "max_iter"
    if not model.loss.convex:
        # Where most of y is one value, the steps fall towards zero and never arrive.
        theta[np.abs(theta) < 1e-16 * objective.raw.spread] = 0
    check_underflow(objective, theta, run.loss)
    endless, reason = without_minimum(objective, theta, strengths, run.converged)
    objective.identify(theta, strengths)
    doubtful = in_doubt(objective, theta, run.loss)
    points, values, losses = theta[doubtful], run.value, run.loss
    coefs, intercepts = objective.to_user(theta, overwrite=True)

    if len(doubtful):
        found = measure(objective, points, coefs[doubtful], intercepts[doubtful])
        if model.fit_intercept and found.drifts.any():
            # One step of iterative refinement mends what the conversion lost.
            intercepts[doubtful] += found.shift
            found = measure(objective, points, coefs[doubtful], intercepts[doubtful])
        values, losses = values.copy(), losses.copy()
        losses[doubtful] = found.loss
        values[doubtful] = found.loss + objective.penalty(points, strengths[doubtful])
        inaccurate = doubtful[found.drifts | found.cancels]
        if len(inaccurate) and not fault:
            statuses[inaccurate] = "inaccurate"
            warn_unconverged(f"{subject.format(len(inaccurate))} {INACCURATE}", stacklevel + 1)

    if short := len(theta) - np.count_nonzero(run.converged):
        statuses[~run.converged] = "max_iter"
    if reason:
        statuses[endless] = "no_minimum"
    if fault or reason:
        where = "" if len(theta) == 1 else "At some strengths of the path: "
        warn_unconverged(where + (fault or reason), stacklevel + 1)
    elif short:
        warn_unconverged(
            f"{subject.format(short)} stopped short of a minimum, with "
            f"algorithm={algorithm!r} and solver={loop.router.label!r}, in at most "
            f"max_iter={loop.max_iter} steps.",
            stacklevel + 1,
        )
    coefs = coefs.reshape(len(coefs), *objective.entries.shape)
    return Outcome(coefs, intercepts, values, losses, statuses)


def report(loop: Loop, data: Data, run: Run, model: Model, algorithm: str) -> Fit:
    """A run of one member as a `Fit`."""
    copy = Run(run.theta.copy(), run.value, run.loss, run.converged, run.histories)
    found = outcome(loop, copy, model.strengths, algorithm, stacklevel=5)
    # Adding zero turns -0, which would print as such, into 0.
    coef, outputs = found.coefs[0] + 0.0, loop.objective.outputs
    loss: Any = model.loss
    y, central = data.y, found.intercepts[0, loss.central_level]
    if outputs is not None:
        y, central = y.reshape(data.n, -1), found.intercepts[0]
    residuals = y - data.X @ coef - central
    weights, predictor = model.weigh(data).weights, -residuals if loss.of_predictor else None
    return Fit(
        coef=coef,
        intercept=plain_intercepts(loop.objective, found.intercepts)[0],
        objective=float(found.objectives[0]),
        loss=float(found.losses[0]),
        history=run.value.copy() if run.histories[0] is None else run.histories[0],
        status=str(found.statuses[0]),
        solver=loop.router.used,
        model=model,
        residuals=residuals if predictor is None else loss.on(data).residuals(predictor, weights),
        weights=weights,
        classes=data.classes,
        outcome=None if data.outcome is None else data.outcome.copy(),
        linear_predictor=predictor,
        outputs=outputs,
        has_offset=data.offset is not None,
        feature_names=data.names,
        formula=data.formula,
        deviations=loop.objective.scaling.deviations,
        sample_weight=data.weights,
        spread=loop.objective.raw.spread,
        auxiliary=loop.objective.auxiliary(run.theta, model.strengths),
    )


def plain_intercepts(objective: Objective, intercepts: Array) -> Any:
    """A float for each member, unless there is a set of levels or of outputs."""
    is_set = objective.outputs is not None or hasattr(objective.model.loss, "taus")
    return intercepts if is_set else intercepts[:, 0].tolist()
