"""The solver for every subproblem whose atoms have proximal maps, under linear constraints."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from convexreg.core.matrices import scale_rows, triangular_factor
from convexreg.core.types import Array
from convexreg.problem.subproblem import Subproblem, Weights
from convexreg.solvers.base import Solution
from convexreg.solvers.conditioning import Conditioned
from convexreg.solvers.lagrangian import batches, screening
from convexreg.solvers.lagrangian.multipliers import COLD, WARM
from convexreg.solvers.lagrangian.near_rows import NearRows, count_near
from convexreg.solvers.lagrangian.splitting import Splitting
from convexreg.solvers.lagrangian.state import AT_BOTH, AT_POINT, Batch

#: The certified relative error at full accuracy.
FULL_ACCURACY = 1e-10
#: The bytes that are spent on a batch's multipliers, and again on remembering recent ones.
MEMORY = 1 << 24


class AugmentedLagrangian(Conditioned):
    """The method of multipliers, with semismooth Newton steps on a working set."""

    name = "admm"

    @classmethod
    def declines(cls, problem: Subproblem, weights: Weights) -> str | None:
        for role, atom in ("loss", problem.loss), *(("penalty", b.atom) for b in problem.blocks):
            if not atom.has_prox:
                reason = f", whose trace stops at {atom.obstacle}" if atom.obstacle else ""
                return f"it has no proximal map for the {role}{reason}"
        if problem.region.functions:
            return "it takes linear constraints only, not constraint functions"
        limit = batches.MAX_WORKING
        if problem.design.size > limit and count_moving(problem, weights) > limit:
            return (
                f"it factors a dense matrix, and so takes at most {limit} coefficients "
                "that no norm or bound can hold at zero"
            )
        return None

    @classmethod
    def is_slow(cls, problem: Subproblem, weights: Weights) -> bool:
        """Whether dense Newton matrices cost more than an interior-point method's sparse ones."""
        if problem.design.size < 200:
            return False
        Z = problem.design.Z
        operators = [block for block in problem.blocks if not block.picks]
        entries = Z.size * (1 + Z.size / Z.shape[1] / 300)
        entries += sum((block.matrix != 0).sum() for block in operators)
        entries += 20 * (problem.loss.count(Z.shape[0]) - Z.shape[0])
        # The factors are measured. An operator's kinks take many more Newton steps to find.
        is_fused = any(block.atom.is_norm for block in operators)
        return count_moving(problem, weights) ** 3 > (4e3 if is_fused else 1e5) * entries

    def __init__(self, problem: Subproblem) -> None:
        super().__init__(problem)
        self.splitting: Splitting | None = None
        #: The row weights that it was last given, and whether a factor then replaced the rows.
        self.rows, self.is_factored = np.zeros(0), False
        #: The coordinates that have had an L1 weight.
        self.lasso = np.zeros(problem.design.size, bool)
        self.near: NearRows | None = None
        #: The multipliers of recent points: an outer loop comes back to a member's own point.
        self.known: dict[bytes, Array] = {}

    def solve_members(self, weights: Weights, start: Array | None, tol: float) -> Solution:
        design, region = self.problem.design, self.problem.region
        hints = np.zeros((0, design.size)) if start is None else np.atleast_2d(start)
        theta, converged = np.empty((weights.size, design.size)), np.empty(weights.size, bool)
        first = 0
        while first < weights.size:
            splitting = self.load_rows(weights, first)
            count = max(MEMORY // splitting.state.u.nbytes, 1) if len(weights.rows) == 1 else 1
            run = slice(first, first + count)
            batch = self.batch(splitting, weights.take(run), hints[run])
            converged[run] = self.solve_batch(splitting, batch, max(tol, FULL_ACCURACY))
            theta[run] = np.where(np.isinf(weights.take(run).l1), 0, batch.theta)
            for member in np.flatnonzero(converged[run]):
                self.known[theta[first + member].tobytes()] = batch.u[member].copy()
            while len(self.known) * (theta[0].nbytes + batch.u[0].nbytes) > MEMORY:
                del self.known[next(iter(self.known))]
            first += count
        loss, *others = self.multipliers(splitting)
        duals = loss.reshape(design.levels, -1) if design.levels > 1 else loss
        theta = np.clip(theta, region.lower, region.upper, out=theta)
        return Solution(theta, converged, None, None if self.is_factored else duals, others)

    def batch(self, splitting: Splitting, weights: Weights, hints: Array) -> Batch:
        batch = Batch.of(*splitting.load(weights, self.lasso), splitting.state)
        if weights.size > max(len(hints), 2):
            batch.ratios[:] = batches.step_ratios(batch.values)
        for member, hint in enumerate(hints[: weights.size]):
            batch.theta[member], batch.starts[member] = hint, AT_POINT
            if (u := self.known.get(hint.tobytes())) is not None:
                batch.u[member], batch.starts[member] = u, AT_BOTH
        return batch

    def solve_batch(self, splitting: Splitting, batch: Batch, tol: float) -> Array:
        if self.near:
            return self.near.follow(self.rows, batch, tol)
        if screening.suits(splitting, batch):
            return screening.follow(splitting, batch, tol)
        return batches.follow(splitting, batch, tol)

    def multipliers(self, splitting: Splitting) -> list[Array]:
        """Those of the loss, of the blocks and of the linear constraints."""
        count = len(self.problem.blocks) + len(self.problem.constraints)
        places = splitting.rows[0], *splitting.rows[2 : 2 + count]
        return [splitting.state.u[place].copy() for place in places]

    def repair(self, weights: Weights, theta: Array, duals: list[Array]) -> Iterator[list[Array]]:
        """Multipliers near these, with ever smaller gradients, for `verify` to check."""
        splitting = self.load_rows(weights, 0)
        splitting.load(weights, self.lasso)
        state = splitting.state
        state.theta[:] = theta
        for place, u in zip([splitting.rows[0], *splitting.rows[2:]], duals, strict=False):
            state.u[place] = u
        for sigma, tol in (WARM, FULL_ACCURACY), (WARM, 1e-12), (1e3 * WARM, 1e-14), (COLD, 1e-14):
            batches.run(splitting, sigma, tol)
            yield self.multipliers(splitting)

    def load_rows(self, weights: Weights, member: int) -> Splitting:
        """The splitting for a member's row weights. Along a path, many squares become a few."""
        rows, problem, factor = weights.rows[member % len(weights.rows)], self.problem, None
        if not member and ((lasso := weights.l1.any(axis=0)) & ~self.lasso).any():
            self.splitting, self.lasso = None, self.lasso | lasso
        if self.splitting is not None and np.array_equal(rows, self.rows):
            return self.splitting
        self.rows, design = rows.copy(), problem.design
        if problem.loss.is_quadratic and len(weights.rows) == 1 and weights.size > 2:
            root = np.sqrt(rows * (design.size + 1))
            factor = triangular_factor(scale_rows(design.Z, root), root * design.y)
        if factor is not None:
            design = replace(design, Z=np.asfortranarray(factor[:, :-1]), y=factor[:, -1])
            problem, rows = replace(problem, design=design), np.full(len(factor), 1 / len(factor))
        if self.splitting is None or self.is_factored or factor is not None:
            self.splitting = Splitting.of(problem, weights._replace(rows=rows[None]), self.lasso)
            self.is_factored, self.known = factor is not None, {}
            self.near = NearRows(self.splitting) if count_near(self.splitting) else None
        self.splitting.load_rows(rows)
        return self.splitting


def count_moving(problem: Subproblem, weights: Weights) -> int:
    """The number of coordinates that, in some member, have no kink of their own to be fixed in."""
    region, levels = problem.region, problem.design.levels
    kinked = weights.l1.all(axis=0) | (region.lower >= 0) | (region.upper <= 0)
    for block, strengths in zip(problem.blocks, weights.blocks, strict=True):
        if block.atom.is_norm and block.picks:
            kinked[levels + block.matrix.indices[block.per_row(strengths.min(axis=0) > 0)]] = True
    return int(np.count_nonzero(~kinked))
