"""The active columns, and an updated Cholesky factor of their Hessian.

``RᵀR`` is the Gram matrix plus the ridge, over the first ``ready`` active columns. A column that
depends on those before it is given a pivot of its own size and a ``share`` of zero: the factor
stays regular, and solving with that column's unit vector gives a direction without curvature.
"""

from typing import NamedTuple

import numpy as np

from convexreg.core.jit import step
from convexreg.core.types import Array
from convexreg.solvers.squares.columns import Columns, entry, inner

#: A squared pivot below this share of the terms that cancel in it is taken for rounding.
DEPENDENT = 1e-13
#: A pivot with a smaller share than this has lost many digits.
DELICATE = 1e-5

TALLY = np.dtype([("count", np.int64), ("ready", np.int64), ("revisions", np.int64)])


class Factor(NamedTuple):
    tally: Array
    #: For each column: 0 if it is not active, else the sign that its L1 term takes it to have.
    sides: Array
    # By position.
    columns: Array
    R: Array
    ridges: Array
    #: The share of each diagonal entry that the columns before it left unexplained.
    shares: Array
    work: Array


def empty_factor(p: int, capacity: int) -> Factor:
    return Factor(
        np.zeros(1, TALLY),
        np.zeros(p),
        np.empty(capacity, np.int64),
        np.empty((capacity, capacity)),
        np.empty(capacity),
        np.empty(capacity),
        np.empty(capacity),
    )


@step
def activate(factor: Factor, j: int, side: float) -> None:
    """Put column j last. Its part of the factor waits for `extend`."""
    tally = factor.tally[0]
    factor.columns[tally.count], factor.sides[j] = j, side
    tally.count += 1


@step
def extend(factor: Factor, matrix: Array, slots: Array, ridge: Array) -> None:
    """Factor the active columns that are not yet."""
    tally, R, columns = factor.tally[0], factor.R, factor.columns
    if tally.ready == 0:
        tally.revisions = 0
    for k in range(tally.ready, tally.count):
        j, above = columns[k], factor.work[:k]
        products = matrix[slots[j]]
        for i in range(k):
            above[i] = products[slots[columns[i]]]
        solve_lower(R, above)
        for i in range(k):
            R[i, k] = above[i]
        diagonal = products[slots[j]] + ridge[j]
        left = diagonal - inner(above, above)
        cancelled = np.sqrt(diagonal)
        if left < DELICATE * diagonal:
            solve_upper(R, above)
            for i in range(k):
                slot = slots[columns[i]]
                cancelled += abs(above[i]) * np.sqrt(matrix[slot, slot])
        if left > DEPENDENT * cancelled * cancelled:
            R[k, k], factor.shares[k] = np.sqrt(left), left / diagonal
        else:
            R[k, k], factor.shares[k] = np.sqrt(diagonal) if diagonal > 0 else 1.0, 0.0
        factor.ridges[k] = ridge[j]
    tally.ready = tally.count


@step
def deactivate(factor: Factor, position: int) -> None:
    """Remove a column, and restore the triangle by Givens rotations."""
    tally, R = factor.tally[0], factor.R
    factor.sides[factor.columns[position]] = 0.0
    for k in range(position, tally.ready):
        if factor.shares[k] == 0:  # It may have depended on the column that leaves.
            tally.ready = k
            break
    tally.count -= 1
    for k in range(position, tally.count):
        factor.columns[k] = factor.columns[k + 1]
    if position >= tally.ready:
        return
    tally.ready -= 1
    for i in range(tally.ready + 1):
        row = R[i, max(position, i - 1) : tally.ready + 1]
        for k in range(len(row) - 1):
            row[k] = row[k + 1]
    for k in range(position, tally.ready):
        upper, lower = R[k, k : tally.ready], R[k + 1, k : tally.ready]
        pivot = np.sqrt(upper[0] * upper[0] + lower[0] * lower[0])
        cosine, sine = upper[0] / pivot, lower[0] / pivot
        factor.ridges[k], factor.shares[k] = (
            factor.ridges[k + 1],
            factor.shares[k + 1] / sine / sine,
        )
        for i in range(len(upper)):
            a, b = upper[i], lower[i]
            upper[i], lower[i] = cosine * a + sine * b, cosine * b - sine * a


@step
def revise(factor: Factor, Z: Columns, bends: Array, matrix: Array, slots: Array) -> None:
    """Follow changes in the curvature of a few rows, which ``matrix`` already has."""
    tally, R, columns = factor.tally[0], factor.R, factor.columns
    # Gains go first, so that no loss makes the Hessian singular on the way.
    for sign in (1.0, -1.0):
        for i in range(len(bends)):
            if sign * bends[i] > 0:
                root = np.sqrt(sign * bends[i])
                for k in range(tally.ready):
                    factor.work[k] = root * entry(Z, i, columns[k])
                tally.ready = add_square(R, factor.shares, factor.work[: tally.ready], sign)
                tally.revisions += 1
    for k in range(tally.ready):
        slot = slots[columns[k]]
        factor.shares[k] = R[k, k] * R[k, k] / (matrix[slot, slot] + factor.ridges[k])
        if not DELICATE < factor.shares[k] < np.inf:
            tally.ready = k
            break


@step
def add_square(R: Array, shares: Array, x: Array, sign: float) -> int:
    """Add ``sign · xxᵀ`` to ``RᵀR``. Returns for how many columns that could be done accurately."""
    for k in range(len(x)):
        sine = x[k] / R[k, k]
        growth = 1 + sign * sine * sine
        if growth < 1e-3 or shares[k] == 0:
            return k
        cosine = np.sqrt(growth)
        row, rest, secant = R[k, k + 1 :], x[k + 1 :], 1 / cosine
        R[k, k] *= cosine
        for i in range(len(rest)):
            row[i] = (row[i] + sign * sine * rest[i]) * secant
            rest[i] = cosine * rest[i] - sine * row[i]
    return len(x)


@step
def solve_lower(R: Array, x: Array) -> None:
    """Overwrite x with R⁻ᵀx. Four rows share a pass over the rest of x."""
    grouped = len(x) // 4 * 4
    for i in range(0, grouped, 4):
        r0, r1, r2, r3 = R[i, i:], R[i + 1, i:], R[i + 2, i:], R[i + 3, i:]
        rest = x[i:]
        a = rest[0] / r0[0]
        b = (rest[1] - a * r0[1]) / r1[1]
        c = (rest[2] - a * r0[2] - b * r1[2]) / r2[2]
        d = (rest[3] - a * r0[3] - b * r1[3] - c * r2[3]) / r3[3]
        rest[0], rest[1], rest[2], rest[3] = a, b, c, d
        for k in range(len(rest) - 4):
            rest[k + 4] -= a * r0[k + 4] + b * r1[k + 4] + c * r2[k + 4] + d * r3[k + 4]
    for i in range(grouped, len(x)):
        x[i] /= R[i, i]
        for k in range(i + 1, len(x)):
            x[k] -= x[i] * R[i, k]


@step
def solve_upper(R: Array, x: Array) -> None:
    """Overwrite x with R⁻¹x. Four rows share a pass over the rest of x."""
    grouped = len(x) // 4 * 4
    for i in range(len(x) - 1, grouped - 1, -1):
        for k in range(i + 1, len(x)):
            x[i] -= R[i, k] * x[k]
        x[i] /= R[i, i]
    for i in range(grouped - 4, -1, -4):
        r0, r1, r2, r3 = R[i, i:], R[i + 1, i:], R[i + 2, i:], R[i + 3, i:]
        rest = x[i:]
        a = b = c = d = 0.0
        for k in range(len(rest) - 4):
            known = rest[k + 4]
            a, b = a + known * r0[k + 4], b + known * r1[k + 4]
            c, d = c + known * r2[k + 4], d + known * r3[k + 4]
        rest[3] = d = (rest[3] - d) / r3[3]
        rest[2] = c = (rest[2] - c - d * r2[3]) / r2[2]
        rest[1] = b = (rest[1] - b - d * r1[3] - c * r1[2]) / r1[1]
        rest[0] = (rest[0] - a - d * r0[3] - c * r0[2] - b * r0[1]) / r0[0]
