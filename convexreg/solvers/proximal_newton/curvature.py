"""The Hessian of the quadratic model."""

import numpy as np
from scipy import sparse

from convexreg.core.types import Array, Matrix
from convexreg.problem.subproblem import Subproblem

#: The least and the most curvature of a row, against that of a parabola with the loss's slopes.
LEAST, MOST = 1e-9, 1e12
#: The most entries of a sparse matrix that are made dense, for the exact Hessian.
MAX_DENSE = 5_000_000


def would_fill_in(problem: Subproblem) -> bool:
    """Whether the exact Hessian needs a large dense copy of Z. Its diagonal in z then stands in."""
    loss, Z = problem.loss, problem.design.Z
    is_tied = not loss.is_entrywise and loss.has("hessian_diagonal")
    return is_tied and sparse.issparse(Z) and Z.shape[0] * Z.shape[1] > max(MAX_DENSE, 4 * Z.size)


def model_rows(
    problem: Subproblem, z: Array, gradient: Array, weights: Array, Z: Matrix, damping: float
) -> tuple[Matrix, Array]:
    """`Atom.hessian_rows`, with Levenberg and Marquardt's floor for rows where the loss is flat."""
    if would_fill_in(problem):
        rows, curvature = Z, problem.loss.hessian_diagonal(z, weights)
    else:
        rows, curvature = problem.loss.hessian_rows(z, weights, Z)
    typical = np.abs(gradient).sum() / problem.design.spread / weights.sum()
    if not typical:
        return rows, curvature
    shares = typical * (weights if rows is Z else weights.mean() * (curvature > 0))
    return rows, np.minimum(np.maximum(curvature, damping * shares), MOST * shares)
