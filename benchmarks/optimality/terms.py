"""The terms of the campaign, each beside its formula in plain CVXPY. Add a line to add a term."""

from collections.abc import Callable
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import special

import convexreg as cr
from convexreg.core.types import Array


def heavy_tailed(rng: np.random.Generator, eta: Array) -> Array:
    return eta + rng.choice([0.01, 1, 1]) * rng.standard_t(3, len(eta))


class Loss(NamedTuple):
    #: The library's loss, for a y in the given unit.
    declare: Callable[[float], Any]
    #: The loss from y, the linear predictor and row weights with sum 1, when that unit is 1.
    formula: Callable[[Array, Any, Array], Any]
    #: The power of the unit that it is measured in. With 0, y is neither scaled nor shifted.
    degree: float
    #: A response for a linear predictor.
    draw: Callable[[np.random.Generator, Array], Array] = heavy_tailed


class LogCosh(cr.ConvexLoss):
    def expression(self, residual: Any) -> Any:
        return cp.logistic(2 * residual) - residual - np.log(2)


class Uneven(cr.ConvexLoss):
    """Huber's loss above the fit, and a kink and a straight line below it."""

    def expression(self, residual: Any) -> Any:
        return cp.huber(cp.pos(residual)) + cp.neg(residual) / 2


def _rank(y: Array, eta: Any, w: Array) -> Any:
    i, j = np.triu_indices(len(y), 1)
    return 2 * (w[i] * w[j]) @ cp.abs((y - eta)[i] - (y - eta)[j])


def _labels(rng: np.random.Generator, eta: Array) -> Array:
    """With at least three of each class, so that every fold has both."""
    return np.append([0.0, 1] * 3, rng.random(len(eta) - 6) < special.expit(eta[6:]))


def _counts(rng: np.random.Generator, eta: Array) -> Array:
    return 1.0 * rng.poisson(rng.choice([2, 50]) * np.exp(eta))


def _times(rng: np.random.Generator, eta: Array) -> Array:
    times = np.ceil(rng.choice([3, 1000]) * rng.exponential(np.exp(-eta)))
    return np.column_stack([times, (rng.random(len(eta)) < 0.7) | (np.arange(len(eta)) < 3)])


def _negative_binomial(y: Array, eta: Any, w: Array) -> Any:
    saturated = special.xlogy(y, y / 2) - (y + 2) * np.log1p(y / 2)
    t = eta - np.log(2)
    return w @ (cp.multiply(y + 2, cp.logistic(t)) - cp.multiply(y, t) + saturated)


def _efron(y: Array, eta: Any, w: Array) -> Any:
    (time, event), total = y.T, 0
    for i in np.flatnonzero(event):
        tied = (time == time[i]) & (event == 1)
        shares = w / w.mean() * np.where(tied, 1 - tied[:i].sum() / tied.sum(), time >= time[i])
        # Relative to the event's own predictor, which may be huge where there is no minimum.
        logs = eta[shares > 0] - eta[i] + np.log(shares[shares > 0])
        total += w[tied].mean() * cp.log_sum_exp(logs) + (w[tied].mean() - w[i]) * eta[i]
    return total


LOSSES = {
    "squared": Loss(lambda _: cr.Squared(), lambda y, eta, w: w @ cp.square(y - eta) / 2, 2),
    "absolute": Loss(lambda _: cr.Absolute(), lambda y, eta, w: w @ cp.abs(y - eta), 1),
    "quantile": Loss(
        lambda _: cr.Quantile(0.8), lambda y, eta, w: w @ (cp.abs(y - eta) / 2 + 0.3 * (y - eta)), 1
    ),
    "huber": Loss(cr.Huber, lambda y, eta, w: w @ cp.huber(y - eta) / 2, 2),
    "power 1.5": Loss(
        lambda _: cr.Power(1.5), lambda y, eta, w: w @ cp.abs(y - eta) ** 1.5 / 1.5, 1.5
    ),
    "power 4": Loss(lambda _: cr.Power(4), lambda y, eta, w: w @ (y - eta) ** 4 / 4, 4),
    "rank": Loss(lambda _: cr.Rank(), _rank, 1),
    "log cosh": Loss(
        lambda _: LogCosh(),
        lambda y, eta, w: w @ (cp.logistic(2 * (y - eta)) - (y - eta) - np.log(2)),
        0,
    ),
    "uneven": Loss(
        lambda _: Uneven(),
        lambda y, eta, w: w @ (cp.huber(cp.pos(y - eta)) + cp.neg(y - eta) / 2),
        0,
    ),
    "expectile": Loss(
        lambda _: cr.Expectile(0.8),
        lambda y, eta, w: w @ (0.2 * (y - eta) ** 2 + 0.6 * cp.pos(y - eta) ** 2),
        2,
    ),
    "smoothed quantile": Loss(
        lambda unit: cr.SmoothedQuantile(0.8, unit / 4),
        lambda y, eta, w: w @ (0.8 * (y - eta) + cp.logistic(4 * (eta - y)) / 4),
        1,
    ),
    "insensitive": Loss(
        lambda unit: cr.EpsilonInsensitive(unit / 4),
        lambda y, eta, w: w @ cp.pos(cp.abs(y - eta) - 1 / 4),
        1,
    ),
    "square root": Loss(
        lambda _: cr.SquareRoot(), lambda y, eta, w: cp.norm(cp.multiply(w**0.5, y - eta)), 1
    ),
    "logistic": Loss(
        lambda _: cr.Logistic(),
        lambda y, eta, w: w @ cp.logistic(cp.multiply(1 - 2 * y, eta)),
        0,
        _labels,
    ),
    "hinge": Loss(
        lambda _: cr.Hinge(),
        lambda y, eta, w: w @ cp.pos(1 + cp.multiply(1 - 2 * y, eta)),
        0,
        _labels,
    ),
    "poisson": Loss(
        lambda _: cr.Poisson(),
        lambda y, eta, w: w @ (cp.exp(eta) - cp.multiply(y, eta + 1) + special.xlogy(y, y)),
        0,
        _counts,
    ),
    "negative binomial": Loss(lambda _: cr.NegativeBinomial(2), _negative_binomial, 0, _counts),
    "gamma": Loss(
        lambda _: cr.Gamma(),
        lambda y, eta, w: w @ (cp.multiply(y, cp.exp(-eta)) + eta - 1 - np.log(y)),
        0,
        lambda rng, eta: rng.gamma(2, np.exp(eta)),
    ),
    "tweedie": Loss(
        lambda _: cr.Tweedie(1.5),
        lambda y, eta, w: 2 * w @ (cp.exp(eta / 2) + cp.multiply(y, cp.exp(-eta / 2)) - 2 * y**0.5),
        0,
        _counts,
    ),
    "cox": Loss(lambda _: cr.Cox(), _efron, 0, _times),
}


class Penalty(NamedTuple):
    """The first three columns are the dependent ones, and some penalties leave them free."""

    #: The library's penalty without a strength, for p columns.
    declare: Callable[[int], Any]
    #: Its value at strength 1 is a norm of the coefficients, plus half a sum of their squares.
    norm: Callable[[Any], Any] | None = None
    squared: Callable[[Any], Any] | None = None


def _free(p: int) -> Array:
    return 1.0 * (np.arange(p) >= 3)


def _falling(p: int) -> Array:
    return 1 / np.arange(1, p + 1)


class Largest(cr.ConvexPenalty):
    def expression(self, coef: Any) -> Any:
        return self.alpha * cp.norm_inf(coef)


class SparseFused(cr.ConvexPenalty):
    def expression(self, coef: Any) -> Any:
        return self.alpha * (cp.norm1(coef) / 4 + cp.norm1(cp.diff(coef)))


class Overlapping(cr.ConvexPenalty):
    def expression(self, coef: Any) -> Any:
        norms = cp.norm(coef[:4]) + cp.norm(coef[2:])
        return self.alpha * (norms + cp.sum_squares(coef[3:]) / 2)


PENALTIES = {
    "none": None,
    "lasso": Penalty(lambda p: cr.L1(), cp.norm1),
    "lasso beside free": Penalty(lambda p: cr.L1(weights=_free(p)), lambda b: cp.norm1(b[3:])),
    "ridge": Penalty(lambda p: cr.Ridge(), squared=lambda b: b),
    "ridge beside free": Penalty(lambda p: cr.Ridge(weights=_free(p)), squared=lambda b: b[3:]),
    "elastic net": Penalty(
        lambda p: cr.ElasticNet(l1_ratio=0.5, scale=1.0),
        lambda b: cp.norm1(b) / 2,
        lambda b: b / np.sqrt(2),
    ),
    "group beside free": Penalty(
        lambda p: cr.L1(groups=[None] * 3 + [0] * (p - 3), size_weights=False),
        lambda b: cp.norm(b[3:]),
    ),
    "groups": Penalty(
        lambda p: cr.L1(groups=np.arange(p) % 2, size_weights=False),
        lambda b: cp.norm(b[::2]) + cp.norm(b[1::2]),
    ),
    "fused": Penalty(lambda p: cr.L1(operator=np.diff(np.eye(p), axis=0)), cp.tv),
    "slope": Penalty(
        lambda p: cr.SLOPE(sequence=_falling(p)), lambda b: cp.dotsort(cp.abs(b), _falling(b.size))
    ),
    "largest": Penalty(lambda p: Largest(), cp.norm_inf),
    "sparse fused": Penalty(lambda p: SparseFused(), lambda b: cp.norm1(b) / 4 + cp.tv(b)),
    "overlapping": Penalty(
        lambda p: Overlapping(scale=1.0), lambda b: cp.norm(b[:4]) + cp.norm(b[2:]), lambda b: b[3:]
    ),
}


class Constraint(NamedTuple):
    #: The library's constraint, given each coefficient's unit.
    declare: Callable[[Array], Any]
    #: The same on coefficients in those units.
    formula: Callable[[Any], Any]


CONSTRAINTS = {
    "non-negative": Constraint(lambda units: cr.NonNegative(), lambda b: b >= 0),
    "bounds": Constraint(lambda units: cr.Bounds(-units, units), lambda b: cp.abs(b) <= 1),
    "sum": Constraint(lambda units: cr.Equality(1 / units, 1.0), lambda b: cp.sum(b) == 1),
    "cap": Constraint(lambda units: cr.Inequality(1 / units, 0.0), lambda b: cp.sum(b) <= 0),
}
