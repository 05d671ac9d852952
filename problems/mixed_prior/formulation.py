"""The mixed adaptive lasso in plain CVXPY: a weighted lasso on a whitened stack."""

import cvxpy as cp
import numpy as np
from numpy.typing import NDArray as Array


def stack(
    X: Array, y: Array, V: Array, R: Array, r: Array, C: Array, sigma: float
) -> tuple[Array, Array]:
    """The data, of covariance σ²V, above the prior, of covariance C, with white errors in both."""
    data = np.linalg.solve(np.linalg.cholesky(V), np.c_[X, y])
    prior = sigma * np.linalg.solve(np.linalg.cholesky(C), np.c_[R, r])
    rows = np.vstack([data, prior])
    return rows[:, :-1], rows[:, -1]


def ma_lasso(X: Array, y: Array, lam: float) -> Array:
    """Minimise ½RSS + λ Σ |b_j| / |pilot_j| over all n + m rows of the stack. λ is n·alpha."""
    pilot = np.linalg.lstsq(X, y)[0]
    b = cp.Variable(X.shape[1])
    objective = cp.sum_squares(y - X @ b) / 2 + lam * cp.norm1(b / np.abs(pilot))
    cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)
    return b.value
