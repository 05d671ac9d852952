"""A hand-written solver on a subproblem with users' scalar expressions, through its expansion."""

import numpy as np

from convexreg.atoms.traced.affine import Untraceable
from convexreg.core.types import Array
from convexreg.problem.expansion import expand
from convexreg.problem.subproblem import Subproblem, Weights
from convexreg.solvers.base import Solution, Solver
from convexreg.solvers.rescaling import in_own_units


class Expanded(Solver):
    def __init__(self, kind: type[Solver], problem: Subproblem) -> None:
        super().__init__(problem)
        self.kind = kind
        self.inner: Solver | None = None

    def solve(self, weights: Weights, start: Array | None = None, tol: float = 0.0) -> Solution:
        theta = np.zeros((weights.size, self.problem.design.size))
        converged, first = np.zeros(weights.size, bool), 0
        while first < weights.size:
            left = weights.take(slice(first, None))
            try:
                expansion = expand(self.problem, left)
            except Untraceable:
                break
            assert expansion is not None
            run = slice(first, first + expansion.serves(left))
            wide = expansion.weights(members := weights.take(run))
            if self.kind.declines(expansion.problem, wide):
                break
            hint = None if start is None or len(start) <= first else start[run]
            if self.inner is None or self.inner.problem is not expansion.problem:
                self.inner = in_own_units(self.kind, expansion.problem)
                hint = theta[first - 1 : first] if first and hint is None else hint
            found = self.inner.solve(
                wide, None if hint is None else expansion.widen(hint[: wide.size]), tol
            )
            points = np.broadcast_to(found.theta, (members.size, expansion.size))
            if expansion.size > theta.shape[1] + expansion.moves_intercept:
                points = with_exact_zeros(expansion.problem, wide, points)
            theta[run], converged[run] = expansion.narrow(points, members), found.converged
            first = run.stop
        return Solution(theta, converged)


def with_exact_zeros(problem: Subproblem, weights: Weights, points: Array) -> Array:
    """The points with zeros for their tiny entries, wherever the objective is no higher for that.

    A kink that ties a slope to a term's own variable leaves the solver's error in both.
    """
    zeroed = points * (np.abs(points) > 1e-9 * problem.design.spread) + 0.0
    before, after = (problem.objective(each, weights) for each in (points, zeroed))
    is_kept = (after <= before + 1e-12 * np.abs(before)) & problem.region.contains(
        zeroed, problem.design
    )
    return np.where(is_kept[:, None], zeroed, points)
