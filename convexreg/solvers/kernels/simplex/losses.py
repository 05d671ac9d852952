"""The losses whose check functions can all be listed: quantiles, and ranks of few rows."""

import numpy as np

from convexreg.core.types import Array
from convexreg.problem.subproblem import Region, Weights
from convexreg.solvers.base import Solution
from convexreg.solvers.kernels.simplex.program import NO_NODES, LinearProgram, join, make_rows
from convexreg.solvers.kernels.simplex.state import Nodes


class Quantiles:
    """A row for each level and observation: the observation's node less the level's."""

    def __init__(
        self,
        nodes: Nodes,
        region: Region,
        extra: Array,
        taus: tuple[float, ...],
        factors: tuple[float, ...],
    ) -> None:
        self.factors = factors or (1.0,) * len(taus)
        n = len(nodes.y) - len(extra)
        first = second = NO_NODES
        if nodes.levels:
            second, first = np.indices((nodes.levels, n), np.uint32).reshape(2, -1)
            second += len(nodes.y)
        levels = np.array(taus).repeat(n * max(nodes.levels, 1) // len(taus))
        rows = make_rows(nodes, levels, first, second, extra)
        self.program = LinearProgram(nodes, rows, region.lower, region.upper)

    def solve(self, weights: Weights, extra: Array, start: Array | None) -> Solution:
        program, levels = self.program, self.program.nodes.levels
        weight = join(np.kron(self.factors, weights.rows) if levels else weights.rows, extra)
        answers = program.solve(weight, weights.l1, weights.linear, start, weights.size)
        duals = program.point.dual[: program.rows.foldable].copy()
        duals = duals.reshape(levels, -1) if levels else duals
        return Solution(*answers, duals, program.multipliers())


class AllPairs:
    """A row for each pair of observations: the difference of their nodes."""

    def __init__(self, nodes: Nodes, region: Region, extra: Array) -> None:
        self.pairs = np.triu_indices(len(nodes.y) - len(extra), 1)
        rows = make_rows(nodes, np.full(len(self.pairs[0]), 0.5), *self.pairs, extra)
        self.program = LinearProgram(nodes, rows, region.lower, region.upper)

    def solve(self, weights: Weights, extra: Array, start: Array | None) -> Solution:
        program, rows = self.program, weights.rows
        weight = join(4 * rows[:, self.pairs[0]] * rows[:, self.pairs[1]], extra)
        answers = program.solve(weight, weights.l1, weights.linear, start, weights.size)
        duals = program.net_duals()[: rows.shape[1]]
        return Solution(*answers, duals, program.multipliers())
