"""Columns that are dependent but for the rounding of their entries, as the user gave them.

Centring a column with a large offset magnifies that rounding: ``a + 1e5`` and ``a + 10`` then
differ by 1e-11, which a solver takes for a regressor and gives a coefficient of 1e11. Such a column
is replaced by the combination of the others that it stands for. That takes a QR factorisation, so
it is done only once a solution has large coefficients.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg, sparse

from convexreg.core.accurate import EPS
from convexreg.core.matrices import dense
from convexreg.core.types import Array
from convexreg.problem.subproblem import Design

#: A column is known to within this share of its size, offset included.
ROUNDING = 8 * EPS
#: Slopes of this many spreads of y fit it only by cancelling.
LARGE = 10.0


def suspects_in(design: Design, theta: Array) -> Array | None:
    """The slopes in use, largest first, if a batch of points may have fitted their rounding."""
    if design.offsets is None:
        return None
    slopes = theta[:, design.levels :]
    sizes = np.maximum(slopes.max(axis=0), -slopes.min(axis=0)) / design.spread
    if not (sizes.max() > LARGE and ROUNDING * sizes @ design.offsets > 1e-9):
        return None
    return np.argsort(-sizes)[: np.count_nonzero(sizes)]


def without_rounding(design: Design, suspects: Array) -> Design | None:
    """The design in which these slopes' columns are exactly dependent; None if nothing changes."""
    if design.offsets is None:
        return None
    # Any n columns are dependent, whatever their rounding.
    suspects = suspects[: max(len(design.y) - 2, 0)]
    columns = np.append(0, suspects + 1)
    magnitudes = np.append(1.0, 1 + design.offsets[suspects])
    A = dense(design.Z[:, columns]) / magnitudes
    # In units of their rounding, pivoting takes the best known columns first: the intercept's most.
    A[:, 0] *= 2 * np.sqrt(len(A))
    dependent, combined = _relations(A, ROUNDING * np.sqrt(len(A)))
    changes = (combined - A[:, dependent]) * magnitudes[dependent]
    inexact = np.linalg.norm(changes, axis=0) > 4 * ROUNDING * np.sqrt(len(A))
    if not inexact.any():
        return None
    places = sparse.eye_array(design.Z.shape[1], format="csr")[columns[dependent[inexact]]]
    Z = design.Z + sparse.csc_array(changes[:, inexact]) @ places
    Z = sparse.csc_array(Z).sorted_indices() if sparse.issparse(Z) else np.asfortranarray(Z)
    return replace(design, Z=Z)


def _relations(A: Array, tol: float) -> tuple[Array, Array]:
    """The columns that lie within ``tol`` of a combination of others, and those combinations.

    Each leaves out the columns that it does not need. With a trace of a penalised column in it,
    huge coefficients on free ones could stand in for that column at no cost.
    """
    R, order = linalg.qr(A, mode="r", pivoting=True)
    rank = np.count_nonzero(np.abs(np.diagonal(R)) > tol)
    basis, dependent = A[:, order[:rank]], order[rank:]
    inverse = linalg.solve_triangular(R[:rank, :rank], np.eye(rank))
    factors = inverse @ R[:rank, rank:]
    combined = basis @ factors
    # Dropping a column adds this much to the distance.
    needed = np.abs(factors) / np.linalg.norm(inverse, axis=1, keepdims=True) > tol
    needed[0] = True
    for k, column in enumerate(A[:, dependent].T):
        Q = np.linalg.qr(basis[:, needed[:, k]]).Q
        if np.linalg.norm((shorter := Q @ (column @ Q)) - column) <= 2 * tol:
            combined[:, k] = shorter
    return dependent, combined
