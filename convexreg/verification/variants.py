"""Other problems that somebody may have solved by mistake."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from convexreg.core.data import Data
from convexreg.core.labels import entry_weights, group_members
from convexreg.core.matrices import scale_columns
from convexreg.core.types import Array
from convexreg.fitting.objective import Objective
from convexreg.model import Model
from convexreg.problem.scaling import column_spreads
from convexreg.terms.base import Penalty, Shrinkage
from convexreg.terms.constraints import Bounds, Box, LinearConstraint
from convexreg.terms.errors_in_variables import ErrorsInVariables
from convexreg.terms.losses import CompositeQuantile, Quantile, Squared
from convexreg.terms.penalties import L1, ElasticNet, Ridge
from convexreg.terms.prior import Prior
from convexreg.verification.claim import Claim


class Variant(NamedTuple):
    """A problem, and the claim as an answer to it."""

    model: Model
    data: Data
    claim: Claim
    #: The key in `Verdict.causes`, and the words that complete "It is the answer ...".
    cause: str = ""
    words: str = ""


def variants(declared: Variant, objective: Objective) -> Iterator[Variant]:
    """The likely mistakes first. ``objective`` is the declared one, on the rows that count."""
    claim = declared.claim
    model, data, loss = objective.model, objective.data, objective.model.loss
    is_zero = claim.intercept is None or (abs(claim.intercept) <= claim.intercept_margin).all()
    if model.fit_intercept and is_zero and not loss.ignores_shift:
        without = model.unchecked(fit_intercept=False)
        yield Variant(without, data, claim, "missing intercept", "without an intercept")
    if not model.fit_intercept:
        extra = model.unchecked(fit_intercept=True)
        stated = replace(claim, intercept=None) if is_zero else claim
        yield Variant(extra, data, stated, "extra intercept", "with an intercept")
    if isinstance(loss, Quantile) and np.any((taus := 1 - np.array(loss.tau)) != 0.5):
        opposite = model.unchecked(loss=Quantile(taus))
        words = "at the opposite quantile level" + ("s" if taus.ndim else f", {taus:.6g}")
        yield Variant(opposite, data, claim, "opposite quantile", words)
    if isinstance(loss, CompositeQuantile) and np.ndim(loss.taus):
        opposite = model.unchecked(loss=loss.replace(taus=1 - np.array(loss.taus)))
        yield Variant(opposite, data, claim, "opposite quantile", "at the opposite quantile levels")
    if objective.placed:
        cause = "raw columns" if model.standardize else "standardised columns"
        flipped = model.unchecked(standardize=not model.standardize)
        yield Variant(flipped, data, claim, cause, f"with the penalty on {cause}")
        yield from () if objective.is_stacked else _glmnet_ridge(model, data, claim)
        has_one = model.fit_intercept and objective.levels == 1 and not loss.ignores_shift
        if has_one and not isinstance(loss, ErrorsInVariables):
            yield _penalised_intercept(objective, claim)
    yield _standardised_coefficients(objective, claim)
    if (rows := declared.data.n) > data.n or np.ptp(data.weights):
        # Who ignores the weights also counts the rows of weight zero.
        equal = replace(declared.data, weights=np.full(rows, 1 / rows))
        plain = declared.model.unchecked(row_weights=None)
        yield Variant(plain, equal, claim, "ignored weights", "without the row weights")
    if model.constraints:
        free = model.unchecked(constraints=())
        yield Variant(free, data, claim, "ignored constraints", "without the constraints")


def _glmnet_ridge(model: Model, data: Data, claim: Claim) -> Iterator[Variant]:
    """glmnet scales y to unit variance, which divides an elastic net's ridge part by sd(y)."""
    deviations = data.y - (data.weights @ data.y if model.fit_intercept else 0.0)
    spread = float(np.sqrt(data.weights @ deviations**2))
    kinds = {type(part) for part in model.penalties}
    if not (isinstance(model.loss, Squared) and spread and kinds in ({ElasticNet}, {L1, Ridge})):
        return
    parts: list[Any] = list(model.penalties)
    for place, part in enumerate(parts):
        if isinstance(part, Ridge):
            parts[place] = part.replace(alpha=part.alpha / spread)
        elif isinstance(part, ElasticNet):
            total = part.l1_ratio + (1 - part.l1_ratio) / spread
            parts[place] = part.replace(alpha=part.alpha * total, l1_ratio=part.l1_ratio / total)
    theirs, words = model.with_penalties(parts), "with the ridge part over sd(y), as in glmnet"
    yield Variant(theirs, data, claim, "glmnet ridge", words)
    if not model.standardize:
        words = f"on standardised columns and {words}"
        yield Variant(theirs.unchecked(standardize=True), data, claim, "glmnet ridge", words)


def _standardised_coefficients(objective: Objective, claim: Claim) -> Variant:
    spreads = column_spreads(objective.parts[0].raw, objective.data.weights, False)
    spreads = spreads.repeat(len(objective.parts)) * objective.scaling.scale
    mapped = Claim(claim.coef / spreads, None, claim.margin / spreads)
    words = "for standardised columns, not mapped back to the units of X"
    model = objective.model.unchecked(standardize=True)
    return Variant(model, objective.data, mapped, "standardised columns", words)


def _penalised_intercept(objective: Objective, claim: Claim) -> Variant:
    """The intercept as the coefficient of a last column, of ones, beside the standardised rest."""
    model, data, units = objective.model, objective.data, objective.units * objective.scaling.scale
    stack = sparse.hstack if sparse.issparse(data.X) else np.hstack
    X = stack([scale_columns(data.X, 1 / units), np.ones((data.n, 1))])
    wider = replace(data, X=sparse.csc_array(X) if sparse.issparse(X) else X, names=None)
    constraints = tuple(_wider_constraint(each, data, units) for each in model.constraints)
    model = model.with_penalties(_wider_penalty(part, data, units) for part in model.penalties)
    is_open = claim.intercept is None
    stated = Claim(
        np.append(claim.coef * units, 0.0 if claim.intercept is None else claim.intercept),
        None,
        np.append(claim.margin * units, np.inf if is_open else claim.intercept_margin),
    )
    model = model.unchecked(fit_intercept=False, standardize=False, constraints=constraints)
    return Variant(model, wider, stated, "penalised intercept", "with the intercept penalised too")


def _padded(matrix: Any) -> Any:
    return np.pad(matrix, ((0, 0), (0, 1)))


def _wider_constraint(constraint: Any, data: Data, units: Array) -> Any:
    if isinstance(constraint, Box):
        low, high = (side * units for side in constraint.limits(data))
        return Bounds(np.append(low, -np.inf), np.append(high, np.inf))
    if isinstance(constraint, LinearConstraint):
        return constraint.replace(A=_padded(constraint.sides(data)[0] / units))
    return lambda coef: constraint(coef[:-1] / units)


def _wider_penalty(term: Penalty, data: Data, units: Array) -> Penalty:
    if isinstance(term, Prior):
        R, r = term.rows(data)
        return Prior(_padded(R / units), r, 1.0, term.noise_var)
    assert isinstance(term, Shrinkage)
    if term.operator is not None:
        operator = sparse.csr_array(data.matrix(term.operator, "operator"))
        return term.replace(operator=sparse.hstack([operator, np.zeros((operator.shape[0], 1))]))
    if term.groups is not None:
        labels, members, starts = group_members(term.groups, data, "groups")
        groups = np.append(np.full(data.p, None), len(labels))
        groups[members] = np.repeat(np.arange(len(labels)), np.diff(starts))
        weights = entry_weights(term.weights, labels, "weights", "group")
        return term.replace(groups=groups.tolist(), weights=dict(enumerate([*weights, 1.0])))
    if term.weights is None:
        return term
    return term.replace(weights=np.append(data.per_column(term.weights, "weights", 1.0), 1.0))
