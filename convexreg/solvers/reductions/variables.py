"""Penalised or constrained combinations of slopes, as variables of their own.

If the rows of ``γ = Dθ − offset`` are independent, they can replace as many slopes, the *pivots*,
on which no other penalty or bound acts. A generalised lasso is then a lasso (Tibshirani and Taylor
2011, section 3), an inequality is a bound, and an equality holds its variable at zero.
"""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.sparse.linalg import splu

from convexreg.atoms import Abs, NonPositive, Zero
from convexreg.core.errors import SolveError
from convexreg.core.matrices import dense
from convexreg.core.types import Array, Matrix
from convexreg.problem.subproblem import Block, Region, Subproblem, Weights, linear_sides
from convexreg.solvers.base import Solution
from convexreg.solvers.kernels.simplex import Simplex
from convexreg.solvers.reductions.base import Reduction
from convexreg.solvers.reductions.constraints import Multipliers
from convexreg.solvers.rescaling import rescaled, rescaled_weights

#: The condition number of the pivots' columns of D up to which a kernel is believed, since its
#: Gram matrix has the square; and that up to which it is tried, where its answer can be checked.
SAFE_CONDITION, MAX_CONDITION = 3e4, 1e9
#: The entries by which the new columns may outgrow four times the old ones.
MAX_FILL = 2_000_000
#: So many constraints alone are not worth new columns.
FEW = 4


class Substitution:
    """The subproblem in which some blocks' rows are variables, in the places of their pivots."""

    def __init__(self, problem: Subproblem, blocks: list[Block], free: Array) -> None:
        """Raises `LinAlgError` unless the free slopes hold well-conditioned pivots."""
        self.original, self.blocks, self.levels = problem, blocks, problem.design.levels
        D = sparse.vstack([sparse.csr_array(block.matrix) for block in blocks], format="csr").copy()
        D.eliminate_zeros()
        pivots = maximum_bipartite_matching(D[:, free], "column")
        if (pivots < 0).any():
            raise np.linalg.LinAlgError
        self.pivots = free[pivots]
        #: Each variable is its row over this length.
        self.lengths = np.sqrt(D.power(2).sum(axis=1))
        D.data /= self.lengths.repeat(np.diff(D.indptr))
        offsets = [np.broadcast_to(block.offset, block.matrix.shape[0]) for block in blocks]
        ends = np.cumsum([0, *map(len, offsets)])
        self.rows = [slice(*pair) for pair in pairwise(ends)]
        self.D, self.offset = D, np.concatenate(offsets) / self.lengths
        self.others = np.setdiff1d(np.arange(D.shape[1]), self.pivots)
        self.rest = D[:, self.others]
        self._factor(D[:, self.pivots].tocsc())
        reduced = self._reduced()
        # The new columns add up old ones, but the kernels' tolerances are for columns of size 1.
        Z = reduced.design.Z[:, 1:]
        gains = 2 ** -np.round(np.log2(np.maximum(np.vecdot(Z.T, Z.T) / len(Z), 1)) / 2)
        self.problem, self.gains = rescaled(reduced, gains), np.append(np.ones(self.levels), gains)

    def _factor(self, square: Matrix) -> None:
        try:
            self.factor = splu(square)
        except RuntimeError as singular:
            raise np.linalg.LinAlgError from singular
        # One step of inverse iteration estimates the norm of the inverse.
        image = self.factor.solve(np.cos(np.arange(len(self.pivots)) ** 2))
        again = self.factor.solve(image, "T")
        self.condition = np.linalg.norm(again) / np.linalg.norm(image)
        problem = self.original
        is_lasso = [*problem.blocks] == self.blocks
        is_smooth = problem.loss.is_smooth and problem.loss.is_entrywise
        can_check = (
            is_lasso and is_smooth and problem.region.is_box and not problem.region.has_bounds
        )
        if not self.condition <= (MAX_CONDITION if can_check else SAFE_CONDITION):
            raise np.linalg.LinAlgError

    def substituted(self, matrix: Matrix) -> tuple[Array, Array]:
        """``matrix @ slopes`` as a matrix on the new slopes, and a constant."""
        new, count = np.array(dense(matrix), order="F"), len(self.pivots)
        if count < min(len(new), 200):
            solved = (self.factor.solve(np.eye(count), "T") @ new.T[self.pivots]).T
        else:
            solved = self.factor.solve(new.T[self.pivots], "T").T
        new[:, self.pivots] = solved
        new[:, self.others] -= solved @ self.rest
        return new, solved @ self.offset

    def _reduced(self) -> Subproblem:
        problem, design, region = self.original, self.original.design, self.original.region
        columns, constant = self.substituted(design.Z[:, 1:])
        # Where X is blind to a direction, only rounding is left of its column.
        generic = np.cos(np.arange(4 * columns.shape[1]) ** 2).reshape(4, -1)
        sizes = np.linalg.norm(self.substituted(generic)[0], axis=0)
        columns[:, np.vecdot(columns.T, columns.T) < (1e-13 * sizes) ** 2 * len(columns)] = 0
        Z = np.empty(design.Z.shape, order="F")
        Z[:, :1], Z[:, 1:] = dense(design.Z[:, :1]), columns
        upper = region.upper.copy()
        for block, rows in zip(self.blocks, self.rows, strict=True):
            if isinstance(block.atom, NonPositive):
                upper[self.levels + self.pivots[rows]] = 0
        kept = [self._moved(block) for block in problem.blocks if block not in self.blocks]
        sides = {}
        for block in map(self._moved, (b for b in problem.constraints if b not in self.blocks)):
            is_equality = isinstance(block.atom, Zero)
            pair = dense(block.matrix), np.asarray(block.offset)
            sides[is_equality] = linear_sides([pair], is_equality)
        region = Region(region.lower, upper, sides.get(True), sides.get(False))
        design = replace(design, Z=Z, y=design.y - constant, offsets=None)
        return Subproblem(design, problem.loss, tuple(kept), region)

    def _moved(self, block: Block) -> Block:
        if not block.touched[self.pivots].any():
            return block
        matrix, constant = self.substituted(block.matrix)
        return replace(block, matrix=matrix, offset=block.offset - constant)

    def weights(self, weights: Weights) -> Weights:
        given = dict(zip(self.original.blocks, weights.blocks, strict=True))
        members = max([len(weights.l1), *map(len, weights.blocks)])
        l1 = np.repeat(weights.l1, members // len(weights.l1), axis=0)
        for block, rows in zip(self.blocks, self.rows, strict=True):
            strengths = given.pop(block, np.inf if isinstance(block.atom, Zero) else 0.0)
            l1[:, self.levels + self.pivots[rows]] = strengths * self.lengths[rows]
        if (linear := weights.linear) is not None:
            moved = self.substituted(linear[:, self.levels :])[0]
            linear = np.hstack([linear[:, : self.levels], moved])
        found = Weights(weights.rows, l1, weights.ridge, tuple(given.values()), linear)
        return rescaled_weights(found, self.gains)

    def multipliers(self, descent: Array) -> list[Array]:
        """For each of `blocks`, the derivatives in its rows that balance the loss's descent."""
        found = self.factor.solve(descent[self.levels + self.pivots], "T") / self.lengths
        return [found[rows] for rows in self.rows]

    def forward(self, theta: Array) -> Array:
        new, slopes = theta.copy(), theta[:, self.levels :]
        rows = (self.D @ slopes.T).T - self.offset
        rows *= np.abs(rows) > 1e-13 * np.abs(slopes).max(axis=1, keepdims=True)
        new[:, self.levels + self.pivots] = rows
        return new / self.gains

    def backward(self, new: Array) -> Array:
        theta = new * self.gains
        slopes = theta.T[self.levels :]
        rows = slopes[self.pivots] + self.offset[:, None] - self.rest @ slopes[self.others]
        theta[:, self.levels + self.pivots] = self.factor.solve(rows).T + 0.0
        return theta


def substitution(problem: Subproblem, weights: Weights) -> Substitution | None:
    """That of the generalised lassos and the constraints, or failing that of the first alone."""
    design, region = problem.design, problem.region
    if region.functions or problem.loss.has("loss"):
        return None
    lassos = [block for block in problem.blocks if block.atom == Abs() and block.groups is None]
    if not lassos and sum(block.matrix.shape[0] for block in problem.constraints) <= FEW:
        return None
    if np.prod(design.Z.shape) > 4 * design.Z.size + MAX_FILL:
        return None
    is_free = ~(weights.l1.any(axis=0) | weights.ridge.any(axis=0))
    is_free = (is_free & np.isinf(region.lower) & np.isinf(region.upper))[design.levels :]
    for block in problem.blocks:
        if block.groups is not None:
            is_free[block.matrix.indices] = False
    key, found = problem.memory.get("substitution", (None, None))
    if key != is_free.tobytes() and not (found and is_free[found.pivots].all()):
        choices = [lassos + list(problem.constraints), lassos * bool(problem.constraints)]
        found = next(filter(None, (_attempt(problem, blocks, is_free) for blocks in choices)), None)
        problem.memory["substitution"] = is_free.tobytes(), found
    return found


def _attempt(problem: Subproblem, blocks: list[Block], is_free: Array) -> Substitution | None:
    if not 0 < sum(block.matrix.shape[0] for block in blocks) <= is_free.sum():
        return None
    try:
        return Substitution(problem, blocks, np.flatnonzero(is_free))
    except np.linalg.LinAlgError, SolveError:
        return None


class ChangeOfVariables(Reduction):
    name = "change_of_variables"
    kinds = Simplex, *Multipliers.kinds, Multipliers

    @classmethod
    def declines(cls, problem: Subproblem, weights: Weights) -> str | None:
        found = (problem.blocks or problem.constraints) and substitution(problem, weights)
        if not found:
            return "it needs clearly independent combinations of coefficients with no other penalty"
        if not cls.kind_for(found.problem, found.weights(weights)):
            return "no kernel takes the model in the new variables"
        return None

    def solve(self, weights: Weights, start: Array | None = None, tol: float = 0.0) -> Solution:
        change = substitution(self.problem, weights)
        assert change is not None
        start = None if start is None else change.forward(np.atleast_2d(start))
        reduced = change.weights(weights)
        found = self.solve_reduced(change.problem, reduced, start, tol)
        converged = found.converged
        if change.condition > SAFE_CONDITION:
            members = (reduced.take([k]) for k in range(reduced.size))
            check = partial(is_minimum, change.problem, tol=max(tol, 1e-10))
            converged = converged & list(map(check, members, found.theta))
        theta, multipliers, problem = change.backward(found.theta), None, self.problem
        is_whole = change.blocks == [*problem.blocks, *problem.constraints]
        if is_whole and weights.size == 1 and problem.loss.is_smooth:
            duals = problem.loss.gradient(problem.design.residuals(theta), weights.rows)
            multipliers = change.multipliers(problem.design.transposed(duals)[0])
        return Solution(theta, converged, found.loss, found.duals, multipliers)


def is_minimum(problem: Subproblem, weights: Weights, theta: Array, tol: float) -> bool:
    """Whether a Newton step on a smooth lasso's support gains nothing, and lets no column enter.

    The step comes from a QR factor, which loses only half the digits that a Gram matrix does.
    """
    Z, loss, (rows,), (l1,) = problem.design.Z, problem.loss, weights.rows, weights.l1
    (residuals,), moves = problem.design.residuals(theta[None]), theta != 0
    duals, curvature = loss.gradient(residuals, rows), loss.hessian_diagonal(residuals, rows)
    own = weights.ridge[0] * theta + (0 if weights.linear is None else weights.linear[0])
    columns, gain = Z[:, moves], 0.0
    if moves.any():
        miss = duals @ columns - (own + np.copysign(l1, theta))[moves]
        R = np.linalg.qr(np.sqrt(curvature)[:, None] * columns, "r")
        if len(R) < len(miss) or not R.diagonal().all():
            return False
        step = linalg.cho_solve((R, False), miss, check_finite=False)
        duals, gain = duals - curvature * (columns @ step), abs(miss @ step) / 2
    stays = np.abs(duals @ Z - own) <= l1 * (1 + 10 * tol)
    size = abs(problem.objective(theta[None], weights)[0])
    return bool(gain <= tol * size and (stays | moves).all())
