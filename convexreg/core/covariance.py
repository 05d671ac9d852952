"""Covariances given as a number, a vector of variances or a matrix."""

from typing import Any

import numpy as np
from scipy import linalg, sparse

from convexreg.core.data import as_floats, dense
from convexreg.core.types import Array, Matrix

#: The largest dense covariance: it takes 200 MB, and a few seconds to factor.
MAX_DENSE_ORDER = 5000


def check_order(cov: Any, argument: str) -> None:
    """Refuse a matrix that is too large, before anything copies it."""
    shape = getattr(cov, "shape", ())
    if len(shape) == 2 and shape[0] > MAX_DENSE_ORDER:
        raise ValueError(
            f"{argument} has {shape[0]} rows, and the limit for a matrix is {MAX_DENSE_ORDER}. "
            "Give a vector of variances, or whiten X and y yourself."
        )


def root(cov: Any, argument: str) -> Array:
    """Standard deviations, or a matrix's lower Cholesky factor."""
    cov = as_floats(dense(cov), argument)
    if not np.isfinite(cov).all() or cov.ndim > 2 or cov.shape != cov.shape[::-1]:
        raise ValueError(
            f"{argument} must be a finite number, vector or square matrix, not {cov.shape}."
        )
    variances = np.diagonal(cov) if cov.ndim == 2 else cov
    if (variances <= 0).any():
        raise ValueError(f"{argument} is not positive definite: a variance is not positive.")
    deviations = np.sqrt(variances)
    if cov.ndim < 2:
        return deviations
    if (np.abs(cov - cov.T) > 1e-7 * np.outer(deviations, deviations)).any():
        raise ValueError(f"{argument} is not symmetric.")
    factor, failed = linalg.lapack.dpotrf(cov, lower=True)
    if failed or (np.diagonal(factor) < 3e-8 * deviations).any():
        raise ValueError(f"{argument} is not positive definite.")
    return factor


def whiten(factor: Array, rows: Matrix) -> Matrix:
    """``inverse(factor) @ rows``, for a factor from `root`."""
    if factor.ndim == 2:
        return linalg.lapack.dtrtrs(factor, dense(rows), lower=True)[0]
    return scale_rows(rows, np.broadcast_to(1 / factor, rows.shape[:1]))


def scale_rows(rows: Matrix, factors: Array) -> Matrix:
    return sparse.diags_array(factors) @ rows if sparse.issparse(rows) else (rows.T * factors).T
