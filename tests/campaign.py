"""Seeded convex problems of every kind and in any units, on which `verify` must judge rightly."""

from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy import optimize, sparse

import convexreg as cr
from tests.samples import Largest, LogCosh, differences

DATA = ["plain", "wide", "collinear", "duplicate", "tied", "outlier", "offset", "precise", "sparse"]


class Problem(NamedTuple):
    model: cr.Model
    X: object
    y: np.ndarray
    weights: np.ndarray | None
    #: y with its outlier pulled in, which leaves the differences between objectives as they are.
    tame: np.ndarray
    #: The units of each coefficient, and of y.
    units: np.ndarray
    unit: float
    kind: str


def _data(rng, kind):
    n, p = (rng.integers(10, 25), rng.integers(26, 70)) if kind == "wide" else (40, 6)
    X = rng.normal(size=(n, p))
    if kind == "collinear":
        X = X[:, :1] + 10.0 ** rng.integers(-4, 0) * X
    if kind == "duplicate":
        X[:, 3], X[n // 2 :] = X[:, 0], X[: n // 2]
    if kind == "tied":
        X = np.round(X)
    if kind == "sparse":
        X[X < 0.3] = 0
    noise = rng.standard_t(3, n) * (1e-4 if kind == "precise" else 1)
    y = 2 * X[:, 0] - X[:, 1] + X[:, 2] / 2 + noise
    if kind == "offset":
        X, y = X + 1e4 * rng.random(p), y + 1e5
    return X, np.round(y) if kind == "tied" else y


def _loss(rng, unit, kind):
    losses = [
        cr.Absolute(),
        cr.Quantile(round(rng.uniform(0.05, 0.95), 2)),
        cr.CompositeQuantile(3),
        cr.Huber(rng.uniform(0.1, 2) * unit),
        cr.Rank(),
    ]
    if kind != "outlier":
        losses += [cr.Squared(), cr.Squared(), cr.Power(float(rng.choice([1.2, 1.5, 3])))]
        losses += [LogCosh()] * (unit == 1)
    return losses[rng.integers(len(losses))]


def _penalty(rng, p, cost, size):
    """For a loss of about ``cost`` and coefficients of about ``size``."""
    alpha = 10 ** rng.uniform(-2.5, -0.3) * cost / size
    groups, weights = np.arange(p) // 3, rng.choice([0, 0.5, 1, 2, np.inf], p)
    penalties = [
        None,
        cr.L1(alpha),
        cr.L1(alpha),
        cr.L1(alpha, weights=np.append([1, 1, 1], weights[3:])),
        cr.Ridge(alpha / size),
        cr.L1(alpha) + cr.Ridge(alpha / size),
        cr.L1(alpha, groups=groups),
        cr.L1(alpha / 2, groups=groups) + cr.L1(alpha / 2),
        cr.L1(alpha, operator=differences(p)) + cr.L1(alpha / 4),
        cr.Bridge(alpha / size**0.5, 1.5),
        cr.Prior(np.eye(p)[:2], [size, 0], size**2, cost) + cr.L1(alpha),
        Largest(alpha),
    ]
    return penalties[rng.integers(len(penalties))]


def _constraints(rng, units):
    p = len(units)
    choices = [
        cr.NonNegative(),
        cr.Bounds(-0.5 * units, 1.5 * units),
        cr.Equality(1 / units, 1.0),
        cr.Inequality(rng.normal(size=(3, p)) / units, rng.random(3)),
        lambda coef: [cp.norm(cp.multiply(1 / units, coef)) <= 1.5],
    ]
    return [choices[k]] if (k := rng.integers(12)) < len(choices) else []


def problem(seed):
    rng = np.random.default_rng([7, seed])
    kind = DATA[seed % len(DATA)]
    X, y = _data(rng, kind)
    n, p = X.shape
    unit, column = (float(rng.choice([1e-6, 1e-3, 1, 1, 1e3, 1e6, 1e9])) for _ in range(2))
    is_mixed = rng.random() < 0.2
    columns = 10.0 ** rng.integers(-6, 10, p) if is_mixed else np.full(p, column)
    loss = _loss(rng, unit, kind)
    cost, size = unit**loss.degree, unit if is_mixed else unit / column
    penalty = _penalty(rng, p, cost * (1e-4 if kind == "precise" else 1), size)
    if is_mixed and penalty is not None and isinstance(penalty.parts[0], cr.Prior):
        penalty = penalty.parts[1]
    model = cr.Model(
        loss,
        penalty,
        _constraints(rng, unit / columns),
        fit_intercept=bool(kind == "offset" or rng.random() < 0.85),
        standardize=bool(is_mixed),
    )
    tame = y.copy()
    if kind == "outlier":
        side = rng.choice([-1, 1])
        y[0], tame[0] = side * 10.0 ** rng.integers(6, 13), side * 30
    weights = rng.integers(0, 4, n) + (np.arange(n) == 0) if rng.random() < 0.25 else None
    X = sparse.csr_array(X * columns) if kind == "sparse" else X * columns
    return Problem(model, X, y * unit, weights, tame * unit, unit / columns, unit, kind)


def points(case, seed):
    """The minimum by CVXPY, and a feasible point 1e-4 above it (None if the fit is perfect)."""
    model, X, weights = case.model, case.X, case.weights
    best = cr.fit(model, X, case.y, sample_weight=weights, solver="cvxpy")
    # A fit to other data is feasible, and so is the way there.
    rng = np.random.default_rng(seed)
    other = cr.fit(model, X, case.tame + case.unit * rng.normal(size=len(case.y)))

    def point(share):
        ends = (best.coef, other.coef), (best.intercept, other.intercept)
        return [near + share * (far - near) for near, far in ends]

    def value(share):
        return cr.objective(model, X, case.tame, *point(share), sample_weight=weights)

    goal = value(0) * (1 + 1.01e-4)
    if value(1) < goal or goal < (1e-7 * case.unit) ** model.loss.degree:
        return best, None
    share = optimize.brentq(lambda s: value(10**s) - goal, -18, 0, xtol=1e-3)
    return best, point(10**share)


def statuses(seed):
    """The verdicts on the minimum, and on the point above it if there is one."""
    case = problem(seed)
    best, worse = points(case, seed)
    arguments, weights = (case.model, case.X, case.y), {"sample_weight": case.weights}
    right = cr.verify(*arguments, best.coef, best.intercept, **weights)
    return right.status, worse and cr.verify(*arguments, *worse, **weights).status
