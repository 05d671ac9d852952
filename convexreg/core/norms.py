"""The Euclidean norms of groups of scaled columns."""

from math import sqrt

import numpy as np

from convexreg.core.jit import cached, pasted
from convexreg.core.types import Array
from convexreg.core.vectors import span


def group_norms(points: Array, columns: Array, factors: Array, ends: Array) -> Array:
    """For each point and group g, the norm of ``(factors * point[columns])[ends[g]:ends[g+1]]``."""
    norms = np.empty((len(points), len(ends) - 1))
    # Slopes are a strided part of θ. A second, tiny kernel costs less than copying them.
    points = np.asarray(points, float)
    _fill(points, columns.astype(np.uintp), factors.astype(float), ends.astype(np.uintp), norms)
    return norms


@cached()
def _fill(points: Array, columns: Array, factors: Array, ends: Array, norms: Array) -> None:
    for member in range(len(points)):
        write_norms(points[member], columns, factors, ends, norms[member])


@pasted
def write_norms(point: Array, columns: Array, factors: Array, ends: Array, out: Array) -> None:
    """`group_norms` of one point, for kernels."""
    for g in range(len(out)):
        squares = 0.0
        for k in span(ends[g], ends[g + 1]):
            entry = factors[k] * point[columns[k]]
            squares += entry * entry
        out[g] = sqrt(squares)
