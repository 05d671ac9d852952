"""Writing a subproblem as a sum of check functions."""

import numpy as np

from convexreg.core.atoms import Check, Pairwise
from convexreg.core.subproblem import Solution, Solver, Subproblem, Weights
from convexreg.core.types import Array
from convexreg.solvers.simplex.program import NO_NODES, Program, make_nodes
from convexreg.solvers.simplex.state import Rows


class Simplex(Solver):
    """A warm-started, long-step simplex. Its answers are exact, whatever ``tol`` is."""

    name = "simplex"

    @classmethod
    def declines(cls, problem: Subproblem, weights: Weights) -> str | None:
        if not isinstance(problem.loss, Check | Pairwise):
            return "The simplex takes only absolute, quantile and rank losses."
        if weights.ridge.any():
            return "The simplex takes no ridge penalty."
        if problem.blocks or not problem.region.is_box:
            return "The simplex takes only L1 penalties and bounds."
        return None

    def __init__(self, problem: Subproblem) -> None:
        super().__init__(problem)
        design, region, n = problem.design, problem.region, len(problem.design.y)
        first = second = NO_NODES
        if isinstance(problem.loss, Check):
            tau = np.array(problem.loss.taus).repeat(n)
            if design.levels > 1:
                second, first = np.indices((design.levels, n), np.uint32).reshape(2, -1)
                second += n
        else:
            first, second = np.array(np.triu_indices(n, 1), np.uint32)
            tau = np.full(len(first), 0.5)
        nodes = make_nodes(design.Z, design.y, design.spread, design.levels)
        rows = Rows(tau, first, second, len(tau))
        self.program = Program(nodes, rows, region.lower, region.upper)

    def solve(self, weights: Weights, start: Array | None = None, tol: float = 0.0) -> Solution:
        weight, rows, levels = weights.rows, self.program.rows, self.problem.design.levels
        n, paired = weight.shape[1], isinstance(self.problem.loss, Pairwise)
        if paired:
            weight = 4 * weight[:, rows.first] * weight[:, rows.second]
        elif levels > 1:
            weight = np.tile(weight, levels)
        solution = self.program.solve(weight, weights.l1, weights.linear, start, weights.size)
        if paired:
            return solution._replace(duals=self.program.point.node_dual[:n].copy())
        return (
            solution._replace(duals=self.program.point.dual.reshape(levels, n).copy())
            if levels > 1
            else solution
        )
