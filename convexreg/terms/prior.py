"""Stochastic prior information on the coefficients."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd

from convexreg.core.context import Context
from convexreg.core.data import Data
from convexreg.core.declaration import Rule
from convexreg.core.labels import per_label
from convexreg.core.matrices import dense
from convexreg.core.types import Array
from convexreg.problem import covariance
from convexreg.terms.base import Penalty
from convexreg.terms.losses import Squared
from convexreg.terms.penalties import L1


class NoiseVariance(Rule):
    """The factor that makes the loss a log-likelihood, from a fit to the data alone."""

    provenance = "a fit without the prior"

    def resolve(self, context: Context) -> float:
        model, data = context.model, context.data
        squared = isinstance(model.loss, Squared)
        if not (squared or (model.loss.degree == 1 and model.loss.atom().slope_variance)):
            raise ValueError(
                f"Prior: with {type(model.loss).__name__} loss, noise_var must be a number. "
                "Under a likelihood, 1 gives the Bayesian posterior mode."
            )
        if data.n > data.p + model.fit_intercept:
            fit = context.fit(model.unchecked(penalty=None))
        else:
            fit = context.fit(model.unchecked(penalty=L1(), standardize=True))
        # At a perfect fit the prior must still decide what the data leave open.
        loss = max(fit.loss, (1e-6 * context.spread) ** model.loss.degree)
        if not squared:
            return loss
        used = _rank(data, np.flatnonzero(fit.coef), model.fit_intercept)
        return 2 * loss * data.n / max(data.n - used, 1)


def _rank(data: Data, columns: Array, intercept: bool) -> int:
    X = data.X[:, columns]
    if not isinstance(X, np.ndarray) or not len(columns):
        return len(columns) + intercept
    X = X - X[0] if intercept else X
    return int(np.linalg.matrix_rank(X / np.maximum(np.abs(X).max(axis=0), 1e-300))) + intercept


class Prior(Penalty):
    """The belief ``r = R @ coef + error``, as (noise_var/2n) (r − R coef)' cov⁻¹ (r − R coef).

    Parameters
    ----------
    R, r
        A row, and the value believed, for each piece of information.
    cov
        The errors' covariance in the coefficients' own units: a number, variances or a matrix.
    noise_var
        The weight of the prior against the data. ``"auto"`` takes it from a fit without any
        penalty: its residual variance, or its mean loss for absolute and quantile losses.

    Examples
    --------
    >>> import convexreg as cr
    >>> X, y = [[0, 0], [1, 0], [0, 1]], [0, 2, -1]  # least squares gives 2 and -1
    >>> model = cr.Model(cr.Squared(), cr.Prior([1, 1], 0, cov=6, noise_var=1))
    >>> cr.fit(model, X, y).coef.round(6).tolist()
    [1.75, -1.25]
    """

    R: Any
    r: Any
    cov: Any
    noise_var: Any = "auto"

    automatic: ClassVar = {"noise_var": NoiseVariance()}

    def check(self) -> None:
        self.check_number("noise_var")
        if self.rule("cov") is None:
            covariance.root(self.cov, "Prior: cov")

    def beliefs(self, data: Data) -> tuple[Array, Array, Any]:
        """R, r and cov. The copies of a row for several outputs have independent errors."""
        R, _, origins = data.linear_map(self.R, "Prior: R")
        r, cov = per_label(self.r, origins, "Prior: r", "row of R"), self.cov
        if np.ndim(cov) and np.shape(cov)[0] == max(origins) + 1 < len(origins):
            cov, copies = np.asarray(dense(cov))[origins], pd.Series(r).groupby(origins).cumcount()
            if cov.ndim == 2:
                cov = cov[:, origins] * np.equal.outer(*[copies.to_numpy()] * 2)
        return dense(R), r, cov

    def rows(self, data: Data) -> tuple[Array, Array]:
        """R and r, whitened."""
        R, r, cov = self.beliefs(data)
        root = covariance.root(cov, "Prior: cov")
        if root.ndim and len(root) != len(R):
            raise ValueError(f"Prior: cov has {len(root)} rows, but R has {len(R)}.")
        if not np.isfinite(r).all():
            raise ValueError("Prior: r must be finite.")
        return covariance.whiten(root, R), covariance.whiten(root, r)
