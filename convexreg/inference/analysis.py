"""From a fit and the columns that it stands on to estimates and the root of their covariance."""

from dataclasses import replace

import numpy as np
import pandas as pd

from convexreg.core.types import Array
from convexreg.fitting.objective import Objective
from convexreg.inference.derivatives import derivatives
from convexreg.inference.mm import with_s_scale
from convexreg.inference.one_step import nodewise_inverse
from convexreg.inference.outputs import Estimates, along_scores
from convexreg.inference.result import Aliases
from convexreg.inference.sandwich import ALIASED, Unidentified, sandwich_at
from convexreg.results import Fit

#: A normal kernel with the variance of Hall and Sheather's window, as a share of quantreg's.
#: quantreg's own is so wide that its 95% intervals cover 99% at 200 rows.
NARROW = 12**-0.5


class Analysis:
    """A fit as a point of its objective, on the rows of positive weight.

    ``kept`` are the columns that were fitted, and ``columns`` those that get an interval. With
    ``steps`` a Newton step is taken from the fit.
    """

    #: For an MM fit, the residuals of its S fit on all rows.
    s_residuals: Array | None = None
    #: The mean of the sample weights as they were given.
    count: float = 1.0

    def __init__(
        self,
        fit: Fit,
        objective: Objective,
        kept: Array,
        columns: Array,
        clusters: Array | None,
        steps: bool,
    ) -> None:
        if clusters is not None:
            if objective.design.mix is not None:
                raise ValueError("The loss states how the rows are correlated: leave out groups.")
            clusters = pd.factorize(clusters[fit.weights > 0])[0]
        self.fit, self.objective, self.clusters, self.steps = fit, objective, clusters, steps
        intercepts = np.full(objective.intercepts, objective.model.fit_intercept)
        kept, self.columns = (
            np.r_[intercepts, c & ~objective.scaling.empty] for c in (kept, columns)
        )
        #: The same, as entries of θ.
        self.fitted, self.entries = self._places(kept), self._places(self.columns)
        self.theta, width = self._point(), NARROW if steps else 1.0
        self.derivatives = derivatives(objective.model.loss, objective, self.theta, width)

    def _point(self) -> Array:
        return self.objective.scaling.to_theta(self.fit.coef, self.fit.intercept)

    def _places(self, mask: Array) -> Array:
        return np.flatnonzero(mask)

    def _estimates(self) -> Array:
        return np.append(self.fit.intercept, self.fit.coef)

    def default_cov_type(self, is_penalised: bool) -> str:
        """The one whose intervals hold best in small samples."""
        if self.clusters is not None:
            return "HC1"
        if self.s_residuals is not None:
            return "HC0"
        loss, data = self.objective.model.loss, self.objective.data
        is_unweighted = self.count == 1 and np.ptp(data.weights) == 0
        if loss.dispersion and data.kinds is not None and is_unweighted:
            # The mean of a label fixes its variance, which a few rows without an event would hide.
            return "classical"
        if self.derivatives.has_leverage:
            return "HC3"
        # Without a penalty, a kernel's estimate of a density errs on the wide side as it is.
        return "HC1" if is_penalised else "HC0"

    def solve(self, cov_type: str, allows_aliases: bool, by_rows: bool = False) -> Estimates:
        """With ``by_rows``, the root has a row for each row or group of the data."""
        objective, theta, entries = self.objective, self.theta, self.entries
        n, steps = objective.data.n, self.steps
        sandwich = sandwich_at(
            objective, theta, self.derivatives, self.fitted, cov_type, self.clusters, self.count
        )
        # A Hessian that shares its noise with the gradient biases the step by each column it holds.
        is_many = 2 * len(entries) > n or objective.model.loss.has_risk_sets
        is_sparse = steps and 2 * len(self.fitted) <= n
        try:
            inverse = None if is_sparse and is_many else sandwich.hessian.inverse(entries)
        except Unidentified:
            # A non-convex loss may curve upwards in a few columns at a time, though not in all.
            if not is_sparse:
                raise
            inverse = None
        inverse = inverse or nodewise_inverse(sandwich.hessian, self.fitted, entries)
        if len(inverse.null) and not allows_aliases:
            raise Unidentified(entries[inverse.aliased])
        root = sandwich.noise[:, entries] @ inverse.matrix
        if self.s_residuals is not None:
            first = self.s_residuals[self.fit.weights > 0]
            root = with_s_scale(objective, theta, first, inverse.matrix, entries)
        if by_rows:
            root = along_scores(root, sandwich.scores[:, entries] @ inverse.matrix)
        elif len(root) > len(entries):
            root = np.linalg.qr(root, mode="r")

        estimates = self._estimates()
        if steps:
            estimates -= self._to_user(sandwich.gradient[None, entries] @ inverse.matrix)[0]
        root, null = self._to_user(root), self._to_user(inverse.null)
        root[:, ~self.columns] = np.nan
        ungrouped = root[:0]
        if self.clusters is not None:
            each = self.derivatives.scores[:, entries] @ inverse.matrix
            ungrouped = self._to_user(np.linalg.qr(each, mode="r"))
        scaling, levels = objective.scaling, objective.intercepts
        reach = np.full(levels, np.hypot(1, np.linalg.norm(scaling.center / scaling.scale)))
        rounding = ALIASED * np.append(reach, 1 / scaling.scale)
        shown = slice(0 if objective.model.fit_intercept else levels, None)
        df = n - sandwich.size if objective.model.loss.dispersion is None else np.inf
        df = df if self.clusters is None else self.clusters.max()
        aliases = Aliases(null[:, shown], rounding[shown])
        return float(df), estimates[shown], root[:, shown], aliases, ungrouped[:, shown]

    def _to_user(self, directions: Array) -> Array:
        """Rows of changes in ``entries``, as changes of the intercepts and the coefficients."""
        full = np.zeros((len(directions), self.theta.size))
        full[:, self.entries] = directions
        return np.hstack(replace(self.objective.scaling, offset=0.0).to_user(full)[::-1])


class OfClasses(Analysis):
    """Under `Multinomial`, which ignores a number that is added to all classes.

    Steps are taken relative to the first class, and results are centred over the classes. Where a
    column is removed from some class, the others are relative to that one.
    """

    def _point(self) -> Array:
        return self.objective.to_theta(self.fit.coef, self.fit.intercept)

    def _places(self, mask: Array) -> Array:
        table = mask.reshape(-1, self.objective.intercepts).copy()
        table[table.all(axis=1), 0] = False
        return 1 + np.flatnonzero(table)

    def _estimates(self) -> Array:
        return self._centred(super()._estimates()[None])[0]

    def _to_user(self, directions: Array) -> Array:
        # The last row stays zero, and gives the offsets that are no part of a change.
        full = np.zeros((len(directions) + 1, self.theta.size))
        full[:-1, self.entries] = directions
        found = np.hstack(self.objective.to_user(full)[::-1])
        return self._centred(found[:-1] - found[-1])

    def _centred(self, rows: Array) -> Array:
        is_whole = self.columns.reshape(-1, self.objective.intercepts).all(axis=1, keepdims=True)
        tables = rows.reshape(len(rows), len(is_whole), self.objective.intercepts)
        return (tables - is_whole * tables.mean(axis=2, keepdims=True)).reshape(rows.shape)
