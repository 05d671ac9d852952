"""Robust squared distances of dense rows: a deterministic minimum covariance determinant.

A few starts that do not depend on the rows' order are concentrated together, as in DetMCD (Hubert,
Rousseeuw and Verdonck, 2012), and the best is reweighted. Row weights act as repeated rows. As p
nears n the scatter is shrunk towards the identity, until only the columns' own scales are left.
"""

import numpy as np
from scipy import special

from convexreg.core.location import mads, medians
from convexreg.core.types import Array

#: Beyond this many columns a full scatter costs far more than a fit, and only its diagonal is used.
MAX_COLUMNS = 500
#: The search for the core looks at about this many rows, and ten more for each column.
SEARCHED_ROWS = 1500
#: A direction with less than this share of the largest variance has no spread.
FLAT = 1e-11


def squared_distances(Z: Array, weights: Array) -> tuple[Array, float]:
    """Distances that are about χ²(df) for normal rows, and df. Z has median 0 and unit MAD."""
    # Pooled under a key, the rows have an order of their own, and equal ones count once in n.
    keys = (Z * np.cos(np.arange(1, Z.shape[1] + 1) ** 2)).sum(axis=1)
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    Z, weights = Z[first], np.bincount(inverse, weights)
    n, p = np.count_nonzero(weights), Z.shape[1]
    shrinkage = 1.0 if p > MAX_COLUMNS else float(np.clip((p / n - 0.15) / 0.35, 0, 1))
    if shrinkage == 1:
        squares, df = np.vecdot(Z, Z), float(p)
    else:
        rows = np.flatnonzero(weights)[:: max(1, n // (SEARCHED_ROWS + 10 * p))]
        kept = np.zeros(len(Z))
        kept[rows] = _core(Z[rows], weights[rows] / weights[rows].sum(), shrinkage)
        squares, df = _reweighted(Z, weights, kept, shrinkage)
    if shrinkage:
        df = min(df, _effective_df(squares, weights))
    middle = medians(squares, weights)
    return squares[inverse] * (special.chdtri(df, 0.5) / middle if middle else 1.0), df


def _core(Z: Array, weights: Array, shrinkage: float) -> Array:
    """The weights of just over half of the rows, whose covariance has a small determinant."""
    n, p = Z.shape
    share = 0.5 + (p + 1) * (1 - shrinkage) / (2 * n)
    squares, best, least = _starts(Z, weights), weights, np.inf
    last = np.full(len(squares), np.inf)
    for _ in range(30 if p < 100 else 4):
        kept = _nearest(squares, weights, share)
        scores, variances = _principal(Z, kept, shrinkage)
        variances = np.maximum(variances, FLAT * variances[:, -1:] + 1e-100)
        volumes = np.log(variances).sum(axis=1)
        if volumes.min() < least:
            best, least = kept[volumes.argmin()], volumes.min()
        falling = volumes < last - 1e-6
        if not falling.any():
            break
        squares, last = (scores**2 @ (1 / variances[:, :, None]))[falling, :, 0], volumes[falling]
    return best


def _starts(Z: Array, weights: Array) -> Array:
    """Distances on the columns' own axes, and on those of three bounded covariances."""
    norms = np.vecdot(Z, Z)
    inner = norms <= medians(norms, weights) * (1 + 1e-9)
    bounded = np.stack([np.tanh(Z), Z / np.sqrt(norms + 1e-12)[:, None], Z * inner[:, None]])
    scores = (Z @ np.linalg.eigh(bounded.mT * weights @ bounded)[1]).mT
    sizes = np.abs(scores - medians(scores, weights)[..., None])
    sizes /= np.maximum(medians(sizes, weights), np.sqrt(FLAT))[..., None]
    return np.vstack([norms, (sizes**2).sum(axis=1)])


def _nearest(squares: Array, weights: Array, share: float) -> Array:
    """For each start, the weights of the nearest rows that make up a share; the last in part."""
    order = np.argsort(squares, axis=1)
    ordered, kept = weights[order], np.empty(squares.shape)
    room = share - (np.cumsum(ordered, axis=1) - ordered)
    np.put_along_axis(kept, order, np.minimum(ordered, room) * (room > 1e-12), axis=1)
    return kept / share


def _principal(Z: Array, kept: Array, shrinkage: float) -> tuple[Array, Array]:
    """All rows on the principal axes of each set of kept rows, and the variances along those."""
    centred = Z - (kept @ Z)[:, None]
    variances, axes = np.linalg.eigh(centred.mT * kept[:, None] @ centred)
    return centred @ axes, variances + shrinkage * (variances.mean(axis=1)[:, None] - variances)


def _reweighted(Z: Array, weights: Array, kept: Array, shrinkage: float) -> tuple[Array, float]:
    """Distances from all rows that are not far from the core, and the dimension of those."""
    for _ in range(4):
        (scores,), (variances,) = _principal(Z, kept[None], shrinkage)
        # Like a dummy, a direction in which most rows agree exactly says nothing about the others.
        spread = variances > FLAT * variances[-1]
        if not (df := np.count_nonzero(spread)):
            return np.vecdot(Z, Z), Z.shape[1]
        squares = scores**2 @ np.divide(1, variances, out=np.zeros(len(spread)), where=spread)
        # Leaving each row out of its own scatter puts kept and other rows on one footing.
        squares /= np.maximum((1 - kept) * (1 - kept - (1 - shrinkage) * kept * squares), 0.05)
        spare = max(np.count_nonzero(kept) - df, 2)
        reach = special.fdtri(df, spare, 0.99) / special.fdtri(df, spare, 0.5)
        last, kept = kept, weights * (squares <= reach * medians(squares, weights))
        kept /= kept.sum()
        if np.array_equal(kept, last):
            break
    return squares, float(df)


def _effective_df(squares: Array, weights: Array) -> float:
    """Of the χ² law with this relative spread: correlations left in the columns widen it."""
    roots = np.cbrt(squares)
    middle = medians(roots, weights)
    spread = mads(roots - middle, weights)
    # Wilson and Hilferty: the cube root of χ²(df)/df is nearly normal, with variance 2/(9 df).
    return max(1.0, float(2 / 9 * (middle / spread) ** 2 + 4 / 9)) if spread else np.inf
