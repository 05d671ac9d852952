"""Operations on a matrix that may be dense or sparse."""

from scipy import sparse

from convexreg.core.types import Array, Matrix


def dense(matrix: Matrix) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def scale_rows(rows: Matrix, factors: Array) -> Matrix:
    return sparse.diags_array(factors) @ rows if sparse.issparse(rows) else (rows.T * factors).T


def scale_columns(matrix: Matrix, factors: Array) -> Matrix:
    """In the matrix's own format."""
    scaled = matrix * factors
    return scaled.asformat(matrix.format) if sparse.issparse(matrix) else scaled
