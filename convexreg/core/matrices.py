"""Operations on a matrix that may be dense or sparse."""

from scipy import sparse

from convexreg.core.types import Array, Matrix


def dense(matrix: Matrix) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def scale_rows(rows: Matrix, factors: Array) -> Matrix:
    return sparse.diags_array(factors) @ rows if sparse.issparse(rows) else (rows.T * factors).T
