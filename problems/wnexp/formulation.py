"""WNEXP in plain CVXPY: minimise Σ h_i (1 − exp(−r_i²/γ)) + λ Σ w_j b_j over b ≥ 0.

The library's loss is γ/2 times the weighted mean of this one, so λ = 2·alpha·Σh/γ.
"""

import cvxpy as cp
import numpy as np
from numpy.typing import NDArray as Array


def e_step(residuals: Array, h: Array, gamma: float) -> Array:
    """The tangent's row weights. Normalising them, as the paper does, would rescale λ."""
    return h * np.exp(-(residuals**2) / gamma) / gamma


def m_step(X: Array, y: Array, v: Array, lam: float, w: Array) -> tuple[float, Array]:
    """The non-negative quadratic program ½b'Ab + c'b, after the intercept is profiled out."""
    x_mean, y_mean = v @ X / v.sum(), v @ y / v.sum()
    A = 2 * (X - x_mean).T * v @ (X - x_mean)
    c = lam * w - 2 * (X - x_mean).T * v @ (y - y_mean)
    b = cp.Variable(len(w), nonneg=True)
    problem = cp.Problem(cp.Minimize(cp.quad_form(b, cp.psd_wrap(A)) / 2 + c @ b))
    problem.solve(cp.OSQP, eps_abs=1e-9, eps_rel=1e-9, polishing=True)
    return y_mean - x_mean @ b.value, b.value


def wnexp(
    X: Array, y: Array, h: Array, gamma: float, lam: float, w: Array, start: tuple[float, Array]
) -> tuple[float, Array]:
    """Alternate the two steps from a robust start: an intercept and slopes."""
    intercept, b = start
    for _ in range(500):
        last = b
        intercept, b = m_step(X, y, e_step(y - intercept - X @ b, h, gamma), lam, w)
        if np.abs(b - last).max() < 1e-8:
            break
    return intercept, b
