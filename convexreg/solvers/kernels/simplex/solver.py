"""The solver's face: what it takes, and which form each loss is given."""

import numpy as np
from scipy import sparse

from convexreg.atoms import Abs, Check, Pairwise
from convexreg.atoms.stacked import Stacked
from convexreg.atoms.traced.entrywise import Traced
from convexreg.core.types import Array
from convexreg.problem.subproblem import Subproblem, Weights
from convexreg.solvers.base import Solution, Solver
from convexreg.solvers.kernels.simplex.extras import Extras
from convexreg.solvers.kernels.simplex.knots import Knots
from convexreg.solvers.kernels.simplex.losses import AllPairs, Quantiles
from convexreg.solvers.kernels.simplex.program import make_nodes
from convexreg.solvers.kernels.simplex.rank import NearPairs
from convexreg.solvers.kernels.simplex.smoothing import smooth_starts

#: Up to this many rows, or three times as many with many columns, listing all pairs is faster
#: than sampling them.
ALL_PAIRS = 300
#: Each fused pair of slopes takes a place in a dense basis.
MAX_EXTRA_ROWS = 2000
#: The members from which smooth starts pay for a second kernel.
LONG_PATH = 4
NO_EXTRAS = np.empty((1, 0))


class Simplex(Solver):
    """A warm-started, long-step simplex. Its answers are exact, whatever ``tol`` is."""

    name = "simplex"
    is_scale_free = True

    @classmethod
    def declines(cls, problem: Subproblem, weights: Weights) -> str | None:
        is_known = isinstance(problem.loss, Check | Pairwise | Traced) or (
            isinstance(problem.loss, Stacked) and bool(problem.loss.levels)
        )
        if not (is_known and problem.loss.is_piecewise_linear):
            return "The simplex takes only piecewise linear and rank losses."
        if np.count_nonzero(weights.ridge):
            return "The simplex takes no ridge penalty."
        if any(not isinstance(b.atom, Abs) or b.groups is not None for b in problem.blocks):
            return "The simplex takes only penalties that are sums of absolute values."
        if problem.region.functions:
            return "The simplex takes only linear constraints."
        if sum(block.matrix.shape[0] for block in problem.blocks) > MAX_EXTRA_ROWS:
            return f"The simplex takes at most {MAX_EXTRA_ROWS} penalised combinations of slopes."
        return None

    @classmethod
    def is_slow(cls, problem: Subproblem, weights: Weights) -> bool:
        """Whether a dense basis for a sparse problem costs more than a path's warm starts save."""
        combinations = sum(block.matrix.shape[0] for block in problem.blocks)
        return combinations > 300 and sparse.issparse(problem.design.Z) and weights.size == 1

    def __init__(self, problem: Subproblem) -> None:
        super().__init__(problem)
        self.knots = Knots(problem) if isinstance(problem.loss, Traced) else None
        problem = self.knots.problem if self.knots else problem
        design, region = problem.design, problem.region
        self.extras = Extras(problem) if problem.blocks or not region.is_box else None
        Z, y = self.extras.stacked() if self.extras else (design.Z, design.y)
        extra = self.extras.tau if self.extras else NO_EXTRAS[0]
        nodes = make_nodes(Z, y, design.spread, design.levels)
        self.loss: Quantiles | AllPairs | NearPairs
        if isinstance(problem.loss, Check):
            self.loss = Quantiles(nodes, region, extra, problem.loss.taus, problem.loss.factors)
        elif isinstance(problem.loss, Stacked):
            self.loss = Quantiles(nodes, region, extra, problem.loss.levels, ())
        elif len(design.y) <= ALL_PAIRS * min(max(design.size / 50, 1), 3):
            self.loss = AllPairs(nodes, region, extra)
        else:
            self.loss = NearPairs(nodes, region, extra, Z)

    def solve(self, weights: Weights, start: Array | None = None, tol: float = 0.0) -> Solution:
        if self.knots is None:
            return self._solve(weights, start)
        return self.knots.solve(weights, lambda stacked: self._solve(stacked, start))

    def _solve(self, weights: Weights, start: Array | None) -> Solution:
        if self.extras is None:
            is_path = start is None and weights.size >= LONG_PATH and len(weights.rows) == 1
            if is_path and isinstance(self.loss, NearPairs):
                start = smooth_starts(self.problem, weights, self.loss.theta)
            return self.loss.solve(weights, NO_EXTRAS, start)
        return self.extras.solve(weights, lambda extra: self.loss.solve(weights, extra, start))
