"""Varying coefficients by composite quantile loss and two SCAD penalties, in plain CVXPY.

With β_l(u) = a_l + ψ(u)·θ_l for whitened splines ψ, minimise

    mean over i, k of ρ_τk(y_i − c_k − ψ(u_i)·θ_0 − Σ_l x_il β_l(u_i))
        + Σ_l SCAD_λ1(‖(a_l, θ_l)‖) + Σ_l SCAD_λ2(‖θ_l‖).

SCAD is concave, so each round replaces it by its tangent, which leaves a second-order cone program.
The covariates are standardised, and y is in units of the noise.
"""

import cvxpy as cp
import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import BSpline

Array = NDArray[np.float64]

TAUS = np.arange(1, 10) / 10


def design(u: Array, X: Array, knots: Array, degree: int = 3) -> Array:
    """The columns ψ, then (1, ψ) times each covariate."""
    padded = np.r_[[u.min()] * (degree + 1), knots, [u.max()] * (degree + 1)]
    splines = BSpline.design_matrix(u, padded, degree).toarray()
    # B-splines sum to 1, so centring leaves one direction empty.
    psi = np.linalg.svd(splines - splines.mean(axis=0), full_matrices=False).U[:, :-1]
    basis = np.column_stack([np.ones(len(u)), psi * np.sqrt(len(u))])
    standard = (X - X.mean(axis=0)) / X.std(axis=0)
    return np.hstack([basis[:, 1:], *(x[:, None] * basis for x in standard.T)])


def scad_slope(t: Array, strength: float, a: float = 3.7) -> Array:
    return np.clip((a * strength - t) / (a - 1), 0, strength)


class Program:
    """The convex program of one round, compiled once for all weights on the 2p norms."""

    def __init__(self, Z: Array, y: Array, p: int) -> None:
        n, d = Z.shape
        size = (d + 1) // (p + 1)
        self.coef, self.levels = cp.Variable(d), cp.Variable(len(TAUS))
        self.weights = cp.Parameter((2, p), nonneg=True)
        # With its own variable, the dense product enters the program once instead of once a level.
        fitted = cp.Variable(n)
        residuals = (y - fitted)[:, None] - self.levels[None, :]
        self.loss = cp.mean(cp.abs(residuals) / 2) + cp.mean(residuals @ (TAUS - 0.5)) / len(TAUS)
        functions = cp.reshape(self.coef[size - 1 :], (p, size), order="C")
        self.norms = cp.vstack([cp.norm(functions, axis=1), cp.norm(functions[:, 1:], axis=1)])
        penalty = cp.sum(cp.multiply(self.weights, self.norms))
        self.problem = cp.Problem(cp.Minimize(self.loss + penalty), [fitted == Z @ self.coef])

    def solve(self, weights: Array) -> Array:
        """Minimise, and return each function's root mean square and standard deviation."""
        self.weights.value = weights
        self.problem.solve("CLARABEL")
        return self.norms.value

    def descend(self, norms: Array, strengths: tuple[float, float], tol: float = 0.01) -> Array:
        """Take tangents from a point with these norms, until no weight moves by tol · strength."""
        weights = np.full(norms.shape, np.inf)
        for _ in range(20):
            last, weights = weights, np.array(list(map(scad_slope, norms, strengths)))
            if np.abs(weights - last).max() <= tol * min(strengths):
                break
            norms = self.solve(weights)
        return norms
