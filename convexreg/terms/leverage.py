"""Row weights from robust distances."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from convexreg.core.context import Context
from convexreg.core.data import check_design, check_weights
from convexreg.core.declaration import Rule
from convexreg.core.frames import index_of
from convexreg.core.location import mads, middle_values
from convexreg.core.matrices import dense
from convexreg.core.scatter import squared_distances
from convexreg.core.types import Array, Matrix

#: In a column that mostly holds one value, entries up to this many typical departures are ordinary.
ORDINARY = 5.0


class Distances(NamedTuple):
    """Robust distances, whose squares are about χ²(df) for normal rows."""

    values: Array
    #: The number of columns, without dummies and redundant ones; fewer when p is near n.
    df: float

    def cutoff(self, level: float = 0.975) -> float:
        """The distance within which this share of normal rows lies."""
        return float(np.sqrt(special.chdtri(self.df, 1 - level)))


def robust_distances(X: Any, *, sample_weight: Any = None) -> Distances:
    """Each row's Mahalanobis distance from the bulk of the rows, which outliers cannot mask.

    The bulk's centre and scatter are a reweighted minimum covariance determinant. From
    p = 0.15 n the scatter is shrunk, and from p = n/2, or above 500 columns, only the columns'
    medians and MADs are used. Nothing is random, and the columns' units do not matter.

    A column in which half of the rows share one value, as in a dummy or a sparse column, stays out
    of the scatter. An entry of it counts only if it lies much further from that value than the
    column's other entries do.

    Parameters
    ----------
    X
        An array, DataFrame or SciPy sparse matrix.
    sample_weight
        An integer acts as a repeated row. A row of weight zero is measured, but affects no other.

    Examples
    --------
    >>> import numpy as np, convexreg as cr
    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> X[:10] += 8
    >>> distances = cr.robust_distances(X)
    >>> np.flatnonzero(distances.values > distances.cutoff(0.9999)).tolist()
    [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
    """
    matrix = check_design(X)[0]
    return distances_of(matrix, check_weights(sample_weight, index_of(X), matrix.shape[0]))


def distances_of(X: Matrix, weights: Array) -> Distances:
    excess = np.zeros(len(weights))
    if sparse.issparse(X):
        X = sparse.csc_array(X, copy=True)
        X.sum_duplicates()
        full = weights @ (X != 0) >= 0.5 - 1e-9
        excess, X = _departures(X[:, ~full], weights), dense(X[:, full])
    columns = np.ascontiguousarray(X.T)
    low, high = middle_values(columns, weights)
    shares = [(columns == value[:, None]) @ weights for value in (low, high)]
    tied = np.maximum(*shares) >= 0.5 - 1e-12
    if tied.any():
        modes = np.where(shares[0] >= shares[1], low, high)[tied]
        excess = np.maximum(excess, _departures(sparse.csc_array(X[:, tied] - modes), weights))
    if tied.all():
        return Distances(np.sqrt(excess), 1.0)
    columns = (columns - (low + high)[:, None] / 2)[~tied]
    columns /= mads(columns, weights)[:, None]
    squares, df = squared_distances(columns.T.clip(-1e60, 1e60), weights)
    return Distances(np.sqrt(squares + excess), df)


def _departures(X: Matrix, weights: Array) -> Array:
    """For each row, by how much its worst squared entry exceeds what is ordinary in its column."""
    X = X.tocoo()
    counted = (X.data != 0) & (weights[X.row] > 0)
    excess, typical = np.zeros(len(weights)), np.full(X.shape[1], np.inf)
    sizes, columns = np.abs(X.data[counted]), X.col[counted]
    order = np.lexsort((sizes, columns))
    totals = np.bincount(columns, weights[X.row[counted]], X.shape[1])
    # Each column's entries take up one unit of this running sum, so its median is at a half.
    running = np.cumsum((weights[X.row[counted]] / totals[columns])[order])
    halves = np.arange(np.count_nonzero(totals)) + 0.5 + 1e-7
    typical[totals > 0] = sizes[order[np.searchsorted(running, halves)]]
    ratios = np.minimum(np.abs(X.data) / typical[X.col], 1e60)
    np.maximum.at(excess, X.row, ratios**2 - ORDINARY**2)
    return excess


class Leverage(Rule):
    """Row weights ``min(1, (cutoff / d) ** power)``, for the `robust_distances` d of X.

    Parameters
    ----------
    level
        The share of normal rows that keep full weight: cutoff² is this quantile of χ²(p). None
        takes its mean p, as Arslan's weighted LAD does.
    power
        How fast the weight falls beyond the cutoff. ``inf`` drops those rows.

    Examples
    --------
    >>> import numpy as np, convexreg as cr
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> y = X @ [2.0, -1.0]
    >>> X[:10] += 20
    >>> cr.fit(cr.Model(cr.Absolute(), row_weights=cr.Leverage()), X, y).coef.round(6).tolist()
    [2.0, -1.0]
    """

    level: float | None = 0.95
    power: float = 2.0

    provenance = "the rows' robust distances in X"
    sees_all_outputs = True

    def check(self) -> None:
        if self.level is not None:
            self.check_number("level", 0, 1)
        self.check_number("power", closed="right")

    def resolve(self, context: Context) -> Array:
        distances = distances_of(context.data.X, context.data.weights)
        cutoff = np.sqrt(distances.df) if self.level is None else distances.cutoff(self.level)
        return (cutoff / np.maximum(distances.values, cutoff)) ** self.power
