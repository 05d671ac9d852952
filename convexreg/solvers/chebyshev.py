"""The Chebyshev fit, and the sum of the k largest residuals, as a quantile regression.

List each of h residuals twice, as r and −r. As these sum to zero, their least check loss of the
level 1 − k/(2h) is the sum of the k largest |r|, or for k below 1 a multiple of the largest. So the
simplex minimises that, with the quantile as one more intercept.
"""

import numpy as np

from convexreg.atoms import Atom, Check, Sorted
from convexreg.atoms.largest import LargestSquare
from convexreg.core.matrices import dense
from convexreg.core.types import Array
from convexreg.problem.subproblem import Design, Region, Subproblem, Weights, finite
from convexreg.solvers.base import Solution, Solver
from convexreg.solvers.kernels.simplex import Simplex


class Chebyshev(Solver):
    name = "chebyshev"
    is_scale_free = True

    @classmethod
    def declines(cls, problem: Subproblem, weights: Weights) -> str | None:
        if isinstance(problem.loss, LargestSquare):
            if finite(weights.l1).any():
                return "it takes no penalty under the largest square"
        elif not sums_largest(problem.loss) or not weights.rows.all():
            return "it takes only the largest residuals, and the steps of least median of squares"
        has_more = weights.ridge.any() or weights.linear is not None or problem.blocks
        if has_more or not problem.region.is_box:
            return "it takes no penalty but the lasso, and no constraint but bounds"
        return None

    def solve(self, weights: Weights, start: Array | None = None, tol: float = 0.0) -> Solution:
        count = weights.size if len(weights.rows) > 1 else 0
        runs = [self._solve(weights.take([k])) for k in range(count)] or [self._solve(weights)]
        theta = np.concatenate([run.theta[:, 1:] for run in runs])
        return Solution(theta, np.concatenate([run.converged for run in runs]))

    def _solve(self, weights: Weights) -> Solution:
        design, region, loss = self.problem.design, self.problem.region, self.problem.loss
        if isinstance(loss, Sorted):
            rows, factor = np.arange(len(design.y)), weights.rows[0, 0] * loss.sequence[0]
            k = loss.sequence.sum() / loss.sequence[0]
        else:
            rows, factor, k = np.flatnonzero(weights.rows[0]), 1.0, 0.5
        Z, y, count = dense(design.Z[rows]), design.y[rows], 2 * len(rows)
        Z = np.asfortranarray(np.column_stack([np.ones(count), np.vstack([Z, -Z])]))
        doubled = Subproblem(
            Design(Z, np.append(y, -y), design.spread),
            Check((1 - k / count,)),
            (),
            Region(np.append(-np.inf, region.lower), np.append(np.inf, region.upper)),
        )
        l1 = np.zeros((weights.size, 1 + design.size))
        l1[:, 1:] = weights.l1 / (factor * count)
        return Simplex(doubled).solve(
            Weights(np.full((1, count), 1 / count), l1, np.zeros_like(l1[:1]))
        )


def sums_largest(loss: Atom) -> bool:
    """Whether it is a multiple of the sum of the k largest sizes. k need not be whole."""
    if not (isinstance(loss, Sorted) and loss.is_norm and len(loss.groups) == 2):
        return False
    sequence = loss.sequence
    return bool(sequence[0] > 0 and np.sum((sequence != sequence[0]) & (sequence != 0)) <= 1)
