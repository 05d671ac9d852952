"""Somebody's answer, and the points that it may stand for."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from convexreg.core.arguments import as_vector
from convexreg.core.errors import SolveError
from convexreg.core.flattened import check_matrix
from convexreg.core.types import Array
from convexreg.fitting.loop import Loop
from convexreg.fitting.objective import Objective
from convexreg.fitting.outputs import StackedObjective
from convexreg.fitting.task import Task
from convexreg.problem.subproblem import Design, linear_sides
from convexreg.results import Fit
from convexreg.solvers.router import Router

#: What R, statsmodels and `Fit.summary` call the intercept.
INTERCEPT_NAMES = ("(Intercept)", "Intercept", "intercept", "const")
#: An answer whose effect is this many times the size of y has diverged; its powers may overflow.
DIVERGED = 1e50


@dataclass(frozen=True)
class Claim:
    """Coefficients and intercepts in the user's units, each known to within a margin."""

    coef: Array
    #: None stands for the best one.
    intercept: Array | None
    margin: Any = 0.0
    intercept_margin: float = 0.0

    @property
    def is_exact(self) -> bool:
        return not (self.intercept_margin or np.count_nonzero(self.margin))

    @property
    def apparent_decimals(self) -> int | None:
        """The decimals to which the figures seem to have been rounded, if they are few."""
        figures = np.append(self.coef, () if self.intercept is None else self.intercept)
        fitting = (digits for digits in range(9) if (figures.round(digits) == figures).all())
        return next(fitting, None) if self.coef.any() else None

    def rounded(self, decimals: int) -> Claim:
        """The claim as standing for all that rounds to it."""
        margin = 0.5 * 10.0**-decimals * (1 + 1e-9)
        return replace(self, margin=margin, intercept_margin=margin)

    def covers(self, objective: Objective, theta: Array) -> bool:
        """Whether a point is one of those that the claim stands for."""
        coefs, intercepts = objective.to_user(theta)
        if (np.abs(coefs[0] - self.coef) > self.margin).any():
            return False
        if self.intercept is None or objective.model.loss.ignores_shift:
            return True
        return bool((np.abs(intercepts[0] - self.intercept) <= self.intercept_margin).all())

    def best_point(self, objective: Objective, strengths: Array) -> Array | None:
        """The best feasible point within the margins, or None if there is none."""
        levels, scale = objective.levels, objective.scaling.scale
        region = objective.problem.region
        lower, upper = region.lower.copy(), region.upper.copy()
        lower[levels:] = np.maximum(lower[levels:], (self.coef - self.margin) * scale)
        upper[levels:] = np.minimum(upper[levels:], (self.coef + self.margin) * scale)
        boxed = copy.copy(objective)
        boxed.problem = replace(objective.problem, region=replace(region, lower=lower, upper=upper))
        barred = (lower > 0) | (upper < 0)
        if (lower > upper).any() or objective.removes(barred):
            return None
        boxed.held = objective.held[~barred[objective.held]]
        start = np.clip(objective.to_theta(self.coef, self.intercept), lower, upper)
        start[:, boxed.held] = 0
        try:
            theta = Loop(boxed, Router()).descend(start, strengths).theta
            is_open = self.intercept is None or not objective.model.fit_intercept
            if is_open or replace(self, margin=np.inf).covers(objective, theta):
                return theta
            return self._with_intercept(boxed, start, strengths)
        except SolveError:
            return None

    def _with_intercept(self, boxed: Objective, start: Array, strengths: Array) -> Array:
        """Bound the intercept too. It is a coordinate only while the columns are not centred."""
        assert self.intercept is not None
        levels, scaling, region = boxed.levels, boxed.scaling, boxed.problem.region
        if isinstance(boxed, StackedObjective):
            (A, b), margin = boxed.intercept_map(), self.intercept_margin
            sides = [(A, self.intercept + margin - b), (-A, b - self.intercept + margin)]
            sides += [] if region.inequality is None else [region.inequality]
            region = replace(region, inequality=linear_sides(sides, False))
            boxed.problem = replace(boxed.problem, region=region)
            return Loop(boxed, Router()).descend(start, strengths).theta
        shift = scaling.center / scaling.scale
        boxed.design, boxed.raw = _uncentred(boxed.design, shift), _uncentred(boxed.raw, shift)
        lower, upper = region.lower.copy(), region.upper.copy()
        middle = self.intercept - scaling.offset
        lower[:levels] = middle - self.intercept_margin
        upper[:levels] = middle + self.intercept_margin
        region = replace(region, lower=lower, upper=upper)
        boxed.problem = replace(boxed.problem, design=boxed.design, region=region)
        start[:, :levels] = middle
        theta = np.clip(Loop(boxed, Router()).descend(start, strengths).theta, lower, upper)
        theta[:, :levels] += theta[0, levels:] @ shift
        return theta


def _uncentred(design: Design, shift: Array) -> Design:
    Z, row = design.Z, np.append(0.0, shift)[None]
    if sparse.issparse(Z):
        Z = sparse.csc_array(Z + Z[:, :1] @ sparse.csr_array(row)).sorted_indices()
    else:
        Z = np.asfortranarray(Z + Z[:, :1] * row)
    return replace(design, Z=Z)


def read_claim(task: Task, coef: Any, intercept: Any, decimals: int | None) -> Claim:
    """The claim in `verify`'s arguments."""
    data, levels = task.model.entries(task.data), task.objective.intercepts
    if isinstance(coef, Fit):
        if intercept is None and np.size(coef.intercept) == levels:
            intercept = coef.intercept
        coef = data.in_order(coef.coef, coef.feature_names)
    coef = data.labelled(coef, "coef")
    if isinstance(coef, Mapping):
        # R prints the zeros of a sparse column as dots.
        coef = {name: 0.0 if str(value) == "." else value for name, value in coef.items()}
        for name in INTERCEPT_NAMES:
            if name in coef and name not in (task.data.names or ()):
                if intercept is not None:
                    raise ValueError(f"The intercept is given twice: also as coef[{name!r}].")
                intercept = coef.pop(name)
    elif len(data.shape) > 1:
        check_matrix(coef, data.shape)
    elif np.shape(coef) == (1, data.p):
        # As a binary classifier of scikit-learn holds it.
        coef = np.ravel(coef)
    elif np.size(coef) == data.p + 1:
        raise ValueError(
            f"coef has {data.p + 1} entries, but X has {data.p} columns. If the first is the "
            "intercept, pass coef[1:], coef[0]."
        )
    coef = data.per_column(coef, "coef", 0.0).copy()
    if intercept is not None:
        intercept = as_vector(intercept, levels, "intercept", "level").copy()
    if not (np.isfinite(coef).all() and (intercept is None or np.isfinite(intercept).all())):
        raise ValueError("coef and the intercept must be finite.")
    most = DIVERGED * max(float(np.abs(data.y).max()), task.objective.raw.spread)
    if (np.abs(coef) / most * task.objective.scaling.scale > 1).any() or (
        intercept is not None and np.abs(intercept).max() > most
    ):
        raise ValueError(f"coef or the intercept has diverged, to over {DIVERGED:g} times y.")
    claim = Claim(coef, intercept)
    return claim if decimals is None else claim.rounded(decimals)
