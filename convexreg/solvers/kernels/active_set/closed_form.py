"""Least squares with quadratic penalties and equalities, by orthogonal factorisations.

The data's rows are stacked on the penalties' rows, and the equalities are removed by a basis of
their null space. A generalised singular value decomposition then makes both sets of rows diagonal
at once, so that members whose penalties differ only by a factor, as along a path, share all the
work. No normal equations are formed: the error grows with the condition number, not its square.
"""

import numpy as np
from scipy import linalg, sparse

from convexreg.atoms import Square
from convexreg.core.errors import SolveError
from convexreg.core.matrices import dense
from convexreg.core.types import Array
from convexreg.problem.subproblem import Linear, Subproblem, Weights
from convexreg.solvers.base import Solution, Solver
from convexreg.solvers.kernels.active_set.stacking import declines_blocks, stack_data, stack_rows

#: A singular value below this share of the largest is taken for zero.
RANK = 1e-13


class ClosedForm(Solver):
    """Square loss with quadratic penalties and equalities. Of many minimisers, the shortest."""

    name = "closed_form"

    @classmethod
    def declines(cls, problem: Subproblem, weights: Weights) -> str | None:
        region = problem.region
        if not isinstance(problem.loss, Square):
            return "it needs a squared loss"
        if sparse.issparse(problem.design.Z):
            return "it needs a dense X"
        if (reason := declines_blocks(problem, weights)) or not is_quadratic(weights):
            return reason or "it takes only quadratic penalties"
        if region.has_bounds or region.inequality is not None or region.functions:
            return "it takes no constraints but linear equalities"
        return None

    def __init__(self, problem: Subproblem) -> None:
        super().__init__(problem)
        Z, self.y = stack_data(problem)
        self.Z = dense(Z)
        equality = problem.region.equality or Linear(np.empty((0, Z.shape[1] - 1)), np.empty(0))
        self.A, self.b = np.hstack([np.zeros((len(equality.A), 1)), equality.A]), equality.b

    def solve(self, weights: Weights, start: Array | None = None, tol: float = 0.0) -> Solution:
        members, n = weights.size, len(self.problem.design.y)
        rows, ridge, free = (
            np.broadcast_to(part, (members, part.shape[1]))
            for part in (stack_rows(weights), weights.ridge, np.isfinite(weights.l1))
        )
        penalties = np.hstack([rows[:, n:], ridge])
        totals = penalties.sum(axis=1)
        theta, first = np.zeros(free.shape), 0
        while first < members:
            ratios = totals / totals[first] if totals[first] > 0 else np.ones(members)
            last = first + 1
            while (
                last < members
                and 1e-8 <= ratios[last] <= 100  # Further off, the decomposition loses digits.
                and is_multiple(penalties[last], ratios[last], penalties[first])
                and (free[last] == free[first]).all()
                and (len(weights.rows) == 1 or (rows[last, :n] == rows[first, :n]).all())
            ):
                last += 1
            theta[first:last, free[first]] = self.solve_multiples(
                rows[first], ridge[first], free[first], ratios[first:last]
            )
            first = last
        return Solution(theta, np.full(members, is_quadratic(weights)))

    def solve_multiples(self, rows: Array, ridge: Array, free: Array, ratios: Array) -> Array:
        """The free coefficients under each multiple of one member's penalties."""
        n = len(self.problem.design.y)
        table = np.column_stack([self.Z if free.all() else self.Z[:, free], self.y])
        table *= np.sqrt(rows)[:, None]
        data, priors = table[:n], table[n:]
        if n > 2 * table.shape[1]:
            data = linalg.qr(data, overwrite_a=True, mode="raw", check_finite=False)[1]
        equalities = np.column_stack([self.A[:, free], self.b])
        table, ridge = np.vstack([data, priors, equalities]), ridge[free]
        cuts = len(data), len(data) + len(priors)
        shrunk = np.flatnonzero(ridge)
        if len(shrunk) <= len(table):
            return solve_pencil(table, cuts, ridge, ratios, self.problem.design.spread)
        # Scaled to a unit ridge, these coefficients lie in the span of the table's rows.
        # Taking the largest columns first keeps the small ones accurate.
        shrunk, others = shrunk[np.argsort(ridge[shrunk])], np.flatnonzero(ridge == 0)
        roots = np.sqrt(ridge[shrunk])
        span, R, order = linalg.qr((table[:, shrunk] / roots).T, mode="economic", pivoting=True)
        table = np.hstack([R.T[np.argsort(order)], table[:, others], table[:, -1:]])
        unit = (np.arange(table.shape[1] - 1) < len(R)).astype(float)
        reduced = solve_pencil(table, cuts, unit, ratios, self.problem.design.spread)
        theta = np.empty((len(ratios), len(ridge)))
        theta[:, shrunk] = reduced[:, : len(R)] @ span.T / roots
        theta[:, others] = reduced[:, len(R) :]
        return theta


def is_quadratic(weights: Weights) -> bool:
    kinked = ((weights.l1 > 0) & (weights.l1 < np.inf)).any()
    return not kinked and (weights.linear is None or not weights.linear.any())


def is_multiple(values: Array, ratio: float, base: Array) -> bool:
    return bool((np.abs(values - ratio * base) <= 1e-14 * values).all())


def solve_pencil(
    table: Array, cuts: tuple[int, int], ridge: Array, ratios: Array, spread: float
) -> Array:
    """Minimise the data's squares plus each ratio times the penalties', under the equalities.

    ``cuts`` splits the table's rows into those three kinds. Its last column is their targets.
    """
    n, end = cuts
    shrunk = np.flatnonzero(ridge)
    M = np.zeros((end + len(shrunk), len(ridge)))
    M[:end], M[end + np.arange(len(shrunk)), shrunk] = table[:end, :-1], np.sqrt(ridge[shrunk])
    targets = np.concatenate([table[:end, -1], np.zeros(len(shrunk))])
    # A huge penalty on one column must not make the others look like rounding.
    scales = np.where(M[n:].any(axis=0), np.linalg.norm(M, axis=0), 1.0)
    M /= scales
    origin, null = np.zeros(len(ridge)), None
    if end < len(table):
        origin, null = eliminate(table[end:, :-1] / scales, table[end:, -1], spread)
        M, targets = M @ null, targets - M @ origin
    U, values, Vt = np.linalg.svd(M, full_matrices=False)
    rank = np.count_nonzero(values > RANK * values.max(initial=0))
    U, back = U[:, :rank], Vt[:rank] / values[:rank, None]
    if (ratios != 1).any():
        rotation = np.linalg.svd(U[:n], full_matrices=bool(n < rank))[2]
        U, back = U @ rotation.T, rotation @ back
    moments = targets[:n] @ U[:n] + np.outer(ratios, targets[n:] @ U[n:])
    curvatures = (U[:n] ** 2).sum(axis=0) + np.outer(ratios, (U[n:] ** 2).sum(axis=0))
    theta = moments / curvatures @ back
    return (theta if null is None else origin + theta @ null.T) / scales


def eliminate(A: Array, b: Array, spread: float) -> tuple[Array, Array]:
    """The shortest solution of ``Aθ = b``, and an orthonormal basis of the null space."""
    norms = np.linalg.norm(A, axis=1)
    norms[norms == 0] = 1
    U, values, Vt = np.linalg.svd(A / norms[:, None])
    rank = np.count_nonzero(values > RANK * values.max(initial=0))
    origin = (b / norms) @ U[:, :rank] / values[:rank] @ Vt[:rank]
    if np.abs(A @ origin - b).max() > 1e-9 * np.abs(b).max() + RANK * spread:
        raise SolveError("The equality constraints are infeasible: they contradict one another.")
    return origin, Vt[rank:].T
