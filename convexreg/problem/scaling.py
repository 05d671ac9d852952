"""The change of variables between users' units and the design that solvers see.

Column scales are powers of two, so that bounds and zeros map back exactly.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from convexreg.core.data import Data
from convexreg.core.jit import cached
from convexreg.core.location import lower_median, mads, medians, typical_size
from convexreg.core.matrices import dense
from convexreg.core.types import Array, Matrix
from convexreg.core.vectors import aligned
from convexreg.problem.rank import ROUNDING
from convexreg.problem.subproblem import Design

#: Beyond this size, or its reciprocal, squares of products leave the range of floats.
LARGEST = 1e70
#: A column's offset is large beyond this many of its standard deviations.
OFFSET = 8.0


@dataclass(eq=False)
class Scaling:
    """``Z = (X − center) / scale``, and the design's response is ``y − offset``."""

    center: Array
    scale: Array
    offset: float
    #: The columns that are zero in Z.
    empty: Array
    levels: int
    #: Each column's standard deviation over the rows, unweighted.
    deviations: Array

    def to_user(self, theta: Array, overwrite: bool = False) -> tuple[Array, Array]:
        """The coefficients and intercepts of a batch; with ``overwrite``, in its memory."""
        slopes = theta[:, self.levels :]
        coefs = np.divide(slopes, self.scale, out=slopes if overwrite else None)
        return coefs, theta[:, : self.levels] + (self.offset - coefs @ self.center)[:, None]

    def to_theta(self, coef: Array, intercept: Array | float) -> Array:
        """One point, as a batch of one."""
        # These terms may cancel, and sumprod adds them up in extended precision.
        used = coef.nonzero()[0]
        factors, terms = [*coef[used].tolist(), 1.0, -1.0], self.center[used].tolist()
        levels = [
            math.sumprod(factors, [*terms, level, self.offset])
            for level in np.full(self.levels, intercept, float).tolist()
        ]
        return np.concatenate([levels, coef * self.scale])[None]


def scaled_design(
    data: Data,
    levels: int,
    center: bool,
    scale: bool = True,
    location: float | None = None,
    like: tuple[Design, Scaling] | None = None,
) -> tuple[Design, Scaling]:
    """The one copy of X that a fit makes. Without ``scale`` it stays in the user's units.

    A loss of the predictor gives the ``location`` of its intercept. The predictor has no units.
    Another response on the same X shares that copy, if its design is given as ``like``.
    """
    if like is None:
        Z, scaling = _scaled_columns(data, levels, center, scale)
    else:
        Z, scaling = like[0].Z, replace(like[1])
    if scale and center and location is not None:
        scaling.offset = location
    elif scale and center:
        scaling.offset = lower_median(data.y.copy())
    y = data.y - scaling.offset
    spread = (typical_size(y) or abs(scaling.offset) or 1.0) if location is None else 1.0
    offsets = np.abs(scaling.center) / scaling.scale
    if math.isnan(farthest := offsets.max()) or not 1 / LARGEST < spread < LARGEST:
        raise ValueError(
            f"The spread of y and of each column of X must lie between {1 / LARGEST:g} and "
            f"{LARGEST:g}, or be zero. Change their units."
        )
    return Design(Z, y, spread, levels, offsets if farthest > OFFSET else None), scaling


def _scaled_columns(data: Data, levels: int, center: bool, scale: bool) -> tuple[Matrix, Scaling]:
    n, p = data.X.shape
    if isinstance(data.X, np.ndarray):
        Z = aligned(p + 1, n).T
        Z[:, 0] = 1
        # Transposing a band at a time keeps both sides in the cache.
        band = max(256, 32768 // p)
        for first in range(0, n, band):
            Z[first : first + band, 1:] = data.X[first : first + band]
        values, starts = Z.ravel("F"), np.arange(n, n * (p + 2), n)
    else:
        Z = sparse.hstack([sparse.csc_array(np.ones((n, 1))), data.X.tocsc()], format="csc")
        Z.sum_duplicates()
        values, starts = Z.data, Z.indptr[1:].astype(np.int64)
    scaling = Scaling(np.zeros(p), np.ones(p), 0.0, np.zeros(p, bool), levels, np.zeros(p))
    if scale:
        _scale_columns(
            values,
            starts,
            n,
            center,
            scaling.center,
            scaling.scale,
            scaling.empty,
            scaling.deviations,
        )
    return Z, scaling


@cached(fastmath={"reassoc", "contract"})
def _scale_columns(
    values: Array,
    starts: Array,
    n: int,
    centring: bool,
    center: Array,
    scale: Array,
    empty: Array,
    deviations: Array,
) -> None:
    for j in range(len(center)):
        column = values[starts[j] : starts[j + 1]]
        if centring and len(column) == n:
            center[j] = _center(column)
        shift, total, squares = center[j], 0.0, 0.0
        for i in range(len(column)):
            column[i] -= shift
        for i in range(len(column)):
            total += column[i]
            squares += column[i] * column[i]
        if squares < n * (ROUNDING * shift) ** 2 < np.inf:
            # It is constant but for rounding, as a sum of shares is.
            column[:] = squares = 0.0
        deviations[j] = math.sqrt(max(squares / n - (total / n) ** 2, 0.0))
        if not n / LARGEST**2 < squares < n * LARGEST**2:
            empty[j] = not column.any()
            scale[j] = 1.0 if empty[j] else np.nan
        else:
            scale[j] = 2.0 ** math.floor(math.log2(squares / n) / 2 + 0.5)
            factor = 1 / scale[j]
            for i in range(len(column)):
                column[i] *= factor


@cached(fastmath={"reassoc", "contract"})
def _center(column: Array) -> float:
    """The mean; or 0 where outliers made it so large that subtracting it would erase the rest."""
    first, total = column[0], 0.0
    for i in range(len(column)):
        total += column[i] - first
    mean, tiny = first + total / len(column), 0
    for i in range(len(column)):
        tiny += (abs(column[i]) < 1e-3 * abs(mean)) & (column[i] != 0)
    return 0.0 if 4 * tiny > len(column) else mean


def column_spreads(design: Design, weights: Array, robust: bool) -> Array:
    """The weighted standard deviation, or MAD, of each slope's column. 1 for a constant one."""
    Z = design.Z
    squares = weights @ Z.power(2) if sparse.issparse(Z) else np.einsum("ij,ij,i->j", Z, Z, weights)
    spreads = np.sqrt(np.maximum(squares - (weights @ Z) ** 2, 0))
    # A column that was not centred may have lost its variance in that difference.
    for j in 1 + np.flatnonzero(spreads[1:] < 1e-3 * np.sqrt(squares[1:])):
        column = dense(Z[:, [j]])[:, 0]
        column -= column[0]
        spreads[j] = np.sqrt(weights @ (column - weights @ column) ** 2)
    if robust:
        # Where half of the values tie, as in a dummy, the standard deviation stays.
        found = _column_mads(Z, weights)
        spreads = np.where(found > 0, found, spreads)
    return np.where(spreads > 0, spreads, 1.0)[1:]


def constant_columns(design: Design) -> Array:
    """Which slopes' columns hold one value throughout, other than zero."""
    low, high = (np.ravel(dense(end(axis=0)))[1:] for end in (design.Z.min, design.Z.max))
    return (low == high) & (low != 0)


def _column_mads(Z: Matrix, weights: Array) -> Array:
    """A band of columns at a time, which bounds the memory. A mostly empty one has none."""
    n, size = Z.shape
    full = np.flatnonzero(weights @ (Z != 0) > 0.49) if sparse.issparse(Z) else np.arange(size)
    found, band = np.zeros(size), max(200_000 // n, 1)
    for first in range(0, len(full), band):
        some = full[first : first + band]
        columns = np.ascontiguousarray(dense(Z[:, some]).T)
        columns -= medians(columns, weights)[:, None]
        found[some] = mads(columns, weights)
    return found
