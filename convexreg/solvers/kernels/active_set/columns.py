"""Products with the columns of a matrix, dense or sparse, under one compiled type."""

from typing import NamedTuple

import numpy as np

from convexreg.core.jit import pasted, plain, step
from convexreg.core.types import Array, Matrix
from convexreg.core.vectors import add_scaled, inner, span

NO_INDICES = np.empty(0, np.uint32)


class ColumnMatrix(NamedTuple):
    """Column j is ``values[starts[j]:starts[j + 1]]``. Only a sparse matrix has ``indices``."""

    values: Array
    indices: Array
    starts: Array
    dense: bool


def columns_of(Z: Matrix) -> ColumnMatrix:
    if isinstance(Z, np.ndarray):
        return ColumnMatrix(plain(Z.ravel("F")), NO_INDICES, np.arange(0, Z.size + 1, len(Z)), True)
    # Unsigned indices spare a test for negative ones at each entry.
    indices = plain(Z.indices.astype(np.int32, copy=False)).view(np.uint32)
    return ColumnMatrix(plain(Z.data), indices, Z.indptr.astype(np.int64), False)


@step
def entry(Z: ColumnMatrix, i: int, j: int) -> float:
    """Row i of column j; in a sparse column, found by bisection."""
    low, high = Z.starts[j], Z.starts[j + 1]
    if Z.dense:
        return Z.values[low + i]
    while low < high:
        middle = (low + high) // 2
        if Z.indices[middle] == i:
            return Z.values[middle]
        low, high = (middle + 1, high) if Z.indices[middle] < i else (low, middle)
    return 0.0


@pasted
def sparse_dot(Z: ColumnMatrix, j: int, vector: Array) -> float:
    """Pasted into a loop over columns, since a call takes as long as ten entries."""
    total = 0.0
    for e in span(Z.starts[j], Z.starts[j + 1]):
        total += Z.values[e] * vector[Z.indices[e]]
    return total


@step
def dot(Z: ColumnMatrix, j: int, vector: Array) -> float:
    """Column j times a vector."""
    if Z.dense:
        return inner(Z.values[Z.starts[j] : Z.starts[j + 1]], vector)
    return sparse_dot(Z, j, vector)


@step
def weighted_norm(Z: ColumnMatrix, j: int, rows: Array) -> float:
    z, total = Z.values[Z.starts[j] : Z.starts[j + 1]], 0.0
    if Z.dense:
        for i in range(len(z)):
            total += rows[i] * z[i] * z[i]
    else:
        indices = Z.indices[Z.starts[j] :]
        for e in range(len(z)):
            total += rows[indices[e]] * z[e] * z[e]
    return np.sqrt(total)


@pasted
def add_column(out: Array, scale: float, Z: ColumnMatrix, j: int) -> None:
    if Z.dense:
        add_scaled(out, scale, Z.values[Z.starts[j] :])
    else:
        for e in span(Z.starts[j], Z.starts[j + 1]):
            out[Z.indices[e]] += scale * Z.values[e]


@step
def scatter(out: Array, scale: float, Z: ColumnMatrix, j: int, rows: Array) -> None:
    """Write ``scale * rows`` times column j over the entries that the column has."""
    z = Z.values[Z.starts[j] : Z.starts[j + 1]]
    if Z.dense:
        for i in range(len(z)):
            out[i] = scale * rows[i] * z[i]
    else:
        indices = Z.indices[Z.starts[j] :]
        for e in range(len(z)):
            out[indices[e]] = scale * rows[indices[e]] * z[e]


@step
def add_columns(out: Array, scales: Array, Z: ColumnMatrix, which: Array) -> None:
    """Add ``Z[:, which] @ scales``. Four dense columns share a pass over ``out``."""
    grouped = len(which) // 4 * 4 if Z.dense else 0
    for k in range(0, grouped, 4):
        a, b = Z.values[Z.starts[which[k]] :], Z.values[Z.starts[which[k + 1]] :]
        c, d = Z.values[Z.starts[which[k + 2]] :], Z.values[Z.starts[which[k + 3]] :]
        sa, sb, sc, sd = scales[k], scales[k + 1], scales[k + 2], scales[k + 3]
        for i in range(len(out)):
            out[i] += sa * a[i] + sb * b[i] + sc * c[i] + sd * d[i]
    for k in range(grouped, len(which)):
        add_column(out, scales[k], Z, which[k])


@step
def dot_columns(out: Array, Z: ColumnMatrix, which: Array, vector: Array) -> None:
    """Write ``vector @ Z[:, which]``. Four dense columns share a pass over the vector."""
    grouped = len(which) // 4 * 4 if Z.dense else 0
    for k in range(0, grouped, 4):
        a, b = Z.values[Z.starts[which[k]] :], Z.values[Z.starts[which[k + 1]] :]
        c, d = Z.values[Z.starts[which[k + 2]] :], Z.values[Z.starts[which[k + 3]] :]
        sa = sb = sc = sd = 0.0
        for i in range(len(vector)):
            v = vector[i]
            sa, sb, sc, sd = sa + v * a[i], sb + v * b[i], sc + v * c[i], sd + v * d[i]
        out[k], out[k + 1], out[k + 2], out[k + 3] = sa, sb, sc, sd
    for k in range(grouped, len(which)):
        out[k] = dot(Z, which[k], vector) if Z.dense else sparse_dot(Z, which[k], vector)
