"""The influence function of an M-estimator: the limit of its sensitivity curve."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from convexreg.core.types import Array
from convexreg.diagnostics.contamination import Experiment, Point
from convexreg.diagnostics.sensitivity import Sensitivity, added_rows
from convexreg.fitting.dispatch import objective_of
from convexreg.fitting.objective import Objective
from convexreg.inference.analysis import NARROW
from convexreg.inference.derivatives import derivatives
from convexreg.inference.sandwich import Unidentified, sandwich_at
from convexreg.model import Model, read_data
from convexreg.terms.constraints import Equality
from convexreg.terms.penalties import L1
from convexreg.terms.prior import Prior

#: The weight of a row that has a score, and changes nothing.
NEGLIGIBLE = 1e-30


@dataclass(eq=False, repr=False)
class Influence(Sensitivity):
    """``table`` has a row for each place of the added row, and a column for each parameter."""

    quantity = "influence on the estimate"

    @property
    def title(self) -> str:
        return f"Influence of one row, as its {self.table.index.name} varies"


def influence_function(
    model: Model,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    values: Any = None,
    at: Any = None,
    column: Any = None,
    response: float | None = None,
    solver: Any = "auto",
    random_state: Any = 0,
) -> Influence:
    """H⁻¹ ψ(r) (1, x): how fast the fit moves as a row (x, y) gains weight. Nothing is refitted.

    ψ is the loss's slope at that row's residual r, and H is the Hessian of the mean loss; at a
    kink, a kernel estimates it. Under the lasso the formula holds on the selected columns, with the
    mean of ψ(r) (1, x) over the data subtracted, and the others do not move. Whatever the model
    takes from the data, such as a scale or the columns' spreads, is held fixed.

    Parameters
    ----------
    model
        Its loss must not trim rows, and it may have an `L1` penalty on single coefficients, a
        `Prior` and equalities. `sensitivity_curve` takes any model.
    X, y, sample_weight, values, at, column, response, solver, random_state
        As in `sensitivity_curve`.

    Examples
    --------
    A value's influence on the mean is its distance from it. Huber's loss puts a bound on that.

    >>> import convexreg as cr
    >>> X, y = [[0], [0], [0]], [2, 3, 4]
    >>> for loss in cr.Squared(), cr.Huber(2.0):
    ...     curve = cr.diagnostics.influence_function(cr.Model(loss), X, y, values=[4, 103])
    ...     print(curve.table["intercept"].round(6).tolist())
    [1.0, 100.0]
    [1.0, 2.0]
    """
    experiment = Experiment(model, read_data(model, X, y, sample_weight), solver, random_state)
    fit, added = experiment.fit, added_rows(experiment, values, at, column, response)
    objective = objective_of(fit.model.unchecked(row_weights=None), experiment.data)
    _check_scope(fit.model, objective)
    theta = objective.scaling.to_theta(fit.coef, fit.intercept)
    moves = ~objective.scaling.empty & ((fit.coef != 0) | (not fit.model.strengths.any()))
    entries = np.flatnonzero(np.r_[[fit.model.fit_intercept] * objective.levels, moves])
    found = derivatives(objective.model.loss, objective, theta, NARROW)
    sandwich = sandwich_at(objective, theta, found, entries, "HC0", None)
    try:
        inverse = sandwich.hessian.inverse(entries)
        if len(inverse.null):
            raise Unidentified(entries)
    except Unidentified:
        raise ValueError(
            "The Hessian is singular, so there is no influence function: columns are linearly "
            "dependent, or the loss is flat at the fit. Use sensitivity_curve."
        ) from None
    # For each of those entries of θ, its effect on the user's intercepts and coefficients.
    unit = np.eye(theta.size)[entries]
    basis = np.hstack(replace(objective.scaling, offset=0.0).to_user(unit)[::-1])
    scores = _scores(experiment, added.points) @ basis.T - sandwich.gradient[entries]
    table = added.table(-scores @ inverse.matrix @ basis, fit)
    return Influence(table, experiment.model, fit, added.at)


def _check_scope(model: Model, objective: Objective) -> None:
    def is_linear(part: Any) -> bool:
        return isinstance(part, L1) and part.groups is None and part.operator is None

    obstacles: list[Any] = [
        part for part in model.penalties if not (isinstance(part, Prior) or is_linear(part))
    ]
    obstacles += [each for each in model.constraints if not isinstance(each, Equality)]
    obstacles += [model.loss] * (not (model.loss.convex or model.loss.smooth))
    names = [type(each).__name__ for each in obstacles]
    names += ["row_weights"] * (model.row_weights is not None)
    names += ["correlated rows"] * (objective.design.mix is not None)
    if names:
        raise ValueError(
            f"influence_function has no formula for a model with {names[0]} as it is given here. "
            "Use sensitivity_curve, which refits."
        )


def _scores(experiment: Experiment, points: list[Point]) -> Array:
    """The gradient of each point's loss at the fit, in the user's intercepts and coefficients."""
    fit, count = experiment.fit, len(points)
    model, data = experiment.joined(fit.model, points, NEGLIGIBLE)
    objective = objective_of(model, data, scale=False)
    theta = objective.scaling.to_theta(fit.coef, fit.intercept)
    scores = derivatives(model.loss, objective, theta, 1.0).scores
    return scores[-count:] / data.weights[-count:, None]
