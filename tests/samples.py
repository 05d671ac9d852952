"""Data and terms that many tests walk. A new term is tested by being listed here."""

import cvxpy as cp
import numpy as np
import pandas as pd

import convexreg as cr


def base(seed, n=60, p=4):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, 2 * X[:, 0] - X[:, 1] + rng.normal(size=n), rng


class LogCosh(cr.ConvexLoss):
    def expression(self, residual):
        return cp.logistic(2 * residual) - residual - np.log(2)


class Cauchy(cr.ConcaveLoss):
    def value(self, u):
        return np.log1p(u)

    def slope(self, u):
        return 1 / (1 + u)


class Log(cr.ConcavePenalty):
    def value(self, t):
        return self.alpha * np.log1p(t)

    def slope(self, t):
        return self.alpha / (1 + t)


class Largest(cr.ConvexPenalty):
    def expression(self, coef):
        return self.alpha * cp.norm(coef, "inf")


CONVEX_LOSSES = [
    cr.Squared(),
    cr.Absolute(),
    cr.Quantile(0.3),
    cr.CompositeQuantile(3),
    cr.Huber(0.8),
    cr.Power(1.5),
    cr.Rank(),
]
NONCONVEX_LOSSES = [
    cr.ExpSquared(9.0),
    cr.ErrorsInVariables(0.1, 1.0),
    Cauchy(),
    cr.Tukey(scale=1.0),
    cr.Trimmed(0.8),
    cr.SScale(df=1),
    cr.DensityPower(0.3, floor=0.1),
    cr.MinimumDistance(4.0),
]
LOSSES = CONVEX_LOSSES + NONCONVEX_LOSSES
AUTOMATIC_LOSSES = [cr.Huber(), cr.ExpSquared(), cr.Tukey(), cr.SScale(), cr.DensityPower()]
CONVEX_PENALTIES = [cr.L1(0.1), cr.Ridge(0.3), cr.ElasticNet(0.2), cr.Bridge(0.1, 1.5)]
CONCAVE_PENALTIES = [
    cr.SCAD(0.15),
    cr.MCP(0.15),
    cr.CappedL1(0.1, 1.2),
    cr.LEP(0.05, 0.5),
    cr.Bridge(0.1, 0.5),
    Log(0.1),
]
PENALTIES = CONVEX_PENALTIES + CONCAVE_PENALTIES


def differences(p):
    return np.diff(np.eye(p), axis=0)


def plain_loss(loss, residual, w):
    """A piecewise linear loss in plain CVXPY, with intercepts of its own."""
    if isinstance(loss, cr.Rank):
        i, j = np.triu_indices(len(w), 1)
        return 2 * (w[i] * w[j]) @ cp.abs(residual[i] - residual[j])
    if isinstance(loss, cr.Absolute):
        return w @ cp.abs(residual - cp.Variable())
    taus = loss.atom().taus
    shifted = [(tau, residual - cp.Variable()) for tau in taus]
    return sum(w @ (cp.abs(r) / 2 + (tau - 0.5) * r) for tau, r in shifted) / len(taus)


def estimate(model, X, y, n_alphas=12, **options):
    """A model's fit, tuned on a short grid if a strength is unset."""
    if model.unset_strengths:
        return cr.tune(model, X, y, n_alphas=n_alphas, **options).best
    return cr.fit(model, X, y)


def never_rises(history):
    """Whether no step raised the objective by more than a solver's own error."""
    return bool((np.diff(history) <= 1e-9 * np.abs(history[:-1]) + 1e-14).all())


#: Column names that mean something in LaTeX or HTML.
NAMES = ["_a_b", "$x$ \\(y\\)", "<b>&amp;", "{c}^%#~"]


def named():
    X, y, _ = base(0)
    return pd.DataFrame(X, columns=NAMES), y
