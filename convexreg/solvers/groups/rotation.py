"""Rotations within groups, which keep their norms and make their Gram matrices diagonal.

Jacobi's method finds them, because it keeps the small eigenvalues of a group whose columns are in
very different units. The square matrices lie one after another in ``bases``, an eigenvector a row.
"""

from math import copysign, sqrt

import numpy as np

from convexreg.core.jit import cached
from convexreg.core.types import Array


@cached(error_model="numpy")
def diagonalise(block: Array, basis: Array) -> None:
    """Rotate a symmetric matrix until it is diagonal, and the rows of ``basis`` with it."""
    size = len(block)
    for _ in range(30):
        is_diagonal = True
        for p in range(size):
            for q in range(p):
                pp, qq, pq = block[p, p], block[q, q], block[p, q]
                if abs(pq) <= 1e-12 * sqrt(abs(pp)) * sqrt(abs(qq)):
                    continue
                is_diagonal = False
                ratio = (qq - pp) / (2 * pq)
                tangent = copysign(1.0, ratio) / (abs(ratio) + sqrt(1 + ratio * ratio))
                c = 1 / sqrt(1 + tangent * tangent)
                s = c * tangent
                for k in range(size):
                    a, b = basis[p, k], basis[q, k]
                    basis[p, k], basis[q, k] = c * a - s * b, s * a + c * b
                    a, b = block[p, k], block[q, k]
                    block[p, k], block[q, k] = c * a - s * b, s * a + c * b
                for k in range(size):
                    block[k, p], block[k, q] = block[p, k], block[q, k]
                block[p, p], block[q, q] = pp - tangent * pq, qq + tangent * pq
                block[p, q] = block[q, p] = 0.0
        if is_diagonal:
            break


@cached(error_model="numpy")
def find_bases(gram: Array, ends: Array, bases: Array, magnitude: Array) -> None:
    """Write each group's eigenvectors, and the size of the terms of each eigenvalue.

    An eigenvector whose eigenvalue is only their rounding is written as zero.
    """
    at = 0
    for g in range(len(ends) - 1):
        first, size = ends[g], ends[g + 1] - ends[g]
        block, basis = np.empty((size, size)), np.empty((size, size))
        for p in range(size):
            for q in range(size):
                block[p, q], basis[p, q] = gram[first + p, first + q], p == q
        diagonalise(block, basis)
        for p in range(size):
            bulk = 0.0
            for q in range(size):
                bulk += basis[p, q] ** 2 * gram[first + q, first + q]
            magnitude[first + p] = bulk
            for q in range(size):
                bases[at] = basis[p, q] if block[p, p] > 1e-14 * bulk else 0.0
                at += 1


@cached(fastmath={"contract"})
def rotate(matrix: Array, ends: Array, bases: Array, back: bool, out: Array) -> None:
    """Add to ``out`` the matrix with each group's rows taken to its eigenvectors, or back."""
    at = 0
    for g in range(len(ends) - 1):
        first, size = ends[g], ends[g + 1] - ends[g]
        for p in range(size):
            for q in range(size):
                share = bases[at + q * size + p] if back else bases[at + p * size + q]
                source, goal = matrix[first + q], out[first + p]
                for k in range(len(goal)):
                    goal[k] += share * source[k]
        at += size * size


def rotated(matrix: Array, ends: Array, bases: Array, back: bool = False) -> Array:
    out = np.zeros(matrix.shape)
    rotate(np.ascontiguousarray(matrix), ends, bases, back, out)
    return out
