"""The dispersion φ = E ψ² / E ψ′ of a loss with the slope ψ, at the errors that a pilot shows.

A useless parameter lowers 2 n · mean loss by φ times a χ² variable, whatever the loss.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from convexreg.binding.capacity import capacity
from convexreg.core.data import Data
from convexreg.core.errors import status_only
from convexreg.core.location import MAD_FACTOR, mads, weighted_median
from convexreg.core.types import Array
from convexreg.fitting.objective import Objective
from convexreg.fitting.run import Run
from convexreg.fitting.task import Task
from convexreg.model import Model
from convexreg.results.outliers import CUTOFF
from convexreg.terms.base import ConcaveVectorLoss
from convexreg.terms.errors_in_variables import ErrorsInVariables
from convexreg.terms.losses import Squared
from convexreg.tuning.cross_validation import CrossValidation
from convexreg.tuning.folds import interleaved_folds
from convexreg.tuning.grid import strengths_at
from convexreg.tuning.selection import df_along

#: Cross-validation picks the pilot among about this many strengths.
PILOT_GRID = 25
#: The nodes of a standard normal kernel.
NODES = special.ndtri((np.arange(16) + 0.5) / 16)
NODES /= NODES.std()


class Pilot(NamedTuple):
    #: With several outputs, an array.
    dispersion: Any
    #: Infinite unless the pilot is the fit that predicts best. Larger ones fit noise or outliers.
    df: float
    #: Whether a longer grid would leave it as it is.
    is_final: bool = True
    #: The residual degrees of freedom behind an estimate.
    spare: float = np.inf


def is_estimable(objective: Objective) -> bool:
    """Whether the dispersion is stated or can be found."""
    return objective.model.loss.dispersion is not None or _shows_dispersion(objective)


def _shows_dispersion(objective: Objective) -> bool:
    """Whether it can be estimated. For that, a loss of the predictor needs a curvature."""
    loss, atom = objective.model.loss, objective.problem.loss
    return not loss.of_predictor or (loss.convex and atom.is_smooth and atom.is_entrywise)


def _is_binary(objective: Objective) -> bool:
    return len(np.unique(objective.data.observed)) <= 2


def pilot_of(task: Task, alphas: Array, run: Run, full_model: bool = False) -> Pilot:
    """The pilot for the fits on a grid. With ``full_model``, the unpenalised fit if it exists."""
    objective, stated = task.objective, task.model.loss.dispersion
    if not is_estimable(objective):
        name = type(task.model.loss).__name__
        raise ValueError(f'{name} has no dispersion: tune it by criterion="cv".')
    if stated is None:
        return _estimated(task, alphas, run, full_model)
    # The mean of a binary response fixes its variance. Counts often belie their likelihood, and
    # BIC itself tells whether their dispersion is worth a parameter.
    if _shows_dispersion(objective) and not _is_binary(objective):
        pilot, n = _estimated(task, alphas, run, full_model), objective.data.n
        ratio = np.asarray(pilot.dispersion) / stated
        if pilot.spare * np.mean(ratio - 1 - np.log(ratio)) > np.log(n):
            return pilot
    return Pilot(stated, np.inf)


def _estimated(task: Task, alphas: Array, run: Run, full_model: bool) -> Pilot:
    objective = task.objective
    members = np.arange(len(alphas))[:: -max(len(alphas) // PILOT_GRID, 1)][::-1]
    is_full = full_model and capacity(objective.model, objective.data).spare > 0
    is_full = is_full or _has_enough_rows(objective, run.theta[members])
    if is_full and not task.model.loss.of_predictor:
        alpha = np.zeros_like(alphas[:1])
        fit = task.loop.default.descend(run.theta[-1:], strengths_at(task, alpha))
    else:
        # Under a loss of the predictor the unpenalised fit may have no minimum: the last stands in.
        member = members[-1 if is_full else _best_predictor(task, alphas[members])]
        alpha, fit = alphas[[member]], run.take([member])
    df, n = float(df_along(task, alpha, fit)[0]), objective.data.n
    used = min(df / len(objective.parts) + task.model.fit_intercept, n - 1)
    pairs = zip(objective.parts, objective.split(fit.theta), strict=True)
    found = np.array([_dispersion(part, theta, used) for part, theta in pairs])
    dispersion = float(found[0]) if objective.outputs is None else found
    spare = n - used
    if task.model.loss.of_predictor:
        spare *= min(map(_evenness, objective.parts, objective.split(fit.theta)))
    return Pilot(dispersion, np.inf if is_full else df, is_full or member < members[-1], spare)


def _has_enough_rows(objective: Objective, theta: Array) -> bool:
    """Whether the unpenalised fit shows the errors as well as a tuned one, given a path's fits."""
    loss, size = objective.model.loss, capacity(objective.model, objective.data)
    if size.is_wide or isinstance(loss, Squared | ErrorsInVariables):
        return not size.is_wide
    if loss.of_predictor:
        # Two classes may be separable.
        return not _is_binary(objective)
    # An outlier is of no use to a robust fit, and it takes a good row to outvote it.
    outliers = max(map(_most_outliers, objective.parts, objective.split(theta)))
    return not size._replace(rows=size.rows - 2 * outliers).is_wide


def _dispersion(objective: Objective, theta: Array, used: float) -> float:
    """That of one output, at a fit that has used some degrees of freedom."""
    loss, n = objective.model.loss, objective.data.n
    if isinstance(loss, Squared | ErrorsInVariables):
        dispersion = 2 * objective.loss(theta)[0] * n / (n - used)
    elif loss.of_predictor:
        dispersion = _by_moments(objective, theta) * n / (n - used)
    else:
        dispersion = _at_residuals(objective, theta, used)
    # Rounding errors count as a perfect fit.
    least = 1e-10 ** max(loss.degree, 1) * objective.spread**loss.degree
    return float(max(dispersion, least))


def _most_outliers(objective: Objective, theta: Array) -> int:
    """The largest count of outliers among some fits, as one that broke down shows too few."""
    n, most = objective.data.n, 0
    for points in np.array_split(theta, min(1 + len(theta) * n // 2**20, len(theta))):
        residuals = objective.design.residuals(points).reshape(len(points), -1, n)
        central = residuals[:, objective.model.loss.central_level]
        sizes = np.sort(np.abs(central - np.sort(central)[:, [n // 2]]))
        # A fit can draw as many residuals to zero as it has parameters.
        middle = (n + np.count_nonzero(points, axis=1, keepdims=True)).clip(max=2 * n - 1) // 2
        scales = MAD_FACTOR * np.take_along_axis(sizes, middle, axis=1)
        most = max(most, int((sizes > CUTOFF * scales).sum(axis=1).max()))
    return most


def _best_predictor(task: Task, alphas: Array) -> int:
    """The strength that cross-validation picks. The rules stay as they were bound on all rows."""
    settings = replace(task.settings, tol=task.settings.tol or 1e-4)

    def prepare(model: Model, data: Data) -> Task:
        return Task(task.bound._replace(model=model), data, settings)

    folds = interleaved_folds(task.model.weigh(task.data))
    if len(alphas) == 1 or len(folds) == 1:
        return len(alphas) - 1
    with status_only():
        criterion = CrossValidation(folds, prepare, progress=False)
        return criterion.of_model(task.model, task, alphas).lowest


def _by_moments(objective: Objective, theta: Array) -> float:
    """φ from the slopes and curvatures of a loss of the predictor, at one fit."""
    atom, z, rows = objective.problem.loss, objective.design.residuals(theta)[0], objective.rows[0]
    return float(rows @ atom.slope(z) ** 2 / (rows @ atom.curvature(z)))


def _evenness(objective: Objective, theta: Array) -> float:
    """Kish's effective sample size over n, with the rows' curvatures as their weights."""
    each = objective.rows[0] * objective.problem.loss.curvature(
        objective.design.residuals(theta)[0]
    )
    return float(each.mean() ** 2 / np.mean(each**2))


def _at_residuals(objective: Objective, theta: Array, used: float) -> float:
    """φ from the residuals of one fit, which has used some degrees of freedom.

    A fit draws as many residuals to zero as it has parameters, so the smallest are left out. The
    others are smoothed by a normal kernel. Stein's identity then gives the mean curvature from the
    slopes alone, also that of a loss with a kink or a jump in its slope.
    """
    loss, rows, n = objective.model.loss, objective.rows[0], objective.data.n
    # With several levels, most of those zeros are at other levels, and only shrink the residuals.
    zeros = used / loss.levels
    residuals = objective.design.residuals(theta)[0] * np.sqrt((n - zeros) / (n - used))
    central = residuals.reshape(-1, n)[loss.central_level]
    if loss.ignores_shift:
        central = central - weighted_median(central, rows)
    # Each row meets every node of the kernel, and rows of like size meet them in different turns.
    ranks = np.argsort(np.argsort(np.abs(central)))
    shares = rows * np.clip(ranks + 1 - zeros, 0, 1)
    shares /= shares.sum()
    spread = float(mads(central - weighted_median(central, shares), shares))
    width = max(spread, 1e-10 * objective.raw.spread) * n**-0.2
    moments, inverse = np.zeros(3), np.divide(1, shares, out=np.zeros(n), where=shares > 0)
    # A loss is promised positive weights: it may take their logarithm.
    weights = np.maximum(shares * rows.sum(), 1e-12 * rows)
    for turns in np.array_split(
        np.arange(len(NODES)), min(len(NODES), 1 + residuals.size // 2**14)
    ):
        noise = NODES[(turns[:, None] + 7 * ranks) % len(NODES)]
        slopes = _gradients(objective, residuals, width * noise, weights)
        moments += slopes.sum(), np.sum(slopes**2 @ inverse), np.vdot(slopes, noise)
    mean, square, linear = moments / len(NODES)
    # The kernel's own part of the slopes' variance is taken out again.
    variance, curvature = square - mean**2 - linear**2, linear / width
    if curvature <= 0:
        return np.inf if variance > 0 else 0.0
    return variance / curvature


def _gradients(objective: Objective, residuals: Array, shifts: Array, weights: Array) -> Array:
    """The derivative of the whole loss in each row's residual, for each row of shifts."""
    loss, atom = objective.model.loss, objective.function
    moved = residuals + (shifts if residuals.ndim == 1 else shifts[:, None])
    if isinstance(loss, ConcaveVectorLoss):
        return 2 * moved * loss.gradient(moved**2, weights)
    if not atom.is_entrywise:
        return np.array([atom.gradient(each, weights) for each in moved])
    return atom.gradient(moved, weights).reshape(len(moved), -1, len(weights)).sum(axis=1)
