"""The fits that the theory of standard errors does not cover."""

import numpy as np

from convexreg.core.data import Data
from convexreg.core.labels import column_labels
from convexreg.core.types import Array
from convexreg.model import Model
from convexreg.results import Fit
from convexreg.terms.constraints import Box, Equality, Inequality
from convexreg.terms.outputs import NonCrossing
from convexreg.terms.reweighting import ExcessTails, Reweighted


def _refuse(reason: str) -> None:
    raise ValueError(f"{reason}, so infer has no valid interval. Use bootstrap to see its spread.")


def check_model_scope(model: Model) -> None:
    """Refuse what no data could make valid, before any work."""
    if not (model.loss.convex or model.loss.smooth):
        _refuse(f"{type(model.loss).__name__} picks its rows by their residuals")
    if isinstance(model.row_weights, Reweighted | ExcessTails):
        _refuse(f"{type(model.row_weights).__name__} picks its rows by their residuals")
    if any(getattr(part, "operator", None) is not None for part in model.penalties):
        _refuse("The model penalises an operator, which may fuse coefficients")
    if any(isinstance(each, NonCrossing) for each in model.constraints):
        _refuse("NonCrossing may hold the quantiles on a bound")
    if not all(isinstance(each, Box | Equality | Inequality) for each in model.constraints):
        _refuse("The model has a constraint function, which may hold a coefficient on a bound")


def check_interior(fit: Fit, data: Data, columns: Array) -> None:
    """Refuse a fit that is no minimum, or in which a bound holds one of these columns."""
    if fit.status not in ("optimal", "stationary"):
        _refuse(f"The fit has the status {fit.status!r}")
    bound = np.zeros(len(columns), bool)
    for constraint in fit.model.constraints:
        if isinstance(constraint, Box):
            for limit in constraint.limits(data):
                bound |= np.isclose(fit.coef, limit, rtol=1e-7, atol=0)
        elif isinstance(constraint, Inequality):
            A, b = constraint.sides(data)
            bound |= A[b - A @ fit.coef <= 1e-7 * np.abs(A) @ np.abs(fit.coef)].any(axis=0)
    if (bound & columns).any():
        labels = column_labels(data.names, data.p)
        _refuse(f"The fit has {[labels[j] for j in np.flatnonzero(bound & columns)]} on a bound")


def check_sparse(kept: Array, columns: Array, n: int, intercepts: int) -> None:
    """Refuse a dense fit to more columns than the rows could determine."""
    if intercepts + columns.sum() >= n and 2 * (intercepts + kept.sum()) > n:
        raise ValueError(
            f"The fit keeps {kept.sum()} columns for {n} rows. With so many columns, intervals "
            "need a sparse fit: use a lasso or SCAD, at a larger strength."
        )
