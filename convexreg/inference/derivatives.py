"""A loss's scores and Hessian at a fit, in the solvers' variables θ.

Most losses are a weighted sum of one function of each residual, and need only its slope and
curvature. At a kink the curvature is a density, which a kernel estimates.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import singledispatch
from typing import Any

import numpy as np
from scipy import linalg, special, stats

from convexreg.core.matrices import dense
from convexreg.core.types import Array
from convexreg.fitting.objective import Objective
from convexreg.inference.cox import cox_derivatives
from convexreg.terms.base import ConcaveVectorLoss, Loss
from convexreg.terms.cox import Cox
from convexreg.terms.errors_in_variables import ErrorsInVariables
from convexreg.terms.expressed import SquareRoot
from convexreg.terms.generalized import GeneralizedLoss
from convexreg.terms.likelihoods import LogLink
from convexreg.terms.losses import Rank
from convexreg.terms.multinomial import Multinomial

#: A residual within this share of the spread of y from a kink is taken to lie on it.
TIE = 1e-9


@dataclass
class Derivatives:
    """The gradient is the sum of ``scores``, and the Hessian ``basis.T * curvatures @ basis``."""

    #: A row for each row of the data.
    scores: Array
    #: The rows of the design, followed by any others that the Hessian needs.
    basis: Array
    curvatures: Array
    #: R, if the loss itself says that the gradient has the covariance ``R.T @ R``.
    stated: Array | None = None
    #: From the number of parameters to the derivatives under errors that share one law.
    pooled: Callable[[int], Derivatives] | None = None
    #: Whether each row has one curvature of its own, which says how far it draws the fit.
    has_leverage: bool = False


@singledispatch
def derivatives(loss: Loss, objective: Objective, theta: Array, width: float) -> Derivatives:
    """At one point. ``width`` is a kernel's bandwidth, as a multiple of quantreg's."""
    atom = objective.function
    residuals = objective.design.residuals(theta)[0]
    if hasattr(atom, "taus"):
        return _quantiles(objective, np.atleast_2d(residuals), np.array(atom.taus), width)
    if not (atom.is_entrywise and atom.has("curvature")):
        raise ValueError(
            f"{type(loss).__name__} has no slope and curvature at each row, which standard errors "
            f"need: it holds {atom.obstacle or 'a function of all rows, or variables of its own'}. "
            "Use bootstrap."
        )
    tie = np.full_like(residuals, TIE * objective.raw.spread)
    # That of a power below 2 grows without bound towards zero, and is then averaged as a kink's is.
    near, far = np.abs(atom.curvature(tie)), np.abs(atom.curvature(10 * tie))
    if atom.is_smooth and (near <= 1.01 * far).all():
        return _entrywise(objective, atom.slope(residuals), atom.curvature(residuals))
    reach = _bandwidth(residuals, 0.5) / 2
    slopes = (atom.slope(residuals + tie) + atom.slope(residuals - tie)) / 2
    curvatures = (atom.slope(residuals + reach) - atom.slope(residuals - reach)) / (2 * reach)
    return replace(_entrywise(objective, slopes, curvatures), has_leverage=False)


def _entrywise(objective: Objective, slopes: Array, curvatures: Array) -> Derivatives:
    """From the derivatives of each row's loss in its residual."""
    Z, rows = dense(objective.design.Z), objective.rows[0]
    found = Derivatives(-(rows * slopes)[:, None] * Z, Z, rows * curvatures, has_leverage=True)

    def pooled(size: int) -> Derivatives:
        # With Huber's correction for the spread of the curvatures, which is 1 for squares.
        n, mean = len(rows), np.average(curvatures, weights=rows)
        factor = 1 + size / n * np.average((curvatures / mean - 1) ** 2, weights=rows)
        root = factor * np.sqrt(rows * (rows @ slopes**2) / (n - size))
        return replace(found, curvatures=rows * mean, stated=root[:, None] * Z)

    return replace(found, pooled=pooled)


def _bandwidth(residuals: Array, tau: float) -> float:
    """Hall and Sheather's, for a level τ, in the units of the residuals as quantreg has it."""
    z = special.ndtri(tau)
    height = np.exp(-(z**2)) / (2 * np.pi)
    share = (1.5 * special.ndtri(0.975) ** 2 * height / (2 * z**2 + 1) / len(residuals)) ** (1 / 3)
    while share >= min(tau, 1 - tau):
        share /= 2
    spread = min(residuals.std(ddof=1), np.ptp(np.quantile(residuals, [0.25, 0.75])) / 1.34)
    if not spread > 1e-9 * np.abs(residuals).mean():
        raise ValueError(
            "Half of the residuals are tied, so they have no density, which this loss's standard "
            "errors need. Use bootstrap."
        )
    return float(spread * (special.ndtri(tau + share) - special.ndtri(tau - share)))


def _densities(residuals: Array, tau: float, width: float) -> Array:
    """Each row's part in Powell's estimate of the density at zero.

    ``width`` sets only their mean. How they differ is far noisier, and keeps the full bandwidth.
    """
    bandwidth = _bandwidth(residuals, tau)
    wide, narrow = (stats.norm.pdf(residuals, scale=each * bandwidth) for each in (1, width))
    return wide * narrow.sum() / wide.sum()


def _signs(objective: Objective, residuals: Array) -> Array:
    """With 0 for the residuals that the fit has made zero, but for rounding."""
    return np.sign(residuals) * (np.abs(residuals) > TIE * objective.raw.spread)


def _quantiles(objective: Objective, residuals: Array, taus: Array, width: float) -> Derivatives:
    """The residuals have a row for each level, and each level has an intercept."""
    Z, rows = dense(objective.design.Z), objective.rows[0]
    designs = np.stack([np.hstack([Z[:, :1] * each, Z[:, 1:]]) for each in np.eye(len(taus))])
    factors = getattr(objective.problem.loss, "level_weights", 1.0)
    slopes = factors * (_signs(objective, residuals) / 2 + (taus[:, None] - 0.5))
    # As in quantreg, a weight is the reciprocal of its row's scale.
    precisions = rows / rows.mean()
    pairs = zip(residuals * precisions, taus, strict=True)
    densities = factors * np.array([_densities(each, tau, width) for each, tau in pairs])
    covariance = (
        factors * np.transpose(factors) * (np.minimum.outer(taus, taus) - np.outer(taus, taus))
    )
    spectrum, axes = linalg.eigh(covariance)
    root = np.einsum("lm,i,lik->mik", axes * np.sqrt(spectrum.clip(0)), rows, designs)
    found = Derivatives(
        -np.einsum("li,lik->ik", rows * slopes, designs),
        np.concatenate(designs),
        np.ravel(rows * precisions * densities),
        np.vstack(root),
    )
    means = np.outer(densities.mean(axis=1), rows * precisions).ravel()
    return replace(found, pooled=lambda size: replace(found, curvatures=means))


@derivatives.register
def _concave(
    loss: ConcaveVectorLoss, objective: Objective, theta: Array, width: float
) -> Derivatives:
    """Rows of no weight beside each residual show the slope there, and leave a scale as it is."""
    residuals, rows = objective.design.residuals(theta)[0], objective.rows[0]
    n, step = len(rows), 1e-5 * (np.median(np.abs(residuals)) or objective.raw.spread)
    points = np.concatenate([residuals, residuals - step, residuals + step])
    weights = np.concatenate([rows, 1e-30 * rows, 1e-30 * rows])
    gradient = loss.resized(n, 3 * n).gradient(points[None] ** 2, weights)
    at, below, above = (2 * points * gradient / weights).reshape(3, n)
    return _entrywise(objective, at, (above - below) / (2 * step))


@derivatives.register
def _root(loss: SquareRoot, objective: Objective, theta: Array, width: float) -> Derivatives:
    """It has the estimating equations of least squares, divided by its value."""
    residuals, value = objective.design.residuals(theta)[0], objective.loss(theta)[0] or 1.0
    return _entrywise(objective, residuals / value, np.full_like(residuals, 1 / value))


@derivatives.register
def _generalized(
    loss: GeneralizedLoss, objective: Objective, theta: Array, width: float
) -> Derivatives:
    """The classical covariance is the dispersion over Fisher's information, as in R's glm."""
    found = derivatives.dispatch(Loss)(loss, objective, theta, width)
    if loss.dispersion is None and not isinstance(loss, LogLink):
        return replace(found, pooled=None)

    def pooled(size: int) -> Derivatives:
        rows, z = objective.rows[0], objective.design.residuals(theta)[0]
        information, dispersion = objective.function.curvature(z), loss.dispersion
        if isinstance(loss, LogLink):
            # The curvature is linear in y, so its expectation is its value at the mean of y.
            means = replace(objective.data, outcome=loss.mean(-z))
            information = loss.on(means).atom_on(rows).curvature(z)
        if dispersion is None:
            pearson = rows @ (objective.function.slope(z) ** 2 / information)
            dispersion = pearson * len(z) / (len(z) - size)
        return _informed(replace(found, curvatures=rows * information), dispersion / len(z))

    return replace(found, pooled=pooled)


@derivatives.register
def _cox(loss: Cox, objective: Objective, theta: Array, width: float) -> Derivatives:
    z, Z = objective.design.residuals(theta)[0], dense(objective.design.Z)
    found = Derivatives(*cox_derivatives(objective.function, z, objective.rows[0], Z))
    return replace(found, pooled=lambda size: _informed(found, 1 / len(z)))


@derivatives.register
def _classes(loss: Multinomial, objective: Objective, theta: Array, width: float) -> Derivatives:
    """The design has a row for each class of each row of the data."""
    atom, rows, n = objective.function, objective.rows[0], objective.data.n
    z, Z = objective.design.residuals(theta)[0], dense(objective.design.Z)
    scores = -(atom.gradient(z, rows)[:, None] * Z).reshape(-1, n, Z.shape[1]).sum(axis=0)
    found = Derivatives(scores, *atom.hessian_rows(z, rows, Z))
    return replace(found, pooled=lambda size: _informed(found, 1 / n))


def _informed(found: Derivatives, factor: float) -> Derivatives:
    """With a covariance of the gradient that is this multiple of the Hessian."""
    return replace(found, stated=np.sqrt(factor * found.curvatures)[:, None] * found.basis)


@derivatives.register
def _rank(loss: Rank, objective: Objective, theta: Array, width: float) -> Derivatives:
    """Wilcoxon's scores for the slopes, and the median's for the intercept."""
    Z, rows = dense(objective.design.Z), objective.rows[0]
    residuals = objective.design.residuals(theta)[0]
    order, reach = np.argsort(residuals), _bandwidth(residuals, 0.5) / 4
    shares = np.append(0, np.cumsum(rows[order]))

    def below(shift: float) -> Array:
        return shares[np.searchsorted(residuals[order], residuals + shift)]

    tie, mean = TIE * objective.raw.spread, rows @ Z
    slopes = 2 * (below(-tie) + below(tie) - 1)
    densities = (below(reach) - below(-reach) - rows) / (2 * reach * (1 - rows))
    scores = slopes[:, None] * (Z - mean)
    if objective.model.fit_intercept:
        scores += np.outer(_signs(objective, residuals) / 2, mean)
    median = objective.model.fit_intercept * rows @ _densities(residuals, 0.5, width)
    curvatures = np.append(4 * rows * (rows @ densities), median)
    return Derivatives(-rows[:, None] * scores, np.vstack([Z - mean, mean]), curvatures)


@derivatives.register
def _errors(loss: ErrorsInVariables, objective: Any, theta: Array, width: float) -> Derivatives:
    """The derivatives of r²/2v, where the variance v is a quadratic function of the slopes."""
    Z, rows = dense(objective.design.Z), objective.rows[0]
    variances = objective.variances(theta)[0]
    shares = objective.design.residuals(theta)[0] / variances
    # The most likely errors in X, negated.
    errors = np.pad(shares[:, None] * objective.pull(theta), ((0, 0), (1, 0)))
    mix = np.eye(Z.shape[1] - 1) if objective.mix is None else objective.mix
    ratios = np.broadcast_to(objective.ratios, (len(Z), len(mix)))
    found = Derivatives(
        -(rows * shares)[:, None] * (Z + errors),
        np.vstack([Z + 2 * errors, np.pad(mix, ((0, 0), (1, 0)))]),
        np.append(rows / variances, -(rows * shares**2) @ ratios),
    )

    def pooled(size: int) -> Derivatives:
        dispersion = rows @ (shares**2 * variances) / (len(Z) - size)
        return replace(found, stated=np.sqrt(dispersion * rows / variances)[:, None] * (Z + errors))

    return replace(found, pooled=pooled)
