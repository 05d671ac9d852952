"""Which problems `descent` takes, and what it leaves to Python."""

import numpy as np
from scipy import sparse
from scipy.linalg.blas import dasum

from convexreg.atoms import Abs, Huber, Square
from convexreg.core.jit import floats, plain
from convexreg.core.matrices import dense
from convexreg.core.types import Array
from convexreg.problem.stacking import StackedDesign
from convexreg.problem.subproblem import Subproblem, Weights
from convexreg.solvers.base import Solution, Solver
from convexreg.solvers.compiling import unchecked
from convexreg.solvers.kernels.active_set.columns import columns_of
from convexreg.solvers.kernels.active_set.screen import empty_screen
from convexreg.solvers.kernels.groups.partition import Partition
from convexreg.solvers.kernels.groups.solver import is_plain
from convexreg.solvers.prediction import extrapolation, log_strengths
from convexreg.solvers.quasi_newton import descent
from convexreg.solvers.quasi_newton.descent import AGE, REFRESH, STOP
from convexreg.solvers.quasi_newton.state import Batch, Data, empty_state

MAX_EQUALITIES = 10
#: The columns from which block descent is the slower along a path on tall data.
LARGE = 250
#: Twice the relative error of a member: along a path, and where a caller asks for its own point.
ON_PATH, FROM_START, ALONE = 4e-10, 1e-14, 1e-23
#: With no more entries than this, the further steps are cheap, and a path is as exact as that.
SMALL = 10_000
#: The least and the most curvature of a row, against that of a parabola with the loss's slopes.
LEAST, MOST = 0.05, 1e6


class QuasiNewton(Solver):
    name = "quasi_newton"
    is_scale_free = True
    data: Data
    #: The sum of the loss's absolute slopes where its curvature was last taken.
    steepness = 0.0

    @classmethod
    def declines(cls, problem: Subproblem, weights: Weights) -> str | None:
        loss, region, blocks = problem.loss, problem.region, problem.blocks
        if not (loss.is_smooth and (loss.is_entrywise or loss.has("hessian_diagonal"))):
            return "it needs a smooth loss"
        if problem.design.parts and np.isfinite(weights.l1[:, 0]).any():
            return "it takes no intercept that several outputs share"
        if len(blocks) > 1 or not all(
            isinstance(b.atom, Abs) and b.groups is not None and b.is_disjoint for b in blocks
        ):
            return "it takes no penalty on combinations of coefficients but one group lasso"
        if region.inequality or region.functions or (blocks and region.has_bounds):
            return "it takes no constraints but equalities, and bounds without groups"
        if region.equality and len(region.equality.b) > MAX_EQUALITIES:
            return f"it takes at most {MAX_EQUALITIES} equalities"
        return None

    @classmethod
    def is_slow(cls, problem: Subproblem, weights: Weights) -> bool:
        """Whether a solver that keeps a Hessian takes the problem, and that is cheap."""
        design, loss = problem.design, problem.loss
        if not problem.blocks:
            is_dense = not (design.parts or sparse.issparse(design.Z))
            return isinstance(loss, Square | Huber) or (is_dense and problem.region.is_box)
        if not (loss.is_quadratic and problem.region.is_box):
            return False
        is_long = weights.size > 2 and LARGE < design.size <= len(design.y)
        return not is_long and is_plain(weights, 1 + problem.blocks[0].matrix.indices)

    def __init__(self, problem: Subproblem) -> None:
        super().__init__(problem)
        self.rows = np.zeros(0)
        self.last, self.has_failed = np.zeros((1, problem.design.size)), False

    def reweigh(self, rows: Array, is_path: bool) -> None:
        """Take these weights of the rows."""
        design, loss = self.problem.design, self.problem.loss
        n, p = len(design.y), design.size
        is_tall = is_path and loss.is_quadratic and p <= n
        is_gram = is_tall and not (design.parts or sparse.issparse(design.Z))
        if is_gram or not len(self.rows) or self.data.total:
            self.data = data = _data_of(self.problem, rows if is_gram else None)
            entries = len(data.Z.values)
            screen = empty_screen(len(data.y), p, max(entries, 32 * (n + p)))
            # Without directions there is no screen, which only pays on many entries a row.
            if data.total or data.output_count > 1 or not (data.Z.dense or p > n):
                screen = screen._replace(directions=screen.directions[:1])
            # As many secants as cost a quarter of the products with the columns.
            depth = entries // len(data.Z.starts) // 16
            self.state = empty_state(data, n, min(max(depth, 12), 24), screen)
        state, self.rows, self.past = self.state, rows, np.zeros(0)
        state.rows[:] = state.curvature[:] = rows
        state.tally["age"] = AGE
        self.evaluate = float if self.data.total else loss.evaluator(state.z, rows, state.scores)

    def solve(self, weights: Weights, start: Array | None = None, tol: float = 0.0) -> Solution:
        members, region = weights.size, self.problem.region
        theta, losses = np.zeros((members, self.last.shape[1])), np.zeros(members)
        starts = self.last[:0] if start is None else np.atleast_2d(start)
        reached = 0
        if not self.has_failed:
            with np.errstate(all="ignore"):
                reached = self.follow(weights, starts, tol, theta, losses)
        # What stops one member may have hidden an error in those before it.
        converged = np.full(members, reached == members)
        if reached == members:
            self.last = theta[-1:].copy()
            is_known = (losses > 1e-4 * self.data.total).all()
            sides = [None] * len(weights.blocks) + [self.state.dual[-5].copy()]
            multipliers = sides if region.equality else None
            return Solution(theta, converged, losses if is_known else None, None, multipliers)
        # The problem needs a Hessian, so the next solver gets this batch and all later ones.
        self.has_failed, theta[:] = True, starts if len(starts) else self.last
        theta = np.clip(np.where(np.isinf(weights.l1), 0, theta), region.lower, region.upper)
        return Solution(theta, converged)

    def follow(
        self, weights: Weights, starts: Array, tol: float, theta: Array, losses: Array
    ) -> int:
        """Solve members into ``theta`` and ``losses``. Returns how many."""
        members, region, is_path = len(theta), self.problem.region, len(weights.rows) == 1
        checks = members > 1 and len(starts) <= 1 and tol <= ON_PATH
        if not np.array_equal(weights.rows[0], self.rows):
            self.reweigh(weights.rows[0], is_path and members > 10)
            starts = starts if len(starts) else self.last
        if self.data.b.any() and len(starts) and not starts[0].any():
            # The working set must be able to meet the equalities.
            starts = np.vstack([np.linalg.lstsq(self.data.A, self.data.b)[0], starts[1:]])
        is_large = checks and len(self.data.Z.values) > SMALL
        is_exact = members == 1 or self.has_free_columns(weights)
        accuracy = max(tol, ALONE if is_exact else ON_PATH if is_large else FROM_START)
        checks &= not is_exact
        starts = np.clip(starts, region.lower, region.upper)
        logs = np.broadcast_to(log_strengths(weights.l1, weights.ridge, *weights.blocks), members)
        logs = np.append(() if len(starts) else self.past, logs)
        mixes = extrapolation(logs)[-members:] * is_path
        linear = np.zeros_like(self.last) if weights.linear is None else weights.linear
        strengths = weights.blocks[0] if weights.blocks else np.zeros((1, 0))
        arrays = map(floats, (weights.l1, weights.ridge, linear, strengths, starts, mixes))
        l1, ridge, linear, strengths, starts, mixes = arrays
        batch = Batch(
            l1,
            ridge,
            linear,
            strengths,
            starts,
            mixes,
            theta,
            losses,
            float(accuracy),
            checks,
        )
        for first, rows in enumerate(weights.rows):
            if not np.array_equal(rows, self.rows):
                self.reweigh(rows, False)
            tally, end = self.state.tally, members if is_path else first + 1
            tally["member"], tally["end"] = first, end
            self.run(batch)
            if tally["member"][0] < end:
                return int(tally["member"][0])
        self.past = logs[-3:]
        return members

    def has_free_columns(self, weights: Weights) -> bool:
        """Whether several slopes have no penalty, so that a slight gradient may lead far."""
        data, singles = self.data, self.data.columns[: self.data.singles]
        is_free = (weights.l1.min(axis=0) + weights.ridge.min(axis=0))[singles] == 0
        has_free_group = not all(strengths.all() for strengths in weights.blocks)
        first = 1 + data.output_count * (data.output_count > 1)
        return bool(has_free_group or np.count_nonzero(is_free[singles >= first]) > 1)

    def run(self, batch: Batch) -> None:
        """Answer the kernel's requests until it stops."""
        data, state, evaluate, loss = self.data, self.state, self.evaluate, self.problem.loss
        request = descent.advance(data, batch, state, 0.0)
        advance = unchecked(descent.advance)
        while request < STOP:
            value = evaluate()
            # A curvature from a far steeper point would make any error look small.
            steepness = dasum(state.scores)
            if not loss.is_quadratic and (request == REFRESH or 4 * steepness < self.steepness):
                self.steepness, state.tally["age"] = steepness, 0
                parabola = steepness / data.spread * self.rows / self.rows.sum()
                curvature = np.fmin(loss.hessian_diagonal(state.z, self.rows), MOST * parabola)
                state.curvature[:] = curvature + LEAST * np.minimum(
                    parabola, curvature.mean() or np.inf
                )
            request = advance(data, batch, state, value)


def _data_of(problem: Subproblem, rows: Array | None) -> Data:
    """With the weights of the rows, squares are given by their Gram matrix."""
    design, region, loss = problem.design, problem.region, problem.loss
    n, p, y = len(design.y), design.size, design.y
    is_shared = isinstance(design, StackedDesign) and design.is_shared
    Z, count = (design.parts[0].Z, len(design.parts)) if is_shared else (design.Z, 1)
    total = 0.0 if rows is None else float((rows * y) @ y)
    if rows is not None and total:
        weighted = Z if np.ptp(rows) == 0 else Z * np.sqrt(rows / rows.max())[:, None]
        gram = weighted.T @ weighted
        gram *= rows.max()
        Z, y = gram.T, (rows * y) @ Z
    sources, outputs = np.divmod(np.maximum(np.arange(p) - (count > 1), 0), count)
    delta = np.broadcast_to(loss.limits(n)[1], n) if isinstance(loss, Square | Huber) else ()
    A, b = region.equality or (np.zeros((0, p - 1)), np.zeros(0))
    columns, factor, ends = Partition.of(problem)
    singles = p - sum(block.matrix.shape[0] for block in problem.blocks)
    return Data(
        columns_of(Z), plain(y), total, float(design.spread), floats(delta),
        np.arange(p), sources, outputs, count, floats(region.lower), floats(region.upper),
        floats(np.pad(dense(A), [(0, 0), (1, 0)])), floats(b),
        columns, floats(factor), ends, singles,
    )  # fmt: skip
