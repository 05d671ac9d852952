"""Some of the survey's methods in plain CVXPY, as papers print them.

Each objective is a mean loss plus a penalty. An estimate is the intercept and the slopes.
"""

from collections.abc import Callable

import cvxpy as cp
import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Estimate = tuple[float, Array]


def quantile_program(X: Array, y: Array, tau: float, budget: float) -> Estimate:
    """The quantile lasso as a linear program: slacks bound each residual, and ‖β‖₁ ≤ budget."""
    n, p = X.shape
    intercept, coef = cp.Variable(), cp.Variable(p)
    above, below = cp.Variable(n, nonneg=True), cp.Variable(n, nonneg=True)
    residual = y - intercept - X @ coef
    constraints = [-below <= residual, residual <= above, cp.norm1(coef) <= budget]
    _solve(cp.sum(tau * above + (1 - tau) * below) / n, constraints)
    return float(intercept.value), coef.value


def lad_lasso(X: Array, y: Array, strengths: Array) -> Estimate:
    """mean |r| + Σ λ_j |β_j|, as plain LAD with a row (0, n λ_j e_j) added for each slope."""
    n, p = X.shape
    rows = np.block([[np.ones((n, 1)), X], [np.zeros((p, 1)), n * np.diag(strengths)]])
    theta = cp.Variable(1 + p)
    _solve(cp.norm1(np.append(y, np.zeros(p)) - rows @ theta) / n)
    return float(theta.value[0]), theta.value[1:]


def scad_slope(t: Array, alpha: float, a: float = 3.7) -> Array:
    return np.minimum(alpha, np.maximum(a * alpha - t, 0) / (a - 1))


def lla(loss: Callable[[cp.Variable], cp.Expression], start: Array, alpha: float) -> Array:
    """A convex loss plus SCAD, by lassos whose weights are SCAD's slopes at the last fit."""
    coef, weights = cp.Variable(len(start)), cp.Parameter(len(start), nonneg=True)
    problem = cp.Problem(cp.Minimize(loss(coef) + weights @ cp.abs(coef)))
    current = start
    for _ in range(500):
        weights.value = scad_slope(np.abs(current), alpha)
        problem.solve("CLARABEL")
        last, current = current, coef.value
        if np.abs(current - last).max() <= 1e-7 * np.abs(current).max():
            break
    return current


def scad(X: Array, y: Array, alpha: float, start: Array) -> Estimate:
    """Least squares with SCAD. Centring removes the intercept."""
    centred, response = X - X.mean(axis=0), y - y.mean()
    coef = lla(lambda b: cp.sum_squares(response - centred @ b) / (2 * len(y)), start, alpha)
    return float(np.mean(y - X @ coef)), coef


def ww_scad(X: Array, y: Array, weights: Array, alpha: float, start: Array) -> Estimate:
    """Weighted Wilcoxon SCAD: LAD on the pairwise differences, with weights w_i w_j / (Σw)²."""
    i, j = np.triu_indices(len(y), 1)
    # Each pair counts in both orders.
    pairs = 2 * weights[i] * weights[j] / weights.sum() ** 2
    coef = lla(lambda b: pairs @ cp.abs(y[i] - y[j] - (X[i] - X[j]) @ b), start, alpha)
    return float(np.quantile(y - X @ coef, 0.5, weights=weights, method="inverted_cdf")), coef


def c_step(X: Array, y: Array, h: int, alpha: float, current: Estimate) -> Estimate:
    """A concentration step of sparse LTS: the lasso on the h rows that now fit best."""
    rows = np.argsort(np.abs(y - current[0] - X @ current[1]))[:h]
    intercept, coef = cp.Variable(), cp.Variable(X.shape[1])
    residual = y[rows] - intercept - X[rows] @ coef
    _solve(cp.sum_squares(residual) / (2 * h) + alpha * cp.norm1(coef))
    return float(intercept.value), coef.value


def _solve(objective: cp.Expression, constraints: list[cp.Constraint] | None = None) -> None:
    cp.Problem(cp.Minimize(objective), constraints).solve("CLARABEL")
