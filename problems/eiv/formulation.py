"""The lasso with errors in variables in plain CVXPY.

Minimise r'(Qy + s Q1)⁻¹r + μ Σ w_j |b_j|, with r = y − Ab and s = b'Q0 b. μ is 2n·alpha. An
intercept is a column of ones with no weight, and a zero row and column in Q0.
"""

import cvxpy as cp
import numpy as np
from numpy.typing import NDArray as Array
from scipy.linalg import eigh


def subproblem(
    A: Array, y: Array, d: Array, Q0: Array, mu: float, w: Array, at: Array
) -> tuple[cp.Problem, cp.Variable]:
    """For independent rows of variance 1 + d s, the convex majorizer: s replaced by its tangent."""
    b, u = cp.Variable(len(at)), cp.Variable(len(y))
    variance = 1 + cp.multiply(d, 2 * at @ Q0 @ b - at @ Q0 @ at)
    # Row by row, this cone says that u ≥ residual² / variance.
    cone = cp.SOC(u + variance, cp.vstack([2 * (y - A @ b), u - variance]), axis=0)
    return cp.Problem(cp.Minimize(cp.sum(u) + mu * w @ cp.abs(b)), [cone]), b


def eiv_lasso(A: Array, y: Array, Qy: Array, Q1: Array, Q0: Array, mu: float, w: Array) -> Array:
    """The convex-concave procedure, from generalised least squares."""
    d, T = eigh(Q1, Qy)
    A, y = T.T @ A, T.T @ y
    at, last = np.linalg.lstsq(A, y)[0], np.inf
    for _ in range(500):
        problem, b = subproblem(A, y, d, Q0, mu, w, at)
        value, at = problem.solve(cp.CLARABEL), b.value
        if value > last * (1 - 1e-10):
            break
        last = value
    return at
